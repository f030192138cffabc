"""The logistic model of matched sets, whose intercepts were conditioned away."""

from typing import NoReturn

from glmfit.design import Coefficients, Layout
from glmfit.errors import ModelError
from glmfit.families import ExponentialFamily
from glmfit.response_models.interface import ResponseModel, SavedForm
from glmfit.response_models.linked import LinkedFamily
from glmfit.support.arrays import Array, Label


class Conditional(ResponseModel):
    """A row has no likelihood or mean apart from its set, so ask the likelihood for those."""

    kind, is_canonical, can_separate = "binary", True, True
    title = "Conditional logistic regression"
    separation_remedy = "Merge rare levels, or bound it with conf_int(method='profile')."

    def __init__(self, glm: ResponseModel) -> None:
        is_logistic = glm.link.known_as == "logit" and glm.has_likelihood and glm.kind == "binary"
        if not (isinstance(glm, LinkedFamily) and is_logistic and glm.is_canonical):
            raise ModelError(
                "strata() is conditional logistic regression, so it needs the binomial family and "
                "the logit link. Use glmfit.logit, or absorb the sets, as in 'y ~ x | set'."
            )
        self.glm, self.link, self.name = glm, glm.link, f"conditional {glm.name}"

    @property
    def family(self) -> ExponentialFamily:
        return self.glm.family

    def doubt(self, whole_responses: bool, whole_weights: bool | None) -> str | None:
        return self.glm.doubt(whole_responses, whole_weights)

    def coefficients(self, layout: Layout) -> list[Coefficients]:
        return self.glm.coefficients(layout)

    def coefficient_names(self, columns: list[str]) -> list[str]:
        return columns

    def link_scale(self, eta: Array) -> dict[Label, Array]:
        return self.glm.link_scale(eta)

    def saved(self) -> SavedForm:
        return self.glm.saved()

    def probe(self, eta: Array | None = None) -> tuple[Array, Array]:
        return self.glm.probe(eta)

    def lacks(self, purpose: str, needed: str) -> ModelError:
        return ModelError(
            f"{purpose} needs each set's intercept, which strata() conditions away. What is left "
            "compares rows within a set: use odds_ratios(), or predict(kind='link')."
        )

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise self.lacks("A row's probability", "")

    mean = mean_gradient = terms = unit_deviance = _refuse
