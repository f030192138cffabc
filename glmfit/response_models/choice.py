"""From the `family=` and `link=` of a call to a response model."""

from collections.abc import Callable
from functools import lru_cache, partial

from glmfit.errors import check_choice
from glmfit.families import FAMILIES, ExponentialFamily, Link, VectorFamily
from glmfit.response_models.declared import MeanAndDispersion, NaturalParameters
from glmfit.response_models.densities import Beta, EstimatedPower, MeanAndTheta
from glmfit.response_models.interface import ResponseModel
from glmfit.response_models.linked import LinkedFamily
from glmfit.response_models.multinomial import Multinomial
from glmfit.response_models.ordinal import Ordinal
from glmfit.response_models.theta import EstimatedTheta
from glmfit.response_models.traced import TracedModel

type Family = str | ExponentialFamily | VectorFamily | ResponseModel

# Each takes the link, and any constants that a fit has estimated.
BY_NAME: dict[str, Callable[..., ResponseModel]] = {
    "negative_binomial": EstimatedTheta,
    "multinomial": Multinomial,
    "ordinal": Ordinal,
    "beta": lru_cache(16)(Beta),
    "tweedie": lru_cache(16)(EstimatedPower),
}


def response_model(
    family: Family, link: str | Link | None = None, has_formulas: bool = False
) -> ResponseModel:
    """`has_formulas` says that some parameter besides the mean has one."""
    if isinstance(family, VectorFamily):
        family = NaturalParameters(family)
    if isinstance(family, ExponentialFamily):
        model: ResponseModel = LinkedFamily.of(family, link)
    elif isinstance(family, ResponseModel):
        model = family if link is None else family.with_link(link)
    else:
        check_choice("family", family, [*FAMILIES, *BY_NAME])
        named = BY_NAME.get(family) or partial(LinkedFamily.of, FAMILIES[family])
        model = named(link)
    return traced(model) if has_formulas and isinstance(model, LinkedFamily) else model


def traced(model: ResponseModel) -> TracedModel:
    """The same model, with a predictor for each of its parameters."""
    if isinstance(model, EstimatedTheta):
        return MeanAndTheta(model.link)
    if isinstance(model, TracedModel):
        return model
    return MeanAndDispersion(model.as_glm("A model of extra or missing zeros"))
