"""Models for a row's response, given its linear predictors. Nothing here sees a row of X."""

from glmfit.response_models.choice import Family, response_model
from glmfit.response_models.interface import ResponseModel, RowTerms, SavedForm
from glmfit.response_models.linked import LinkedFamily
from glmfit.response_models.restoring import restored
from glmfit.response_models.several import SeveralPredictors
from glmfit.response_models.traced import TracedModel
from glmfit.response_models.zeros import Hurdle, ZeroInflated
from glmfit.support.arrays import Label

__all__ = [
    "Family",
    "Hurdle",
    "Label",
    "LinkedFamily",
    "ResponseModel",
    "RowTerms",
    "SavedForm",
    "SeveralPredictors",
    "TracedModel",
    "ZeroInflated",
    "response_model",
    "restored",
]
