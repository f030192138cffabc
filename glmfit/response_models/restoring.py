"""From a saved form to a response model."""

from collections.abc import Callable

from glmfit.families import Link
from glmfit.response_models.choice import BY_NAME, Family, response_model
from glmfit.response_models.interface import ResponseModel, SavedForm
from glmfit.response_models.linked import WITH_CONSTANTS
from glmfit.response_models.zeros import Hurdle, ZeroInflated


def restored(
    form: SavedForm, handed: Callable[[str, str], Family | Link], has_formulas: bool
) -> ResponseModel:
    """`handed` gives the user's own family or link, by its name and its part."""
    family = handed(form.name, "family") if form.own else form.name
    link = handed(form.link, "link") if form.link_origin == "own" else form.link
    if isinstance(family, Link) or not isinstance(link, str | Link):
        raise TypeError("the family or the link that was handed over is not one")
    if form.estimated and not form.own:
        return BY_NAME[form.name](link, **form.constants)
    if form.constants and not form.own:
        family = WITH_CONSTANTS[form.name](**form.constants)
    given = None if form.link_origin == "derived" else link
    if form.zeros:
        return (Hurdle if form.zeros == Hurdle.prefix else ZeroInflated)(family, given)
    return response_model(family, given, has_formulas)
