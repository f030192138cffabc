"""Several fits at once: tests between them, and tables of them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from numbers import Integral

import numpy as np
import pandas as pd

from glmfit.api.fit import Fit
from glmfit.api.procedure import fitting
from glmfit.errors import ModelError, check_choice, explains_keywords
from glmfit.inference.hypotheses.anova import at_boundaries, between, require_maximum_likelihood
from glmfit.inference.hypotheses.nesting import check_nested
from glmfit.inference.terms.ratios import ratio_name
from glmfit.penalties.quadratic.comparison import compare_mixed
from glmfit.report.document import Document
from glmfit.report.paper import (
    Estimates,
    Style,
    coefficient_entries,
    fit_measures,
    fit_notes,
    frame_estimates,
    interval_name,
    side_by_side,
)

type FitOrTable = Fit | pd.DataFrame


@explains_keywords
def anova(*fits: Fit) -> pd.DataFrame:
    """Likelihood-ratio tests between nested fits to the same rows, given in any order.

    There is one row for each fit but the smallest, which tests it against the next smaller: by
    chi-square, or by F if the dispersion is estimated. A Poisson fit is nested in a negative
    binomial one, on the boundary θ = ∞, which halves the p-value.

    Mixed models are tested by chi-square, which is conservative for a variance. REML fits are
    refitted by ML if their fixed terms differ.
    """
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise ModelError("anova() compares two or more fits. For one fit's terms, use fit.anova().")
    ordered = sorted(fits, key=lambda fit: fit._model.parameters)
    for fit in ordered:
        require_maximum_likelihood(fit._model)
    if "dispersion" in ordered[-1]._model.response.further:  # so all need it by maximum likelihood
        ordered = [
            fit.update(". ~ .; dispersion ~ 1") if fit._model.response.estimates_dispersion else fit
            for fit in ordered
        ]
    models = [fit._model for fit in ordered]
    fitted = [(fit._model, *fit._needs_data("anova()")) for fit in ordered]
    if not all(estimate.is_tested_by_deviance for _, _, estimate in fitted):
        with fitting():
            return at_boundaries(compare_mixed(fitted), models)
    for small, large in pairwise(fitted):
        check_nested(small, large)
    deviances, llfs = np.array([(fit.deviance, fit.llf) for fit in ordered]).T
    return at_boundaries(between(models, deviances, llfs), models)


@explains_keywords
def table(
    fits: FitOrTable | Sequence[FitOrTable] | Mapping[str, FitOrTable],
    *,
    ratios: bool = False,
    intervals: bool = False,
    method: str = "wald",
    terms: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    references: bool = True,
    inline: bool | None = None,
    stars: bool = True,
    decimals: int = 3,
    alpha: float = 0.05,
) -> Document:
    """Fits side by side. The result has `as_text()`, `as_html()`, `as_markdown()` and `as_latex()`.

    Args:
        fits: A fit, or a frame such as `marginal_effects()` gives; several of them; or a dict from
            column heading to them. A frame is shown as it is, with its own intervals.
        ratios: Show exp(coefficient), such as odds ratios or rate ratios.
        intervals: Show confidence intervals of level 1 - `alpha` instead of standard errors.
        method: "wald", or "profile" for profile-likelihood intervals, which implies `intervals`.
        terms: The terms, variables or single coefficients to show, in order. By default, all.
        labels: What to call some of the variables or coefficients.
        references: Give each factor's reference level a row.
        inline: Put the interval or error beside its estimate. By default, only an interval is.
        stars: Mark small p-values, which are those of Wald tests.
        decimals: Of the estimates. A row gets more if its uncertainty would round away.
        alpha: See `intervals`.
    """
    listed = [fits] if isinstance(fits, Fit | pd.DataFrame) else fits
    if isinstance(listed, Mapping):
        named = {str(heading): source for heading, source in listed.items()}
    else:
        sources = list(listed) if isinstance(listed, Iterable) else []
        named = {f"({k})" * (len(sources) > 1): source for k, source in enumerate(sources, 1)}
    if not named or not all(isinstance(each, Fit | pd.DataFrame) for each in named.values()):
        raise ModelError(
            "table() takes a fit or a frame of estimates, a list of them, or a dict from heading "
            "to them."
        )
    check_choice("method", method, ("wald", "profile"))
    if not (isinstance(decimals, Integral) and 0 <= decimals <= 17):
        raise ModelError(f"decimals is a whole number from 0 to 17, not {decimals!r}.")
    if not isinstance(labels, Mapping | None):
        raise ModelError("labels= takes a dict, as in labels={'lwt': 'Weight'}.")
    renames = {name: str(text) for name, text in (labels or {}).items()}
    families = {fit._model.response.name for fit in named.values() if isinstance(fit, Fit)}

    def estimates(source: FitOrTable) -> Estimates:
        if isinstance(source, pd.DataFrame):
            return frame_estimates(source, renames)
        model, frame = source._model, (source.ratios if ratios else source.tidy)(alpha, method)
        holds = (ratios and ratio_name(model.response)) or "Coefficient"
        entries = coefficient_entries(model, frame, renames, ratios)
        interval = interval_name(alpha, method)
        measures = fit_measures(model, source._glance(), len(families) == 1)
        return Estimates(entries, holds, interval, measures, fit_notes(model, alpha))

    intervals = intervals or method == "profile"
    style = Style(intervals, intervals if inline is None else inline, stars, decimals, references)
    return side_by_side({heading: estimates(s) for heading, s in named.items()}, terms, style)
