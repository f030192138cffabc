"""What exp(coefficient) is called."""

import numpy as np

from glmfit.inference.model import Model
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array

# By link, and then by kind of response.
NAMES: dict[str, dict[str | None, str]] = {
    "logit": {"classes": "Relative risk ratio", None: "Odds ratio"},
    "log": {"binary": "Risk ratio", None: "Rate ratio"},
    "cloglog": {"binary": "Hazard ratio"},
}


def having_ratios(model: Model, link: str | None) -> Array:
    """The coefficients whose exponentials are this link's ratios: the first parameter's if it has
    the link, and otherwise the odds of any other. With no link, all that are ratios of anything.
    """
    response, section = model.response, model.spec.layout.section_of[model.column]
    links = np.array([own.known_as for own in response.links.values() or [response.link]])[section]
    if link is None:
        chosen = (section == 0) | (links == "log") | (links == "logit")
    else:
        chosen = (
            section == 0 if response.link.known_as == link else (links == link) & (link == "logit")
        )
    return chosen & ~(model.is_intercept & (response.kind == "ordered"))  # a cut point is no ratio


def ratio_name(response: ResponseModel) -> str | None:
    """None under a link where it means nothing."""
    names = NAMES.get(response.link.known_as or "", {})
    name = names.get(response.kind, names.get(None))
    return "Mean ratio" if name == "Rate ratio" and not response.is_of_counts else name
