"""Sums a function over chunks of rows."""

from glmfit.chunks.blas import serial_blas
from glmfit.chunks.source import Memory, Source, add
from glmfit.chunks.threads import in_order, limit_threads

__all__ = ["Memory", "Source", "add", "in_order", "limit_threads", "serial_blas"]
