"""Older formats, each rewritten as the next. A step gets plain JSON that is not yet validated."""

import math

from glmfit.formula.parsing.legacy import respell
from glmfit.storage.schema import Plain

WITH_DISPERSION = "gaussian gamma inverse_gaussian tweedie quasibinomial quasipoisson".split()


def _from_version_1(model: Plain) -> Plain:
    """Its operators had Python's precedence, and it kept the faces of a recession cone."""
    for variable in (model["response"], *model["variables"], *model["offsets"]):
        if not variable["is_column"]:
            variable |= {"source": respell(variable["text"]), "is_legacy": True}
    if model["separation"]:
        model["separation"]["signs"] = None
    family, statistics = model["family"], model["statistics"]
    _gather_uncertainty(model)
    probe = family.get("probe", {"eta": [], "mean": [], "natural": []})
    family["probe"] = {"eta": probe["eta"], "values": probe["mean"] + probe["natural"]}
    family["constants"] = {name: family.pop(name) for name in ("theta", "power") if name in family}
    if (theta := statistics.pop("theta")) is not None:
        family.update(name="negative_binomial", constants={"theta": theta}, estimated=["theta"])
    return model


def _gather_uncertainty(model: Plain) -> None:
    """Version 1 left the degrees of freedom to be worked out."""
    statistics, covariance = model["statistics"], model.pop("covariance")
    cov_type, clusters = statistics.pop("cov_type"), statistics.pop("clusters")
    if clusters:
        df, description = clusters - 1, f"robust to {clusters:,} clusters"
    elif cov_type != "classical":
        df, description = math.inf, f"robust ({cov_type})"
    else:  # a fixed dispersion was written as exactly 1
        is_estimated = statistics["scale"] != 1 or model["family"]["name"] in WITH_DISPERSION
        df, description = statistics["nobs"] - statistics["rank"] if is_estimated else math.inf, ""
    described = {"df": df, "cov_type": cov_type, "description": description}
    model["uncertainty"] = covariance and {"covariance": covariance, **described}


STEPS = (_from_version_1,)
VERSION = len(STEPS) + 1


def migrated(model: Plain, version: int) -> Plain:
    for step in STEPS[version - 1 :]:
        model = step(model)
    return model
