"""Plots of a fit, and the drawings of plain frames that they are made from."""

from glmfit.plots.methods import Plots

__all__ = ["Plots"]
