"""Fixed effects that are fitted with the slopes, but never become columns of a matrix."""

from glmfit.absorbed.estimator import Absorbing
from glmfit.absorbed.notes import suggest_absorbing

__all__ = ["Absorbing", "suggest_absorbing"]
