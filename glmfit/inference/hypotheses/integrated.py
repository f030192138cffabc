"""Tests in models with random or smooth terms, whose deviance is not what was minimized."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special

from glmfit.errors import ModelError
from glmfit.formula.parsing.groupings import Term
from glmfit.inference.hypotheses import wald
from glmfit.inference.model import Model


def by_wald(model: Model, omitted: Mapping[Term, frozenset[Term]]) -> pd.DataFrame:
    """Wald's test of each term, given that some others are 0 (as in R's car). Smooths stay in."""
    uncertainty, units = model.require_uncertainty("A test"), np.eye(len(model.coefficients))
    covariance, rows = uncertainty.covariance.to_dense(), {}
    for term in (term for term in model.spec.parametric if term in omitted):
        others = omitted[term].intersection(model.spec.parametric)
        own = model.in_term(term) & ~model.is_aliased
        zero = model.is_finite & np.any([own & False, *map(model.in_term, others)], axis=0)
        regression = np.linalg.solve(covariance[zero][:, zero], covariance[zero][:, own])
        forms, test = units[own] - regression.T @ units[zero], (np.nan,) * 3
        if own.any() and model.is_finite[own].all():
            test = (
                uncertainty.joint_df(forms),
                *wald.joint(uncertainty, forms @ model.coefficients, forms),
            )
        rows[model.spec.formula.term_name(term)] = own.sum(), *test
    columns = ["df", "df_resid", "statistic", "p_value"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"), columns)


def check_random_nested(small: Model, large: Model) -> None:
    if not _random_entries(small) <= _random_entries(large):
        raise ModelError(
            f"The random terms of {small.spec.formula.text!r} are not all in "
            f"{large.spec.formula.text!r}, so a likelihood-ratio test does not apply. "
            "Compare their AIC."
        )


def _random_entries(model: Model) -> set[tuple[frozenset[str], frozenset[str]]]:
    """Each variance and covariance, by the labels of its grouping and the names of its columns."""
    grouped = model.spec.formula.grouped
    return {
        (
            frozenset(grouped.labels[k].text for k in grouped.groupings[term.grouping]),
            frozenset((a, b)),
        )
        for term, columns in zip(grouped.random, model.spec.varying, strict=True)
        for a in columns.names
        for b in (columns.names if term.is_correlated else [a])
    }


def by_likelihood(models: Sequence[Model], llfs: Sequence[float]) -> pd.DataFrame:
    """Each model against the one before it."""
    df = np.array([large.parameters - small.parameters for small, large in pairwise(models)])
    statistic = np.maximum(2 * np.diff(llfs), 0)
    columns = {
        "df": df,
        "llf": llfs[1:],
        "statistic": statistic,
        "p_value": special.chdtrc(df, statistic),
    }
    return pd.DataFrame(columns, pd.Index([m.spec.formula.text for m in models[1:]], name="model"))
