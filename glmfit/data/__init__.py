"""Data, wherever they are held, behind one interface."""

from glmfit.data.dispatch import map_new, read, total_new
from glmfit.data.training import Request, Training

__all__ = ["Request", "Training", "map_new", "read", "total_new"]
