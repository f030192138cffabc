"""Older formats, each rewritten as the next. A step gets plain JSON that is not yet validated."""

from glmfit.storage.schema import Plain


def _from_version_1(model: Plain) -> Plain:
    if model["separation"]:
        model["separation"]["signs"] = None
    return model


STEPS = (_from_version_1,)
VERSION = len(STEPS) + 1


def migrated(model: Plain, version: int) -> Plain:
    for step in STEPS[version - 1 :]:
        model = step(model)
    return model
