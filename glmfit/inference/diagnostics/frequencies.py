"""How often each count occurs, and how often a model expects it to."""

from numbers import Integral

import numpy as np
import pandas as pd

from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.support.arrays import Array

USUAL, MOST = 50, 1000


def frequencies(estimate: Estimate, most: int | None) -> pd.DataFrame:
    """Of the counts from 0 to the most, which by default is the largest seen, up to 50."""
    likelihood, response = estimate.likelihood, estimate.likelihood.response
    totals = likelihood.data.totals
    response.probability(0, response.zero_eta(0))  # refuses early
    if totals.fractional_responses or (totals.weighted and not response.links):
        raise ModelError(
            "A rootogram needs a whole count in each row, and no prior weights. Give rates as "
            "counts with exposure=, and repeats as freq_weights=."
        )
    if most is None:
        largest = max(likelihood.data.total(lambda rows: [rows.y.max(initial=0)]))
        most = int(min(largest, USUAL))
    if not (isinstance(most, Integral) and 0 <= most <= MOST):
        raise ModelError(f"most must be a whole number from 0 to {MOST:,}, not {most!r}.")
    counts = range(most + 1)

    def sums(rows: Rows) -> Array:
        rows = rows.select(np.flatnonzero(rows.weights))
        eta = likelihood.fitted_eta(rows, estimate.coefficients)
        return np.array(
            [np.dot([rows.y == k, response.probability(k, eta)], rows.weights) for k in counts]
        )

    return pd.DataFrame(likelihood.data.total(sums), counts, ["observed", "expected"])
