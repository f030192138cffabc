"""The elastic net: one fit, a path of them, and the choice among them."""

from glmfit.penalties.elastic_net.path import Net
from glmfit.penalties.elastic_net.settings import ElasticNet, ElasticNetCV
from glmfit.penalties.elastic_net.validation import CrossValidation, cross_validate

__all__ = ["CrossValidation", "ElasticNet", "ElasticNetCV", "Net", "cross_validate"]
