"""`fit.plot`. Each plot draws on the Axes that it is given, or on a new one, and returns it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypedDict, Unpack

import numpy as np
from scipy import special
lazy from matplotlib.axes import Axes

from glmfit.design import Rows
from glmfit.errors import DataError, ModelError, check_choice, methods_explain_keywords
from glmfit.formula import Spec
from glmfit.formula.encoding.frame import loose_name
from glmfit.inference.diagnostics import residuals
from glmfit.inference.diagnostics.frequencies import frequencies
from glmfit.inference.diagnostics.quantile import quantile_residuals
from glmfit.inference.estimands.curves import effect_curves
from glmfit.inference.terms.smooths import smooth_points, smooth_values, smooths_named
from glmfit.metrics import binned_means
from glmfit.plots import drawing, smooths
from glmfit.plots.caterpillar import caterpillar
from glmfit.plots.effect import curves
from glmfit.plots.forest import forest
from glmfit.report.paper import coefficient_entries, first, interval_name, matched
from glmfit.support.arrays import Array, even_sample

if TYPE_CHECKING:
    from glmfit.api.fit import Fit

MOST_POINTS = 10_000


class ForestRows(TypedDict, total=False):
    terms: Sequence[str] | None
    labels: Mapping[str, str] | None


@methods_explain_keywords
class Plots:
    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    def ratios(
        self,
        ax: Axes | None = None,
        alpha: float = 0.05,
        method: str = "wald",
        *,
        terms: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Axes:
        """A forest plot by term, without the intercept or the columns of splines and polynomials.

        `terms` and `labels` choose, order and rename the rows, as in `glmfit.table`.
        """
        model, table = self._fit._model, self._fit.ratios(alpha, method)
        rows = matched([coefficient_entries(model, table, labels or {}, ratios=True)], terms)
        entries = [e for e in map(first, rows) if not (e.is_intercept or e.is_basis)]
        if not entries:
            raise ModelError(
                "There is no ratio to draw: an intercept has none, nor has a spline or polynomial. "
                "Use plot.effect()."
            )
        interval = f" ({interval_name(alpha, method)})" * ("conf_low" in table)
        own = next(iter(model.response.links), "mean")
        return forest(ax, entries, f"{table.columns.name}{interval}", own)

    def odds_ratios(
        self,
        ax: Axes | None = None,
        alpha: float = 0.05,
        method: str = "wald",
        **rows: Unpack[ForestRows],
    ) -> Axes:
        """`ratios`, which must be of odds."""
        if self._fit.link.known_as != "logit":
            self._fit.odds_ratios()  # says which to use, unless a further parameter has odds
            raise ModelError("Only the first parameter's ratios are drawn. Use plot.ratios().")
        return self.ratios(ax, alpha, method, **rows)

    def rate_ratios(
        self,
        ax: Axes | None = None,
        alpha: float = 0.05,
        method: str = "wald",
        **rows: Unpack[ForestRows],
    ) -> Axes:
        """`ratios`, under a log link."""
        self._fit.rate_ratios()
        return self.ratios(ax, alpha, method, **rows)

    def effect(
        self, variable: str, by: str | None = None, ax: Axes | None = None, alpha: float = 0.05
    ) -> Axes:
        """The predicted mean, or rate, along a variable, with a band, for each level of `by`.

        Other numbers are held at their medians, and other factors at their commonest levels, as a
        caption says. Open circles are observed means: crude for levels, and in a number's bins
        adjusted to the same.
        """
        training, _ = self._fit._needs_data("plot.effect()")
        effect = effect_curves(self._fit._predictor, training, variable, by, alpha)
        spec, outcomes = self._fit._model.spec, self._fit._model.response.outcomes
        legend = ", ".join(filter(None, [spec.response.name if outcomes[1:] else None, by]))
        return curves(ax, effect, variable, _quantity(spec, effect.is_rate), legend)

    def smooth(self, name: str | None = None, ax: Axes | None = None, alpha: float = 0.05) -> Axes:
        """A smooth such as "s(age)" on the link's scale: curves with bands, or a surface.

        A rug, or circles on a surface, show where the rows lie, if the fit still has them.
        """
        model, points = self._fit._model, {}
        copies = smooths_named(model, name)
        frames = {each.name: smooth_values(model, each, alpha) for each in copies}
        with suppress(ModelError, DataError):  # a loaded model, or rows that have changed
            training, _ = self._fit._needs_data("A rug")
            points = {each.name: smooth_points(training, each) for each in copies}
        return smooths.draw(ax, frames, points)

    def random_effects(
        self,
        group: str | None = None,
        term: str | None = None,
        ax: Axes | None = None,
        alpha: float = 0.05,
    ) -> Axes:
        """A caterpillar plot of one grouping's modes for one term, by default the first."""
        return caterpillar(ax, self._fit.random_effects(alpha), group, term, alpha)

    def roc(self, data: object = None, ax: Axes | None = None, label: str = "") -> Axes:
        """The ROC curve, on the rows of the fit or on new ones."""
        evaluation = self._fit.evaluate(data)
        curve = evaluation.roc_curve()  # first, since it refuses a response that has no AUC
        area = f"AUC {evaluation.auc:.3f}"
        return drawing.roc(ax, curve, f"{label} ({area})" if label else area)

    def calibration(
        self, data: object = None, ax: Axes | None = None, bins: int = 10, label: str = ""
    ) -> Axes:
        """Observed against predicted means or rates, in bins of about equal weight or exposure."""
        evaluation = self._fit.evaluate(data)
        return drawing.calibration(ax, evaluation.calibration(bins), evaluation.quantity, label)

    def lift(self, data: object = None, ax: Axes | None = None, bins: int = 10) -> Axes:
        """Observed and predicted rates in bins of about equal exposure, from the lowest risk up."""
        evaluation = self._fit.evaluate(data)
        return drawing.lift(ax, evaluation.lift(bins), evaluation.quantity)

    def residuals(self, kind: str = "fitted", ax: Axes | None = None) -> Axes:
        """Residuals against "fitted" values or "leverage", or a normal "qq" plot of them.

        They are quantile residuals where the family has a distribution function. Of large data, an
        even sample and the most extreme rows are shown.
        """
        check_choice("kind", kind, ("fitted", "qq", "leverage"))
        fit = self._fit
        if fit._model.response.outcomes[1:] and kind != "qq":
            raise fit._model.response.lacks(f"plot.residuals({kind!r})", "one mean for each row")
        training, estimate = fit._needs_data("plot.residuals()")

        def collect[Name](function: Callable[[Rows], Mapping[Name, Array]]) -> list[Array]:
            parts = training.source.total(
                lambda rows: [{k: v[rows.weights > 0] for k, v in function(rows).items()}]
            )
            return [np.concatenate([part[name] for part in parts]) for name in parts[0]]

        def named(*names: str) -> list[Array]:
            return collect(residuals.row_values(estimate, fit._predictor, names))

        if kind == "leverage":
            fit._model.require_uncertainty("Leverage")
            hat, pearson, cooks = named("hat", "std_resid_pearson", "cooks_distance")
            shown = _shown(np.nan_to_num(cooks))
            return drawing.leverage(ax, hat[shown], pearson[shown], cooks[shown])
        try:
            (values,) = collect(quantile_residuals(fit._model, estimate, 0))
            label = "Quantile residual"
        except ModelError:
            if "resid_deviance" not in residuals.available(fit._model):
                raise
            values = named("resid_deviance")[0] / np.sqrt(fit._model.scale)
            label = "Scaled deviance residual"
        if kind == "qq":
            values = np.sort(values)
            normal = special.ndtri((np.arange(len(values)) + 0.5) / len(values))
            shown = _shown(abs(normal))
            return drawing.quantiles(ax, normal[shown], values[shown], label)
        (fitted,), shown = named("fitted"), _shown(abs(values))
        bins = int(np.clip(len(values) // 20, 2, 20))
        trend = binned_means(fitted, values, np.ones(len(values)), bins)
        return drawing.residuals(ax, fitted[shown], values[shown], trend, label)

    def rootogram(self, ax: Axes | None = None, most: int | None = None) -> Axes:
        """How often each count occurs, as bars hanging from how often the model expects it.

        On this square-root scale, a bar that ends away from the axis is a count that is fitted
        badly, as zeros often are (Kleiber and Zeileis, 2016). `most` is the last count shown.
        """
        _, estimate = self._fit._needs_data("plot.rootogram()")
        name = self._fit._model.spec.response.name
        return drawing.rootogram(ax, frequencies(estimate, most), name)

    def convergence(self, ax: Axes | None = None) -> Axes:
        """How far the log-likelihood was from its last value at each iteration."""
        deviance = self._fit.history["deviance"]
        gaps = abs(deviance - deviance.iloc[-1]) / 2
        return drawing.convergence(ax, gaps, self._fit._model.solver)


def _quantity(spec: Spec, is_rate: bool) -> str:
    response, exposure = spec.response, spec.recipe.roles.get("exposure")
    unit = "exposure" if exposure in (None, loose_name("exposure")) else exposure
    per = f" per unit of {unit}" * is_rate
    if response.kind == "number":
        return f"{'Rate of' if is_rate else 'Mean'} {response.name}{per}"
    event = response.event if response.kind == "binary" else response.name
    return f"Probability of {event}{per}"


def _shown(extremeness: Array) -> Array | slice:
    if len(extremeness) <= MOST_POINTS:
        return slice(None)
    return np.union1d(
        even_sample(len(extremeness), MOST_POINTS), np.argpartition(extremeness, -200)[-200:]
    )
