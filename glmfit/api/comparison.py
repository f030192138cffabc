"""Several fits at once: tests between them, and tables of them."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from glmfit.api.fit import Fit
from glmfit.errors import ModelError
from glmfit.inference.hypotheses.anova import between, require_maximum_likelihood
from glmfit.inference.hypotheses.nesting import check_nested
from glmfit.report.document import Document
from glmfit.report.paper import side_by_side


def anova(*fits: Fit) -> pd.DataFrame:
    """Likelihood-ratio tests between nested fits to the same rows, given in any order.

    There is one row for each fit but the smallest, which tests it against the next smaller: by
    chi-square, or by F if the dispersion is estimated.
    """
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise ModelError("anova() compares two or more fits. For one fit's terms, use fit.anova().")
    ordered = sorted(fits, key=lambda fit: fit._model.rank)
    for fit in ordered:
        require_maximum_likelihood(fit._model)
    for small, large in pairwise((fit._model, *fit._needs_data("anova()")) for fit in ordered):
        check_nested(small, large)
    deviances, llfs = np.array([(fit.deviance, fit.llf) for fit in ordered]).T
    return between([fit._model for fit in ordered], deviances, llfs)


def table(
    fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    *,
    ratios: bool = False,
    intervals: bool = False,
    stars: bool = True,
    decimals: int = 3,
    labels: Mapping[str, str] | None = None,
    alpha: float = 0.05,
) -> Document:
    """Fits side by side. The result has `as_text()`, `as_html()`, `as_markdown()` and `as_latex()`.

    Args:
        fits: One fit, several, or a dict from column heading to fit.
        ratios: Show odds ratios, or rate ratios under a log link, instead of coefficients.
        intervals: Show confidence intervals of level 1 - `alpha` instead of standard errors.
        stars: Mark small p-values.
        decimals: Of the estimates.
        labels: What to call some of the coefficients.
        alpha: See `intervals`.
    """
    listed = [fits] if isinstance(fits, Fit) else fits
    named = (
        listed
        if isinstance(listed, Mapping)
        else {f"({k})": fit for k, fit in enumerate(listed, 1)}
    )
    if not named or not all(isinstance(fit, Fit) for fit in named.values()):
        raise ModelError("table() takes a fit, a list of fits, or a dict from heading to fit.")

    def coefficients(fit: Fit) -> pd.DataFrame:
        if not ratios:
            return fit.tidy(alpha)
        return fit.rate_ratios(alpha) if fit.link.known_as == "log" else fit.odds_ratios(alpha)

    columns = {str(heading): (coefficients(fit), fit._glance()) for heading, fit in named.items()}
    below = f"{100 * (1 - alpha):g}% intervals" if intervals else "standard errors"
    note = f"{'Ratios' if ratios else 'Coefficients'}, with {below} below."
    return side_by_side(columns, intervals, stars, decimals, labels or {}, note)
