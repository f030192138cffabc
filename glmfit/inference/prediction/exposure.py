"""What a mean is divided by to make it a rate."""

import numpy as np

from glmfit.design import Rows
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array


def exposure_of(rows: Rows, response: ResponseModel) -> Array | None:
    """`exposure=`, or failing that the exponential of an offset under the log link."""
    if rows.exposure is None and rows.offset is not None and response.link.known_as == "log":
        return np.exp(rows.offset)
    return rows.exposure


def volume_of(rows: Rows, response: ResponseModel) -> Array:
    """The weights, times any exposure."""
    exposure = exposure_of(rows, response)
    return rows.weights if exposure is None else rows.weights * exposure
