import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import glmfit
from glmfit import DataError, ElasticNet, ElasticNetCV, ModelError
from tests.support import assert_close, simulated

ALPHAS = [0.3, 0.03, 0.003]


@pytest.mark.parametrize("standardize", [True, False])
def test_a_fold_for_each_group_leaves_one_group_out(standardize):
    data, formula = simulated(120, levels=5), "value ~ x + z + k"
    penalty = ElasticNetCV(alphas=ALPHAS, standardize=standardize)
    fit = glmfit.glm(formula, data, penalty=penalty, groups="g")

    def squared_error(alpha, group):
        penalty, held = ElasticNet(alpha, standardize=standardize), data[data.g == group]
        rest = glmfit.glm(formula, data[data.g != group], penalty=penalty)
        return ((held.value - rest.predict(held)) ** 2).sum()

    want = [sum(squared_error(alpha, g) for g in set(data.g)) / len(data) for alpha in ALPHAS]
    assert_close(fit.cross_validation.table["deviance"], want)


@pytest.mark.parametrize(
    "holder",
    [
        lambda data: data[::-1],
        lambda data: pl.from_pandas(data).lazy(),
        lambda data: dd.from_pandas(data, npartitions=3),
    ],
)
def test_groups_have_the_same_folds_however_the_rows_are_held(holder):
    data, penalty = simulated(300, levels=40), ElasticNetCV(folds=2, alphas=ALPHAS[:2])
    plain, held = (
        glmfit.logit("y ~ x + z", each, penalty=penalty, groups="g").cross_validation.table
        for each in (data, holder(data))
    )
    assert_close(held, plain)


@pytest.mark.parametrize("seed", range(4))
def test_the_groups_that_hold_a_rare_class_are_in_different_folds(seed):
    data = simulated(200, levels=20)
    data["rare"] = data.g.isin(["g0003", "g0011"]) & (data.index % 2 == 0)
    penalty = ElasticNetCV(folds=2, seed=seed, alphas=ALPHAS)
    fit = glmfit.logit("rare ~ x", data, penalty=penalty, groups="g")
    assert np.isfinite(fit.cross_validation.table).all(axis=None)


def test_groups_that_cannot_make_folds(data):
    with pytest.raises(DataError, match="3 groups cannot make 5 folds"):
        glmfit.logit("y ~ x", data, penalty=ElasticNetCV(), groups="h")
    with pytest.raises(DataError, match="single group"):
        glmfit.logit("I(k == 1) ~ x", data, penalty=ElasticNetCV(), groups="k")
    with pytest.raises(ModelError, match="groups="):
        glmfit.logit("y ~ x", data, penalty=ElasticNet(0.1), groups="k")
