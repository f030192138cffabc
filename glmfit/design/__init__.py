"""The model matrix as numbers and level codes: X b, X'v and X'WX. Nothing here sees a family."""

from glmfit.design.blocks import Block
from glmfit.design.dense_information import DenseInformation
from glmfit.design.design import Design
from glmfit.design.effects import Direction, GroupEffects, with_effects
from glmfit.design.extents import Extents
from glmfit.design.information import NO_INFORMATION, Factorization, Information
from glmfit.design.layout import CONSTANT, Coding, Layout, Part
from glmfit.design.predictors import Coefficients, Predictors, columns_of
from glmfit.design.rows import UNSEEN, Columns, PerRow, Rows
from glmfit.design.stacked import StackedDesign, predictors_of

__all__ = [
    "CONSTANT",
    "NO_INFORMATION",
    "UNSEEN",
    "Block",
    "Coding",
    "Coefficients",
    "Columns",
    "DenseInformation",
    "Design",
    "Direction",
    "Extents",
    "Factorization",
    "GroupEffects",
    "Information",
    "Layout",
    "Part",
    "PerRow",
    "Predictors",
    "Rows",
    "StackedDesign",
    "columns_of",
    "predictors_of",
    "with_effects",
]
