"""Sums a function over chunks of rows."""

from glmfit.engine.source import Memory, Source, add
from glmfit.engine.threads import in_order, limit_threads, serial_blas

__all__ = ["Memory", "Source", "add", "in_order", "limit_threads", "serial_blas"]
