"""Models for a row's response, given its linear predictors. Nothing here sees a row of X."""

from glmfit.response_models.choice import Family, response_model, restored
from glmfit.response_models.interface import Label, ResponseModel, RowTerms, SavedForm
from glmfit.response_models.linked import LinkedFamily
from glmfit.response_models.several import SeveralPredictors

__all__ = [
    "Family",
    "Label",
    "LinkedFamily",
    "ResponseModel",
    "RowTerms",
    "SavedForm",
    "SeveralPredictors",
    "response_model",
    "restored",
]
