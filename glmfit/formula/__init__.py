"""Text and a table become a frozen, data-free spec, and then rows of numbers and codes."""

from glmfit.formula.frame import Frame, Recipe
from glmfit.formula.response import Response
from glmfit.formula.spec import Spec
from glmfit.formula.table import Table

__all__ = ["Frame", "Recipe", "Response", "Spec", "Table"]
