"""The result of a fit: a thin, immutable front for the functions that do the work."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NoReturn

import cloudpickle
import numpy as np
import pandas as pd

from glmfit.data import Training, map_new, total_new
from glmfit.data.training import InMemory
from glmfit.errors import ModelError, check_choice
from glmfit.families import ExponentialFamily, Link
from glmfit.fitting import Estimate
from glmfit.formula import Table
from glmfit.inference import random_effects as mixed
from glmfit.inference.diagnostics import residuals
from glmfit.inference.diagnostics.checks import overdispersion, variance_inflation
from glmfit.inference.diagnostics.quantile import quantile_residuals
from glmfit.inference.estimands.averages import Averages
from glmfit.inference.estimands.effects import marginal_effects, marginal_means
from glmfit.inference.estimands.inputs import Names, as_names
from glmfit.inference.fixed_effects import fixed_effects
from glmfit.inference.goodness import Goodness, Measures, history_frame
from glmfit.inference.hypotheses import anova, wald
from glmfit.inference.hypotheses.linear import Hypotheses, combinations, joint_test
from glmfit.inference.hypotheses.profile import profile_intervals
from glmfit.inference.hypotheses.proportional import proportional_odds
from glmfit.inference.model import Model
from glmfit.inference.prediction import Predictor
from glmfit.penalties import CrossValidation
from glmfit.plots.methods import Plots
from glmfit.report.document import Document
from glmfit.report.evaluation import Evaluation, collector
from glmfit.report.summary import summarize
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array
from glmfit.support.caching import cached_property
from glmfit.support.forks import no_fork


class Fit:
    """A fitted model, as returned by `glm`, `logit` and `load`.

    Coefficients are pandas Series in R's order. Values for each row keep the index of a pandas
    input; for data larger than memory they come in the data's own lazy form.
    """

    _model: Model
    _goodness: Goodness | Measures
    _fitted: tuple[Training, Estimate] | None  # None once loaded from a file
    _validation: pd.DataFrame | None

    def __init__(
        self,
        model: Model,
        goodness: Goodness | Measures,
        fitted: tuple[Training, Estimate] | None,
        validation: pd.DataFrame | None = None,
    ) -> None:
        if fitted and fitted[0].source.may_vanish:
            goodness = Measures.of(goodness)
        vars(self).update(_model=model, _goodness=goodness, _fitted=fitted, _validation=validation)

    # Estimates

    @property
    def params(self) -> pd.Series[float]:
        """The estimates: NaN if aliased; if separated, +inf, -inf, or NaN for an unknown sign."""
        return self._per_coefficient(self._model.estimates)

    @property
    def bse(self) -> pd.Series[float]:
        """Standard errors. NaN for an aliased, infinite or penalized estimate."""
        return self._per_coefficient(self._model.std_errors)

    @property
    def tvalues(self) -> pd.Series[float]:
        """Each estimate over its standard error."""
        return self._per_coefficient(wald.statistics(self._model.estimates, self._model.std_errors))

    @property
    def pvalues(self) -> pd.Series[float]:
        """Two-sided: t with clusters, or with classical errors and an estimated scale; else z."""
        model = self._model
        z = wald.statistics(model.estimates, model.std_errors)
        return self._per_coefficient(wald.p_values(z, model.df_inference))

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the estimates."""
        model = self._model
        matrix = model.require_uncertainty("A covariance matrix").covariance.to_dense()
        unknown = np.isnan(model.std_errors)
        matrix[unknown] = matrix[:, unknown] = np.nan
        return pd.DataFrame(matrix, model.names.view(), model.names.view(), copy=False)

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Intervals of level 1 - alpha, by "wald" or "profile" likelihood, as columns 0 and 1."""
        self._model.require_uncertainty("Confidence intervals")
        ends = self.tidy(alpha, method)[["conf_low", "conf_high"]]
        return pd.DataFrame(ends.to_numpy(), self._model.names.view())

    @property
    def scale(self) -> float:
        """The dispersion: 1 if the family fixes it, else Pearson's chi-square over `df_resid`."""
        return self._model.scale

    @property
    def theta(self) -> float | None:
        """The negative binomial's θ, in the variance μ + μ²/θ. None for other families."""
        return self._model.response.constants.get("theta")

    @property
    def alpha(self) -> float | None:
        """The strength of an elastic-net penalty, as given or as chosen."""
        return self._model.alpha

    @property
    def cross_validation(self) -> CrossValidation | None:
        """How `ElasticNetCV` chose alpha."""
        return None if self._validation is None else CrossValidation(self._validation)

    @property
    def aliased(self) -> list[str]:
        """The coefficients of columns that are combinations of earlier ones."""
        return self._model.names[self._model.is_aliased].tolist()

    @property
    def separated(self) -> list[str]:
        """The coefficients that have no finite estimate."""
        return self._model.names[self._model.signs != 0].tolist()

    # The model and how well it fits

    @property
    def formula(self) -> str:
        return self._model.spec.formula.text

    @property
    def family(self) -> ExponentialFamily | ResponseModel:
        return self._model.response.family

    @property
    def link(self) -> Link:
        return self._model.response.link

    @property
    def deviance(self) -> float:
        return self._goodness.deviance

    @property
    def null_deviance(self) -> float:
        """Of the model with only the offset and, if the formula has one, the intercept."""
        return self._goodness.null_deviance

    @property
    def llf(self) -> float:
        """The log-likelihood, as R's `logLik`. NaN for quasi and Tweedie families."""
        return self._goodness.llf

    @property
    def llnull(self) -> float:
        return self._goodness.llnull

    @property
    def aic(self) -> float:
        """An estimated dispersion or θ counts as a parameter, as in R."""
        return 2 * self._model.parameters - 2 * self.llf

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs)) * self._model.parameters - 2 * self.llf

    def pseudo_rsquared(self, kind: str = "cs") -> float:
        """Cox and Snell's ("cs"), McFadden's ("mcf"), or the share of "deviance" explained."""
        check_choice("kind", kind, ("cs", "mcf", "deviance"))
        with np.errstate(all="ignore"):
            if kind == "cs":
                return float(-np.expm1(2 * (self.llnull - self.llf) / self.nobs))
            pair = (self.llf, self.llnull) if kind == "mcf" else (self.deviance, self.null_deviance)
            return float(1 - np.divide(*pair))

    @property
    def nobs(self) -> int:
        """Rows used. A row of zero weight does not count, and `freq_weights` count repeats."""
        return self._model.nobs

    @property
    def df_resid(self) -> int:
        return self._model.df_resid

    @property
    def df_model(self) -> int:
        return self._model.df_model

    @property
    def n_iter(self) -> int:
        return self._model.n_iter

    @property
    def history(self) -> pd.DataFrame:
        """`llf`, `deviance` and the coefficients after each iteration."""
        return self._history.copy()

    # The rows used

    @property
    def fittedvalues(self) -> Any:
        """The fitted means; for several classes, a column of probabilities for each."""
        return self._per_row("fitted")

    @property
    def resid_response(self) -> Any:
        return self._per_row("resid_response")

    @property
    def resid_pearson(self) -> Any:
        return self._per_row("resid_pearson")

    @property
    def resid_deviance(self) -> Any:
        return self._per_row("resid_deviance")

    @property
    def resid_working(self) -> Any:
        return self._per_row("resid_working")

    def augment(self) -> Any:
        """The model's data columns, with fitted values, residuals, `hat` and `cooks_distance`."""
        self._model.response.as_glm("augment()")
        influence = residuals.INFLUENCE if self._model.uncertainty else ()
        training, estimate = self._needs_data("augment()")
        names = ("fitted", *residuals.RESIDUALS, *influence)
        return training.per_row(residuals.row_values(estimate, self._predictor, names), True)

    # Tables

    def summary(self, alpha: float = 0.05) -> Document:
        """Prints as text and shows as HTML. It also has `as_markdown()` and `as_latex()`."""
        return summarize(
            self._model, self.tidy(alpha), self._glance(), self._goodness.mean_response, alpha
        )

    def tidy(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """One row for each coefficient. `method` is as for `conf_int`."""
        check_choice("method", method, ("wald", "profile"))
        model = self._model
        table = wald.table(
            model.estimates, model.std_errors, model.names, model.df_inference, alpha
        )
        if method == "profile":
            model.require_trusted_likelihood("A profile interval", "method='wald'")
            _, estimate = self._needs_data("A profile interval")
            table[["conf_low", "conf_high"]] = profile_intervals(model, estimate, alpha)
        return table if model.uncertainty else table[["estimate"]]

    def glance(self) -> pd.DataFrame:
        """One row of measures of the whole fit."""
        return pd.DataFrame([self._glance()])

    def odds_ratios(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """exp(coefficient), with intervals. The intercept's row is the baseline odds."""
        return self._ratios("Odds ratios", "logit", alpha, method)

    def rate_ratios(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """exp(coefficient) under a log link, with intervals: ratios of rates, risks or means."""
        return self._ratios("Rate ratios", "log", alpha, method)

    # New data

    def predict(
        self,
        data: Any = None,
        kind: str = "response",
        *,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
    ) -> Any:
        """One value for each row of `data`, which is NaN where a predictor is missing.

        Args:
            data: New rows. By default, the rows used in the fit.
            kind: "response" for the mean, "link" for the linear predictor, or "class" for the most
                likely label.
            offset: Needed if the fit was given values and not a column's name; `exposure` likewise.
            exposure: See `offset`.
            unseen: "raise" an error for a level that the fit never saw, or predict "nan".
        """
        return self._on_new(
            data, offset, exposure, lambda predictor, table: predictor.predict(table, kind, unseen)
        )

    def predictions(
        self,
        data: Any = None,
        kind: str = "response",
        *,
        alpha: float = 0.05,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
    ) -> Any:
        """`predict`, with `std_error`, `conf_low` and `conf_high` for the mean.

        For several classes, each has those four columns, named as in `"low:estimate"`.
        """
        return self._on_new(
            data,
            offset,
            exposure,
            lambda predictor, table: predictor.predictions(table, kind, alpha, unseen),
        )

    def _on_new(
        self,
        data: Any,
        offset: Any,
        exposure: Any,
        function: Callable[[Predictor, Table], dict[Any, Array]],
    ) -> Any:
        predictor, given = self._predictor, {"offset": offset, "exposure": exposure}
        if data is None:
            if offset is not None or exposure is not None:
                raise ModelError("offset= and exposure= are for new rows. Pass the data too.")
            training, _ = self._needs_data("Predicting with no data")
            return training.per_table(partial(function, predictor))
        return map_new(data, self._model.spec, given, partial(function, predictor))

    # Tests

    def anova(self, type: int = 1) -> pd.DataFrame:  # noqa: A002
        """Analysis of deviance: chi-square, or F for an estimated scale.

        Type 1 adds terms in order. Type 2 tests each after all others that do not contain it.
        """
        return anova.by_term(self._model, *self._needs_data("anova()"), self.deviance, type)

    def drop1(self) -> pd.DataFrame:
        """The deviance added by dropping each term that is not part of an interaction."""
        return anova.drop_one(self._model, self._needs_data("drop1()")[1], self.deviance)

    def wald_test(self, hypotheses: Hypotheses) -> pd.DataFrame:
        """One joint test of hypotheses, such as `"a = b, c = 0"`, a term's name, or a matrix."""
        return joint_test(self._model, hypotheses)

    def t_test(self, hypotheses: Hypotheses, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate, test and interval of each function of the coefficients, as in `"-a / b"`."""
        return combinations(self._model, hypotheses, alpha)

    def overdispersion_test(self) -> pd.DataFrame:
        """A one-sided test of whether counts vary more than their family allows."""
        return overdispersion(self._model, self._needs_data("overdispersion_test()")[1])

    def proportional_odds_test(self) -> pd.DataFrame:
        """For an ordinal fit, whether each term needs slopes of its own at each cut point."""
        return proportional_odds(self._model, self._needs_data("proportional_odds_test()")[1])

    # Reading the model

    def marginal_means(
        self,
        variables: Names = None,
        *,
        at: Mapping[str, object] | None = None,
        by: Names = None,
        data: object = None,
        balanced: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The average prediction, by the fit's weights, with some columns set in every row.

        Args:
            variables: Factors to set to each of their levels.
            at: A value or values for any column, an offset's or exposure's included.
            by: Columns to average within. They are not set.
            data: The rows to average over. By default, those used in the fit.
            balanced: As in emmeans: put numbers at their means, weigh other factors' levels
                equally, and average on the link scale.
            alpha: 1 less the confidence level.
        """
        return marginal_means(self._averages(data, by, balanced), variables, at, alpha)

    def marginal_effects(
        self,
        alpha: float = 0.05,
        *,
        variables: Names = None,
        at: Mapping[str, object] | None = None,
        by: Names = None,
        data: object = None,
        balanced: bool = False,
        comparison: str = "difference",
        pairs: str = "reference",
        adjust: str | None = None,
    ) -> pd.DataFrame:
        """The mean slope of the response in each number, and contrasts of each factor's means.

        `at`, `by`, `data` and `balanced` are as for `marginal_means`.

        Args:
            alpha: 1 less the confidence level.
            variables: By default, all of them. A number that is only ever 0 or 1 is a factor.
            comparison: "difference", "ratio" or "odds_ratio". A number's ratio is of one unit more.
            pairs: Each level against the "reference", or "all" pairs.
            adjust: "holm", "bonferroni" or "tukey", for the p-values and the intervals.
        """
        averages = self._averages(data, by, balanced)
        return marginal_effects(averages, variables, at, comparison, pairs, adjust, alpha)

    def fixed_effects(self) -> pd.DataFrame:
        """The `estimate` of each absorbed effect, by term and level.

        The first term holds the intercept, and in each other the first finite effect is 0.
        """
        return fixed_effects(self._model)

    def variance_components(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each random term's standard deviations, and then its correlations, with intervals."""
        return mixed.variance_components(self._model, alpha)

    def random_effects(self, alpha: float = 0.05) -> pd.DataFrame:
        """The conditional modes, by term and then level. Errors take the parameters as known."""
        return mixed.random_effects(self._model, alpha)

    def intraclass_correlation(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each grouping's share of the variance that the fixed terms leave, on the link scale."""
        return mixed.intraclass_correlation(self._model, self._goodness.mean_response, alpha)

    def vif(self) -> pd.DataFrame:
        """Each term's generalized variance inflation, and `se_inflation`, gvif^(1 / 2df)."""
        return variance_inflation(self._model)

    def resid_quantile(self, seed: int = 0) -> Any:
        """Randomized quantile residuals, which are standard normal if the model is right."""
        training, estimate = self._needs_data("resid_quantile()")
        return training.per_row(quantile_residuals(self._model, estimate, seed))

    def evaluate(self, data: Any = None, *, threshold: float = 0.5, **roles: Any) -> Evaluation:
        """How well the model predicts the rows of the fit, or new ones that have the response.

        Args:
            data: New rows. Columns that the fit had as weights, offset or exposure are used again.
            threshold: The probability above which a binomial response is predicted to be the event.
            **roles: `weights`, `freq_weights`, `offset` or `exposure` for the new rows.
        """
        if data is not None:
            collect = collector(self._predictor)
            collected, dropped = total_new(
                data, self._model.spec, self._model.response, roles, collect
            )
            return Evaluation.of(self._model, collected, dropped, threshold)
        if roles:
            raise ModelError(f"{next(iter(roles))}= is for new rows. Pass the data too.")
        training, estimate = self._needs_data("evaluate() with no data")
        eta = partial(estimate.likelihood.fitted_eta, coefficients=estimate.coefficients)
        collected = training.source.total(collector(self._predictor, eta))
        return Evaluation.of(self._model, collected, training.dropped, threshold)

    @property
    def plot(self) -> Plots:
        """Plots of the fit, such as `fit.plot.odds_ratios()`. They need matplotlib."""
        return Plots(self)

    # Storage

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its training rows, as JSON that `glmfit.load` reads."""
        with no_fork:
            from glmfit.storage import file, writing  # they import msgspec
        source = self._fitted[0].source if self._fitted else None
        measures = Measures.of(self._goodness)
        file.write(path, writing.described(self._model, measures, self._validation, source))

    def __reduce__(self) -> tuple[Any, ...]:
        """Rows in memory come along. A fit to lazy data is pickled as it would be saved."""
        goodness, fitted = self._goodness, self._fitted
        if fitted and not isinstance(fitted[0], InMemory):
            goodness, fitted = Measures.of(goodness), None
        return _unpickled, (cloudpickle.dumps((self._model, goodness, fitted, self._validation)),)

    # Inner parts

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._model, self._fitted[1] if self._fitted else None)

    @cached_property
    def _history(self) -> pd.DataFrame:
        _, estimate = self._needs_data("history")
        return history_frame(estimate.history, self._model.names.tolist())

    def _averages(self, data: object, by: Names, balanced: bool) -> Averages:
        fitted = self._needs_data("An average with no data=") if data is None else self._fitted
        training = fitted[0] if fitted else None
        return Averages(self._predictor.averaged, training, data, as_names("by", by), balanced)

    def _per_coefficient(self, values: Array) -> pd.Series[float]:
        return pd.Series(values.copy(), self._model.names.view(), copy=False)

    def _per_row(self, name: str) -> Any:
        training, estimate = self._needs_data(name)
        return training.per_row(residuals.row_values(estimate, self._predictor, (name,)))

    def _glance(self) -> dict[str, Any]:
        names = "nobs df_model df_resid deviance null_deviance llf llnull aic bic scale n_iter"
        return {name: getattr(self, name) for name in names.split()} | {
            "mcfadden_rsquared": self.pseudo_rsquared("mcf"),
            "deviance_explained": self.pseudo_rsquared("deviance"),
        }

    def _ratios(self, what: str, link: str, alpha: float, method: str) -> pd.DataFrame:
        if self.link.known_as != link:
            other = {"log": "rate_ratios()", "logit": "odds_ratios()"}
            raise ModelError(
                f"{what} need a {link} link, and this fit has the {self.link.name} link. "
                f"Use {other.get(self.link.known_as or '', 'params or marginal_effects()')}."
            )
        table = wald.exponentiated(self.tidy(alpha, method))
        is_ordinal = self._model.spec.response.kind == "ordered"
        return table[~self._model.is_intercept] if is_ordinal else table

    def _needs_data(self, what: str) -> tuple[Training, Estimate]:
        if self._fitted is None:
            raise ModelError(
                f"{what} needs the training rows, which a saved model does not hold. "
                "Fit the model again, or pass data to predict()."
            )
        self._fitted[0].source.check_unchanged()
        return self._fitted

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("A fit cannot be changed. Fit a new model instead.")

    def __repr__(self) -> str:
        return (
            f"<Fit {self.formula!r}: {self.family.name}, {self.link.name} link, {self.nobs:,} rows>"
        )


def _unpickled(state: bytes) -> Fit:
    return Fit(*cloudpickle.loads(state))
