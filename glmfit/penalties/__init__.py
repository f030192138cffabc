"""The elastic net: one fit, a path of them, and the choice among them."""

from glmfit.penalties.net import Net
from glmfit.penalties.settings import ElasticNet, ElasticNetCV
from glmfit.penalties.validation import CrossValidation, cross_validate

__all__ = ["CrossValidation", "ElasticNet", "ElasticNetCV", "Net", "cross_validate"]
