"""From the `family=` and `link=` of a call, or from a saved form, to a response model."""

from collections.abc import Callable

from glmfit.errors import ModelError, check_choice
from glmfit.families import FAMILIES, ExponentialFamily, Link
from glmfit.response_models.interface import ResponseModel, SavedForm
from glmfit.response_models.linked import WITH_CONSTANTS, LinkedFamily
from glmfit.response_models.multinomial import Multinomial
from glmfit.response_models.ordinal import Ordinal
from glmfit.response_models.theta import EstimatedTheta

Family = str | ExponentialFamily | ResponseModel

# Each takes the link, and any constants that a fit has estimated.
BY_NAME: dict[str, Callable[..., ResponseModel]] = {
    "negative_binomial": EstimatedTheta,
    "multinomial": Multinomial,
    "ordinal": Ordinal,
}


def response_model(family: Family, link: str | Link | None = None) -> ResponseModel:
    if isinstance(family, ExponentialFamily):
        return LinkedFamily.of(family, link)
    if isinstance(family, ResponseModel):
        if link is not None:
            raise ModelError(f"The {family.name} family has its own links. Leave link= out.")
        return family
    if isinstance(family, str) and family.lower() == "tweedie":
        raise ModelError("The Tweedie family needs its power: glmfit.Tweedie(power=1.5).")
    check_choice("family", family, [*FAMILIES, *BY_NAME])
    return BY_NAME[family](link) if family in BY_NAME else LinkedFamily.of(FAMILIES[family], link)


def restored(form: SavedForm, handed: Callable[[str, str], Family | Link]) -> ResponseModel:
    """`handed` gives the user's own family or link, by its name and its part."""
    family = handed(form.name, "family") if form.own else form.name
    link = handed(form.link, "link") if form.link_origin == "own" else form.link
    if isinstance(family, Link) or not isinstance(link, str | Link):
        raise TypeError("the family or the link that was handed over is not one")
    if form.estimated and not form.own:
        return BY_NAME[form.name](link, **form.constants)
    if form.constants and not form.own:
        family = WITH_CONSTANTS[form.name](**form.constants)
    return response_model(family, None if form.link_origin == "derived" else link)
