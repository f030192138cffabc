"""Whether a term of an ordinal model needs slopes of its own at each cut point.

The alternative is the partial proportional odds model (Peterson and Harrell, 1990).
"""

from contextlib import suppress

import numpy as np
import pandas as pd

from glmfit.design import Coefficients, Design, StackedDesign, columns_of
from glmfit.errors import ConvergenceError, ModelError
from glmfit.fitting import Estimate, History
from glmfit.fitting.refit import approach_supremum
from glmfit.inference.hypotheses import wald
from glmfit.inference.hypotheses.anova import require_maximum_likelihood
from glmfit.inference.model import Model

SETTLED = 1e-3  # under separation, the last step stays near 1


def proportional_odds(model: Model, estimate: Estimate) -> pd.DataFrame:
    if model.response.kind != "ordered" or len(model.response.outcomes) < 3:
        raise ModelError(
            "Only an ordinal fit to three or more classes assumes proportional odds, so there is "
            "nothing to test here."
        )
    require_maximum_likelihood(model)
    estimate.require_unpenalized("Brant's test", "a binomial fit at each cut")
    terms = {term: at for term, at in model.spec.columns.terms.items() if term}
    names = pd.Index(map(model.spec.formula.term_name, terms), name="term")
    rows = [_test(model, estimate, at) for at in terms.values()]
    return pd.DataFrame(rows, names, ["statistic", "df", "p_value"])


def _test(model: Model, estimate: Estimate, at: slice) -> tuple[float, int, float]:
    """By the likelihood ratio, or with robust errors, by Wald's test that the slopes are equal."""
    full, (slopes, *cuts) = estimate.likelihood, model.runs
    layout = full.design.layout
    freed = np.arange(at.start, at.stop)[layout.kept[at]]
    df = len(freed) * (len(cuts) - 1)
    runs = [Coefficients(np.setdiff1d(slopes.columns, freed), slopes.loadings)]
    runs += [Coefficients(np.append(cut.columns, freed), cut.loadings) for cut in cuts]
    # Centring on any column but the intercept would free that one too.
    columns = Design(layout, full.design.single.extents, centres_slopes=False)
    design = StackedDesign(columns, runs, runs, model.response.pairs)
    likelihood = full.replace(design=design, limit=None, fixed=None)
    with np.errstate(all="ignore"), suppress(ConvergenceError):
        start = likelihood(likelihood.start(), "expected")
        last = approach_supremum(likelihood, start, start.information, 1.0)
        point = likelihood(last.point.coefficients + last.step, "expected")
        if not model.has_robust_errors:
            statistic = max(2 * (last.point.value - estimate.point.value), 0.0)
            return statistic, df, float(wald.chi_square_or_f(statistic, df, np.inf))
        if model.errors and df and abs(last.step).max() < SETTLED:
            partial = Estimate(likelihood, point.coefficients, point, History())
            units = np.eye(len(columns_of(runs)))[np.isin(columns_of(runs), freed)]
            forms = units[len(freed) :] - units[: -len(freed)]
            gaps = forms @ partial.model_coefficients
            statistic, p_value = wald.joint(model.errors(partial), gaps, forms)
            return statistic, df, p_value
    return np.nan, df, np.nan
