"""Errors for a sample survey, by linearization (Binder, 1983), as in R's survey::svyglm.

A stratum of n clusters, which are a share f of its population, adds (1 - f) n / (n - 1) times the
scatter of their scores about their mean. A cluster with no row in the fit has a score of 0.
"""

from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import pandas as pd

from glmfit.data import Training
from glmfit.design import DenseInformation, Rows
from glmfit.design.information import check_size
from glmfit.errors import DataError, ModelError, listing, methods_explain_keywords
from glmfit.fitting import Estimate
from glmfit.formula import Table
from glmfit.formula.encoding.frame import role_values
from glmfit.inference.covariance.blind import blind_spots, draw_by_row
from glmfit.inference.covariance.clusters import Clusters, crossing
from glmfit.inference.covariance.sandwich import OuterProducts, sandwich
from glmfit.inference.covariance.uncertainty import Blind, CovarianceEstimator, Uncertainty
from glmfit.support.arrays import Array, to_dense
from glmfit.tables.values import label, to_pandas


@methods_explain_keywords
@dataclass(frozen=True)
class Survey:
    """How the rows were sampled, for `glm(..., survey=)`. Each argument names a column.

    Args:
        weights: How many of the population each row stands for. None if all are alike.
        strata: Parts of the population that were sampled apart.
        clusters: The units that were drawn first, labelled within each stratum. By default, rows.
        population: How many such units the row's stratum has, or the share of them that was
            drawn. Without it, they are taken as drawn with replacement.
    """

    weights: str | None
    strata: str | None = None
    clusters: str | None = None
    population: str | None = None

    def __post_init__(self) -> None:
        for role, name in vars(self).items():
            if not isinstance(name, str | None):
                raise ModelError(f"Survey's {role} must be the name of a column. Add it as one.")

    @property
    def roles(self) -> dict[str, str]:
        return {role: name for role, name in asdict(self).items() if name is not None}


@dataclass(frozen=True, eq=False)
class Linearized(CovarianceEstimator):
    survey: Survey
    strata: pd.DataFrame  # by key: the label, the clusters drawn, and their share of all

    @classmethod
    def of(cls, survey: Survey, training: Training) -> Linearized:
        """From all the rows, since those that the fit leaves out were sampled too."""
        units = pd.concat(training.total_of_all(partial(_units, survey)))
        by_stratum = (units.drop_duplicates() if survey.clusters else units).groupby("strata")
        strata = by_stratum[["label", "population"]].first()
        strata["drawn"] = by_stratum.clusters.nunique() if survey.clusters else by_stratum.n.sum()
        size = strata.population
        strata["share"] = size if (size <= 1).all() else strata.drawn / size
        for is_amiss, fault in (
            (by_stratum.population.nunique() > 1, "varies"),
            (~strata.share.between(0, 1) | (size == 0), "is less than the number sampled"),
        ):
            if is_amiss.any():
                raise DataError(
                    f"{survey.population} {fault} in {_named(survey, strata[is_amiss])}. It must "
                    "be the number of clusters, or else of rows, that the stratum was drawn from."
                )
        return cls(survey, strata)

    def __call__(self, estimate: Estimate) -> Uncertainty:
        likelihood, survey = estimate.likelihood, self.survey
        if likelihood.units is not None and not survey.clusters:
            raise ModelError("With strata(), a survey needs clusters= that hold whole sets.")
        if estimate.marginal and not likelihood.response.estimates_dispersion:
            raise ModelError(
                f"With the {likelihood.response.name} family, a smooth would take a survey's "
                "weights for counts, and fit the noise. Use a quasi family, or ns(x, 4)."
            )
        design, strata = likelihood.design, Clusters(estimate, self._stratum)
        check_size(design.size, design.size, "A survey's covariance")
        used = self.strata.loc[strata.keys]
        if (is_lone := (used.drawn == 1) & (used.share < 1)).any():
            raise DataError(
                f"There is only one cluster in {_named(survey, used[is_lone])}, which cannot show "
                "how clusters vary. Merge it with a similar stratum, or if it was certain to be "
                "drawn, say so with population=."
            )
        drawn = used.drawn.to_numpy()
        factor = (1 - used.share.to_numpy()) * drawn / np.maximum(drawn - 1, 1)
        root = np.sqrt(factor)
        if survey.clusters:
            clusters = Clusters(estimate, partial(crossing, range(1 + bool(survey.strata))))
            scores = clusters.scores(lambda rows: root[strata.of(rows)])
            meat, count = DenseInformation.of_square(to_dense(scores.T @ scores)), clusters.count
            blind = clusters.blind_spots(OuterProducts(meat))
        else:

            def sums(rows: Rows) -> Array:
                score = estimate.terms(rows).score * root[strata.of(rows)]
                return design.gram(design.block(rows), design.outer(score, 1.0))

            meat = design.information(likelihood.data.total(sums, design.layout.table))
            count, blind = estimate.nobs, blind_spots(estimate, OuterProducts(meat), draw_by_row)
        means = to_dense(strata.scores()) * np.sqrt(factor / drawn)[:, None]
        meat = DenseInformation.of_square(meat.to_dense() - means.T @ means)
        df = max(count - strata.count + 1 - estimate.rank, 0)
        sample = f"{count:,} {'clusters' if survey.clusters else 'rows'}"
        sample += f" in {strata.count:,} strata" * (strata.count > 1)
        tests = f"t on {round(df, 1):,.12g} df" if df else "too few to test so many coefficients"
        return Uncertainty(
            sandwich(estimate, OuterProducts(meat)).in_model(estimate),
            df,
            "survey",
            f"from a survey of {sample}; {tests}",
            blind if factor.any() else Blind(),  # a census has no error to miss
        )

    def scale(self, estimate: Estimate) -> float:
        """The weights say nothing of precision, so for this they are scaled to a mean of 1."""
        if not estimate.likelihood.response.estimates_dispersion:
            return estimate.scale
        total = estimate.likelihood.data.total(
            lambda rows: (rows.weights / (1 if rows.trials is None else rows.trials.clip(1))).sum()
        )
        return float(estimate.scale * estimate.nobs / total)

    def _stratum(self, rows: Rows) -> Array:
        return rows.group[:, 0] if self.survey.strata and rows.group is not None else 0.0 * rows.y


def _units(survey: Survey, table: Table) -> list[pd.DataFrame]:
    """The distinct strata and clusters, and where rows are the units, how many there are."""
    units = {"strata": np.zeros(table.count), "population": np.full(table.count, np.inf)}
    for role, name in survey.roles.items():
        if role != "weights":
            units[role] = role_values(table, role, name)
            if (missing := np.isnan(units[role])).any():
                raise DataError(
                    f"{name} is missing in {table.row_name(missing.argmax())}, so that row has no "
                    "place in the survey's design. Fill it, or drop the row."
                )
    frame = pd.DataFrame(units, copy=False)
    distinct = frame[~frame.duplicated()]
    if not survey.clusters:
        distinct = distinct.assign(n=distinct.strata.map(frame.strata.value_counts()))
    column = table.select(distinct.index.to_numpy()).columns.get(survey.strata or "")
    labels = "" if column is None else np.asarray(to_pandas(column, floats=False), object)
    return [distinct.assign(label=labels)]


def _named(survey: Survey, strata: pd.DataFrame) -> str:
    if not survey.strata:
        return "the sample"
    return f"the stratum {survey.strata} = {listing([label(x) for x in strata.label])}"
