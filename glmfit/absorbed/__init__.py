"""Fixed effects that are fitted with the slopes, but never become columns of a matrix."""

from glmfit.absorbed.estimator import Absorbing

__all__ = ["Absorbing"]
