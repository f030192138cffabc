"""Older formats, each rewritten as the next. A step gets plain JSON that is not yet validated."""

from glmfit.formula.parsing.legacy import respell
from glmfit.storage.schema import Plain


def _from_version_1(model: Plain) -> Plain:
    """Its operators had Python's precedence, and it kept the faces of a recession cone."""
    for variable in (model["response"], *model["variables"], *model["offsets"]):
        if not variable["is_column"]:
            variable["source"] = respell(variable["text"])
    if model["separation"]:
        model["separation"]["signs"] = None
    return model


STEPS = (_from_version_1,)
VERSION = len(STEPS) + 1


def migrated(model: Plain, version: int) -> Plain:
    for step in STEPS[version - 1 :]:
        model = step(model)
    return model
