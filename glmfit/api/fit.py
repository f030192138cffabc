"""The result of a fit: a thin, immutable front for the functions that do the work."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NoReturn

import cloudpickle
import numpy as np
import pandas as pd

from glmfit.api.call import Invocation
from glmfit.data import Training, map_new, total_new
from glmfit.data.dispatch import total_beside
from glmfit.data.results import RowTable
from glmfit.data.training import InMemory, Named, RowColumns
from glmfit.design import Rows
from glmfit.errors import ModelError, check_choice, methods_explain_keywords, unknown_attribute
from glmfit.families import ExponentialFamily, Link
from glmfit.fitting import Estimate
from glmfit.formula import Table
from glmfit.inference.diagnostics import residuals
from glmfit.inference.diagnostics.checks import overdispersion, variance_inflation
from glmfit.inference.diagnostics.columns import check_table_size, deletion_changes, model_columns
from glmfit.inference.diagnostics.quantile import quantile_residuals
from glmfit.inference.diagnostics.simulation import simulated
from glmfit.inference.estimands.averages import Averages
from glmfit.inference.estimands.effects import marginal_effects, marginal_means
from glmfit.inference.estimands.inputs import Names, as_names
from glmfit.inference.goodness import Goodness, Measures, cox_snell, history_frame
from glmfit.inference.hypotheses import anova, wald
from glmfit.inference.hypotheses.linear import Hypotheses, combinations, joint_test
from glmfit.inference.hypotheses.profile import profile_intervals
from glmfit.inference.hypotheses.proportional import proportional_odds
from glmfit.inference.model import Model
from glmfit.inference.prediction.average_row import averaging_predictor, term_shares, with_averages
from glmfit.inference.prediction.grouped import predictor_for, without_idle_labels
from glmfit.inference.prediction.predictor import Predictor, counts_for
from glmfit.inference.terms import random_effects as mixed
from glmfit.inference.terms.fixed_effects import fixed_effects
from glmfit.inference.terms.ratios import having_ratios, ratio_heading
from glmfit.inference.terms.smooths import smooth_table
from glmfit.penalties import CrossValidation
from glmfit.plots.methods import Plots
from glmfit.report import grouping, rating
from glmfit.report.document import Document
from glmfit.report.evaluation import Evaluation, Scored, collector, require_one_mean
from glmfit.report.summary import summarize
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array
from glmfit.support.forks import no_fork


@methods_explain_keywords
class Fit:
    """A fitted model, as returned by `glm`, `logit` and `load`.

    Coefficients are pandas Series in R's order. Values for each row keep the index of a pandas
    input; for data larger than memory they come in the data's own lazy form.
    """

    _model: Model
    _goodness: Goodness | Measures
    _fitted: tuple[Training, Estimate] | None  # None once loaded from a file
    _validation: pd.DataFrame | None
    _call: Invocation | None = None

    def __init__(
        self,
        model: Model,
        goodness: Goodness | Measures,
        fitted: tuple[Training, Estimate] | None,
        validation: pd.DataFrame | None = None,
    ) -> None:
        if fitted and fitted[0].source.may_vanish:
            model, goodness = with_averages(model, fitted[1]), Measures.of(goodness)
        vars(self).update(_model=model, _goodness=goodness, _fitted=fitted, _validation=validation)

    # Estimates

    @property
    def params(self) -> pd.Series:
        """The estimates: NaN if aliased; if separated, +inf, -inf, or NaN for an unknown sign."""
        return self._per_coefficient(self._model.estimates)

    @property
    def bse(self) -> pd.Series:
        """Standard errors. NaN for an aliased, infinite or penalized estimate."""
        return self._per_coefficient(self._model.std_errors)

    @property
    def tvalues(self) -> pd.Series:
        """Each estimate over its standard error."""
        return self._per_coefficient(wald.statistics(self._model.estimates, self._model.std_errors))

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided: t with clusters, or with classical errors and an estimated scale; else z."""
        model = self._model
        z = wald.statistics(model.estimates, model.std_errors)
        return self._per_coefficient(wald.p_values(z, model.df_inference))

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the estimates."""
        names = self._model.listed
        return pd.DataFrame(self._model.listed_covariance(), names.view(), names.view(), copy=False)

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Intervals of level 1 - alpha, by "wald" or "profile" likelihood, as columns 0 and 1."""
        self._model.require_uncertainty("Confidence intervals")
        ends = self.tidy(alpha, method)[["conf_low", "conf_high"]]
        return pd.DataFrame(ends.to_numpy(), self._model.listed.view())

    @property
    def scale(self) -> float:
        """The dispersion: 1 if the family fixes it, else Pearson's chi-square over `df_resid`.

        With `family="tweedie"` it is the maximum-likelihood estimate. With a formula it is NaN.
        """
        return self._model.dispersion

    @property
    def power(self) -> float | None:
        """The Tweedie's p, in the variance φ μ^p. None for other families."""
        return self._model.constants.get("power")

    @property
    def theta(self) -> float | None:
        """The negative binomial's θ, in the variance μ + μ²/θ. None for other families."""
        return self._model.constants.get("theta")

    @property
    def theta_std_error(self) -> float | None:
        """Of an estimated θ, at the fitted means, as in MASS. None if θ was not estimated.

        In a zero-inflated or hurdle model it is from the covariance of all the estimates.
        """
        return self._model.constant_error("theta", self._needs_data("theta_std_error")[1])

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
        return self._model.names[self._model.is_aliased & self._model.is_listed].tolist()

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
        """The log-likelihood, as R's `logLik`. NaN for a family that has none, or a survey."""
        return np.nan if self._model.has_sampling_weights else self._goodness.llf

    @property
    def llnull(self) -> float:
        return np.nan if self._model.has_sampling_weights else self._goodness.llnull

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
        if kind == "cs":
            return cox_snell(self.llf, self.llnull, self.nobs)
        if not self._model.response.has_best_fit:
            return np.nan
        pair = (self.llf, self.llnull) if kind == "mcf" else (self.deviance, self.null_deviance)
        with np.errstate(all="ignore"):
            share = float(1 - np.divide(*pair))
        return 0.0 if abs(share) < 1e-13 else share  # the null model, found in another way

    @property
    def nobs(self) -> int:
        """Rows used. A row of zero weight does not count, and `freq_weights` count repeats."""
        return self._model.nobs

    @property
    def df_resid(self) -> float:
        return self._model.df_resid

    @property
    def df_model(self) -> float:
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
    def fittedvalues(self) -> RowTable:
        """The fitted means; for several classes, a column of probabilities for each."""
        return self._per_row("fitted")

    @property
    def resid_response(self) -> RowTable:
        return self._per_row("resid_response")

    @property
    def resid_pearson(self) -> RowTable:
        return self._per_row("resid_pearson")

    @property
    def resid_deviance(self) -> RowTable:
        return self._per_row("resid_deviance")

    @property
    def resid_working(self) -> RowTable:
        return self._per_row("resid_working")

    def augment(self) -> RowTable:
        """The model's data columns, with fitted values, residuals, `hat` and `cooks_distance`."""
        names = residuals.available(self._model)
        training, estimate = self._needs_data("augment()")
        return training.per_row(residuals.row_values(estimate, self._predictor, names), True)

    def model_matrix(self) -> RowTable:
        """The formula's columns for the rows used, as R's `model.matrix`."""
        return self._wide("model_matrix()", len(self._model.spec.names), model_columns(self._model))

    def dfbeta(self) -> RowTable:
        """About how much each row adds to each estimate, by one step from the fit, as in R."""
        changes = deletion_changes(self._needs_data("dfbeta()")[1], self._predictor)
        return self._wide("dfbeta()", len(self._model.listed), changes)

    def simulate(self, n: int = 1, seed: int = 0) -> RowTable:
        """`n` sets of responses for the rows used, drawn at the estimates. `cbind` gives shares."""
        draws = simulated(self._model, self._needs_data("simulate()")[1], n, seed)
        return self._wide("simulate()", n, draws)

    def update(self, formula: str | None = None, **changes: object) -> Fit:
        """Fit again, with a formula such as `". ~ . + x"`, other `data`, or other arguments.

        A dot stands for what was there. A new `family` takes its own default link.
        """
        if self._call is None:
            raise ModelError("A saved model does not hold the call that made it. Call glm() again.")
        return self._call.again(self._model.spec.recipe, formula, changes)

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
        table = table if model.is_listed.all() else table[model.is_listed]
        return table if model.uncertainty else table[["estimate"]]

    def smooths(self) -> pd.DataFrame:
        """Each smooth's effective degrees of freedom, `edf`, and a test that it is 0."""
        return smooth_table(self._model)

    def glance(self) -> pd.DataFrame:
        """One row of measures of the whole fit."""
        return pd.DataFrame([self._glance()])

    def ratios(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """exp(coefficient), with intervals, under any link where that has a name.

        They are ratios of odds (logit), hazards (cloglog), or risks, rates or means (log).
        `columns.name` says which.
        """
        heading = ratio_heading(self._model)
        return self._ratios(heading, None, alpha, method).rename_axis(columns=heading)

    def odds_ratios(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """exp(coefficient), with intervals. The intercept's row is the baseline odds."""
        return self._ratios("Odds ratios", "logit", alpha, method)

    def rate_ratios(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """exp(coefficient) under a log link, with intervals: ratios of rates, risks or means."""
        return self._ratios("Rate ratios", "log", alpha, method)

    # New data

    def predict(
        self,
        data: object = None,
        kind: str = "response",
        *,
        count: int | Iterable[int] | None = None,
        offset: object = None,
        exposure: object = None,
        unseen: str = "raise",
        random_effects: bool = True,
    ) -> RowTable:
        """One value for each row of `data`, which is NaN where a predictor is missing.

        Args:
            data: New rows. By default, the rows used in the fit.
            kind: "response" for the mean, "link" for the linear predictor, "class" for the most
                likely label, or "terms" for each term's part of the linear predictor, centred as in
                R. Those add up to it, less any offset, with their last column, `(constant)`.
                Also the name of a parameter, such as "zero", or "probability".
            count: For `kind="probability"`: the count, or several, for a column each.
            offset: Needed if the fit was given values and not a column's name; `exposure` likewise.
            exposure: See `offset`.
            unseen: "raise" an error for a level that the fit never saw, predict "nan", or give it
                the "average" effect of its factor's levels, by their weight or exposure in the fit.
            random_effects: False puts them at 0, as R's `re.form = NA`, and needs no group columns.
        """
        kinds = ("response", "link", "class", "terms", "probability", *self._model.response.links)
        check_choice("kind", kind, kinds)
        predictor, unseen = self._predicting(unseen, random_effects)
        function = partial(predictor.predict, kind=kind)
        if kind == "probability" or count is not None:
            function = partial(predictor.probabilities, counts=counts_for(kind, count))
        elif kind == "terms":
            function = partial(term_shares, self._averaged, predictor)
        return self._on_new(predictor, data, offset, exposure, partial(function, unseen=unseen))

    def predictions(
        self,
        data: object = None,
        kind: str = "response",
        *,
        alpha: float = 0.05,
        offset: object = None,
        exposure: object = None,
        unseen: str = "raise",
        random_effects: bool = True,
    ) -> RowTable:
        """`predict`, with `std_error`, `conf_low` and `conf_high` for the mean.

        For several classes, each has those four columns, named as in `"low:estimate"`.
        """
        predictor, unseen = self._predicting(unseen, random_effects)
        function = partial(predictor.predictions, kind=kind, alpha=alpha, unseen=unseen)
        return self._on_new(predictor, data, offset, exposure, function)

    def _predicting(self, unseen: str, random_effects: bool) -> tuple[Predictor, str]:
        predictor, unseen = self._facing(unseen)
        if not isinstance(random_effects, bool | np.bool_):
            raise ModelError("random_effects= is True for all of them, or False for none.")
        if not random_effects:
            if not self._model.random:
                raise ModelError("The model has no random effects. Leave out random_effects=.")
            predictor = predictor.for_typical_group()
        return without_idle_labels(predictor), unseen

    def _facing(self, unseen: str) -> tuple[Predictor, str]:
        """A predictor, and what it is to do with any level that is new even to it."""
        check_choice("unseen", unseen, ("raise", "nan", "average"))
        return (self._averaging, "raise") if unseen == "average" else (self._predictor, unseen)

    def _on_new(
        self,
        predictor: Predictor,
        data: object,
        offset: object,
        exposure: object,
        function: Callable[[Table], Named],
    ) -> RowTable:
        given = {"offset": offset, "exposure": exposure}
        if data is None:
            if offset is not None or exposure is not None:
                raise ModelError("offset= and exposure= are for new rows. Pass the data too.")
            training, _ = self._needs_data("Predicting with no data")
            return training.per_table(function)
        return map_new(data, predictor.model.spec, given, function)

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

    def resid_quantile(self, seed: int = 0) -> RowTable:
        """Randomized quantile residuals, which are standard normal if the model is right."""
        training, estimate = self._needs_data("resid_quantile()")
        return training.per_row(quantile_residuals(self._model, estimate, seed))

    def evaluate(
        self, data: object = None, *, threshold: float = 0.5, unseen: str = "raise", **roles: object
    ) -> Evaluation:
        """How well the model predicts the rows of the fit, or new ones that have the response.

        Args:
            data: New rows. Columns that the fit had as weights, offset or exposure are used again.
            threshold: The probability above which a binomial response is predicted to be the event.
            unseen: "raise" or "average", as for `predict`.
            **roles: `weights`, `freq_weights`, `offset` or `exposure` for the new rows.
        """
        collected, dropped = self._scoring("evaluate()", data, unseen, roles, ())
        return Evaluation.of(self._model, collected[0] if collected else None, dropped, threshold)

    def actual_vs_expected(
        self,
        by: str | Sequence[str],
        data: object = None,
        *,
        bins: int = 10,
        unseen: str = "raise",
        **roles: object,
    ) -> pd.DataFrame:
        """Totals, rates and their `ratio`, by any columns of the data, used by the model or not.

        A number with more values than `bins` is cut into bands of about equal exposure or weight.
        The other arguments are those of `evaluate`.
        """
        require_one_mean(self._model, "actual_vs_expected()")
        names = grouping.column_names(by)
        collected, _ = self._scoring("actual_vs_expected()", data, unseen, roles, names)
        return grouping.actual_vs_expected(collected, names, bins)

    def rating_table(
        self,
        alpha: float = 0.05,
        *,
        bins: int = 10,
        points: float = 600,
        odds: float = 50,
        double: float = 20,
    ) -> pd.DataFrame:
        """A tariff or scorecard: the base, and then a row for every level of every term.

        Args:
            alpha: Intervals are of level 1 - alpha.
            bins: A number with more values than this is rated in bands, each at its median `value`.
            points: Under the logit link, the score at `odds` to 1 against the event.
            odds: See `points`.
            double: The further points that double those odds.
        """
        training, _ = self._needs_data("rating_table()")
        table = rating.rating_table(self._model, training, self._own_collector(), alpha, bins)
        is_logit = self.link.known_as == "logit"
        return rating.with_points(table, points, odds, double) if is_logit else table

    def _scoring(
        self, what: str, data: object, unseen: str, roles: dict[str, object], by: Sequence[str]
    ) -> tuple[grouping.Collected | None, int]:
        """The rows beside their predictions, and how many were dropped."""
        check_choice("unseen", unseen, ("raise", "average"))
        if data is not None:
            predictor, _ = self._facing(unseen)
            model, collect = predictor.model, grouping.collector_by(collector(predictor), by)
            return total_new(data, model.spec, model.response, roles, collect, by)
        if roles:
            raise ModelError(f"{next(iter(roles))}= is for new rows. Pass the data too.")
        training, _ = self._needs_data(f"{what} with no data")
        if not by:
            return (training.source.total(self._own_collector()), ()), training.dropped
        data = self._call and self._call.arguments.get("data")
        collect = grouping.collector_by(self._own_collector(), by)
        return total_beside(training, data, by, collect), training.dropped

    def _own_collector(self) -> Callable[[Rows], list[Scored]]:
        _, estimate = self._needs_data("Scoring the rows of the fit")
        predictor = self._predictor
        return collector(predictor, lambda rows: residuals.RowValues(rows, estimate, predictor).eta)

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
        file.write(path, writing.described(self._averaged, measures, self._validation, source))

    def __reduce__(self) -> tuple[object, ...]:
        """Rows in memory come along. A fit to lazy data is pickled as it would be saved."""
        model, goodness, fitted = self._model, self._goodness, self._fitted
        if fitted and not isinstance(fitted[0], InMemory):
            model, goodness, fitted = self._averaged, Measures.of(goodness), None
        call = self._call and self._call.without_data()
        return _unpickled, (cloudpickle.dumps((model, goodness, fitted, self._validation, call)),)

    # Inner parts

    @cached_property
    def _predictor(self) -> Predictor:
        return predictor_for(self._model, self._fitted[1] if self._fitted else None)

    @cached_property
    def _averaged(self) -> Model:
        if self._model.averages or not self._fitted:
            return self._model
        return with_averages(self._model, self._needs_data("An average")[1])

    @cached_property
    def _averaging(self) -> Predictor:
        return averaging_predictor(self._averaged, self._fitted[1] if self._fitted else None)

    def _wide(self, what: str, width: int, function: RowColumns) -> RowTable:
        training, _ = self._needs_data(what)
        check_table_size(training.source, width, what)
        return training.per_row(function)

    @cached_property
    def _history(self) -> pd.DataFrame:
        _, estimate = self._needs_data("history")
        return history_frame(estimate.history, self._model.names.tolist())

    def _averages(self, data: object, by: Names, balanced: bool) -> Averages:
        fitted = self._needs_data("An average with no data=") if data is None else self._fitted
        training = fitted[0] if fitted else None
        return Averages(self._predictor.averaged, training, data, as_names("by", by), balanced)

    def _per_coefficient(self, values: Array) -> pd.Series:
        return pd.Series(values[self._model.is_listed], self._model.listed.view(), copy=False)

    def _per_row(self, name: str) -> RowTable:
        training, estimate = self._needs_data(name)
        return training.per_row(residuals.row_values(estimate, self._predictor, (name,)))

    def _glance(self) -> dict[str, float]:
        names = "nobs df_model df_resid deviance null_deviance llf llnull aic bic scale n_iter"
        return {name: getattr(self, name) for name in names.split()} | {
            "mcfadden_rsquared": self.pseudo_rsquared("mcf"),
            "deviance_explained": self.pseudo_rsquared("deviance"),
        }

    def _ratios(self, what: str, link: str | None, alpha: float, method: str) -> pd.DataFrame:
        chosen = having_ratios(self._model, link, what)
        return wald.exponentiated(self.tidy(alpha, method))[chosen]

    def _needs_data(self, what: str) -> tuple[Training, Estimate]:
        if self._fitted is None:
            raise ModelError(
                f"{what} needs the training rows, which a saved model does not hold. "
                "Fit the model again, or use a method that takes rows, and pass them."
            )
        self._fitted[0].source.check_unchanged()
        return self._fitted

    if not TYPE_CHECKING:  # to a type checker, it would make every name valid

        def __getattr__(self, name):
            if hasattr(Fit, name):  # a property, whose own error this is
                return object.__getattribute__(self, name)
            raise unknown_attribute("A fit", name)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A fit cannot be changed. Fit a new model instead.")

    def __repr__(self) -> str:
        return (
            f"<Fit {self.formula!r}: {self.family.name}, {self.link.name} link, {self.nobs:,} rows>"
        )


def _unpickled(state: bytes) -> Fit:
    *parts, call = cloudpickle.loads(state)
    fit = Fit(*parts)
    vars(fit)["_call"] = call
    return fit
