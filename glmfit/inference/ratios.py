"""What exp(coefficient) is called."""

from glmfit.response_models import ResponseModel

# By link, and then by kind of response.
NAMES: dict[str, dict[str | None, str]] = {
    "logit": {"classes": "Relative risk ratio", None: "Odds ratio"},
    "log": {"binary": "Risk ratio", None: "Rate ratio"},
    "cloglog": {"binary": "Hazard ratio"},
}


def ratio_name(response: ResponseModel) -> str | None:
    """None under a link where it means nothing."""
    names = NAMES.get(response.link.known_as or "", {})
    name = names.get(response.kind, names.get(None))
    return "Mean ratio" if name == "Rate ratio" and not response.is_of_counts else name
