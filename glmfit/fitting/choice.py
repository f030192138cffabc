"""The likelihood that suits a response model."""

from glmfit.chunks import Source
from glmfit.design import Design, StackedDesign
from glmfit.fitting.glm_likelihood import GlmLikelihood
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.stacked_likelihood import ClassLikelihood
from glmfit.fitting.traced_likelihood import TracedLikelihood
from glmfit.response_models import ResponseModel, TracedModel
from glmfit.response_models.several import Classes


def likelihood_for(
    data: Source, columns: Design, response: ResponseModel, penalized: bool = False
) -> Likelihood:
    if not isinstance(response, Classes | TracedModel):
        return GlmLikelihood(data, columns, response.as_glm("A fit"))
    runs = response.coefficients(columns.layout)
    working = response.penalized_coefficients(columns.layout) if penalized else runs
    design = StackedDesign(columns, runs, working, response.pairs)
    if isinstance(response, Classes):
        return ClassLikelihood(data, design, response)
    return TracedLikelihood(data, design, response)
