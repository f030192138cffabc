"""Text and a table become a frozen, data-free spec, and then rows of numbers and codes."""

from glmfit.formula.encoding.frame import Frame, Recipe
from glmfit.formula.encoding.response import Response
from glmfit.formula.encoding.spec import Spec
from glmfit.tables.table import Table

__all__ = ["Frame", "Recipe", "Response", "Spec", "Table"]
