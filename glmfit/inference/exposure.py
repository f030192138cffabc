"""What a mean is divided by to make it a rate."""

import numpy as np

from glmfit.design import Rows
from glmfit.inference.model import Model
from glmfit.support.arrays import Array


def exposure_of(rows: Rows, model: Model) -> Array | None:
    """`exposure=`, or failing that the exponential of an offset under the log link."""
    is_rate = "exposure" in model.spec.recipe.roles or model.response.link.known_as == "log"
    return np.exp(rows.offset) if is_rate and rows.offset is not None else None
