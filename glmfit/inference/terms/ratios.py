"""What exp(coefficient) is called."""

import numpy as np

from glmfit.errors import ModelError
from glmfit.inference.model import Model
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array

# By link, and then by kind of response.
NAMES: dict[str, dict[str | None, str]] = {
    "logit": {"classes": "Relative risk ratio", None: "Odds ratio"},
    "log": {"binary": "Risk ratio", None: "Rate ratio"},
    "cloglog": {"binary": "Hazard ratio"},
}
METHODS = {"log": "rate_ratios()", "logit": "odds_ratios()", "cloglog": "ratios()"}


def having_ratios(model: Model, link: str | None, what: str) -> Array:
    """Which listed coefficients give this link's ratios: the first parameter's if it has the link,
    and otherwise the odds of any other. With no link, all that are ratios of anything.
    """
    response, section = model.response, model.spec.layout.section_of[model.column]
    links = np.array([own.known_as for own in response.links.values() or [response.link]])[section]
    if link is None:
        chosen = (section == 0) | (links == "log") | (links == "logit")
    else:
        chosen = (
            section == 0 if response.link.known_as == link else (links == link) & (link == "logit")
        )
    chosen &= ~(model.is_intercept & (response.kind == "ordered"))  # a cut point is no ratio
    if not chosen.any() and link not in (None, response.link.known_as):
        instead = METHODS.get(response.link.known_as or "", "params or marginal_effects()")
        raise ModelError(
            f"{what} need a {link} link, and this fit has the {response.link.name} link. "
            f"Use {instead}."
        )
    return chosen[model.is_listed]


def ratio_heading(model: Model) -> str:
    """For the ratios of all the parameters together."""
    if (name := ratio_name(model.response)) is None:
        raise ModelError(
            "exp(coefficient) is no ratio of anything under this family's "
            f"{model.response.link.name} link. Use params, or marginal_effects(comparison='ratio')."
        )
    return "Ratio" if model.spec.layout.section_of[model.column[model.is_listed]].any() else name


def ratio_name(response: ResponseModel) -> str | None:
    """None under a link where it means nothing."""
    names = NAMES.get(response.link.known_as or "", {})
    name = names.get(response.kind, names.get(None))
    return "Mean ratio" if name == "Rate ratio" and not response.is_of_counts else name
