"""subset= gives the fit of the rows that it chooses."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import glmfit
from glmfit import DataError

BIRTHS = glmfit.datasets.load("birthwt")
FORMULA = "low ~ lwt + factor(race)"


@pytest.mark.parametrize("condition", ["age > 22", "age > mean(age)", "race != 'white'"])
def test_a_condition_a_mask_and_batches_agree_with_filtering(condition, tmp_path):
    mask = BIRTHS.eval(condition.replace("mean(age)", "age.mean()"))
    expected = glmfit.logit(FORMULA, BIRTHS[mask])
    lazy = pl.from_pandas(BIRTHS).lazy()
    for data, subset in [(BIRTHS, mask), (BIRTHS, list(mask)), (lazy, condition)]:
        fit = glmfit.logit(FORMULA, data, subset=subset)
        assert_allclose(fit.tidy(), expected.tidy(), rtol=1e-7)
        assert "0 dropped" in str(fit.summary())
    fit.save(tmp_path / "fit.json")
    assert condition in str(glmfit.load(tmp_path / "fit.json").summary())
    new = BIRTHS[mask].drop(columns="age")
    assert_allclose(fit.predict(new), expected.predict(), rtol=1e-7)
    assert str(fit.evaluate(new)) == str(expected.evaluate(new))


def test_transforms_learn_from_all_rows():
    fit = glmfit.logit("low ~ scale(lwt)", BIRTHS, subset="age > 22")
    plain = glmfit.logit("low ~ lwt", BIRTHS, subset="age > 22")
    assert_allclose(fit.params.iloc[1], plain.params["lwt"] * BIRTHS.lwt.std())


def test_rows_outside_may_hold_anything_and_an_unknown_condition_drops_its_row():
    data = BIRTHS.assign(w=1.0, age=BIRTHS.age.where(BIRTHS.index != 0))
    young = data.age <= 22
    data = data.assign(lwt=data.lwt.mask(young, 0), w=data.w.mask(young, -1))
    fit = glmfit.logit("low ~ log(lwt)", data, weights="w", subset="age > 22")
    assert f"{(data.age > 22).sum()} used, 1 dropped" in str(fit.summary())
    with pytest.raises(DataError, match="subset is missing"):
        glmfit.logit("low ~ lwt", data, subset="age > 22", missing="raise")


@pytest.mark.parametrize("subset", ["age", "race", np.arange(len(BIRTHS)), [True], "age > 99"])
def test_a_subset_that_chooses_nothing_is_refused(subset):
    with pytest.raises(DataError, match="subset"):
        glmfit.logit(FORMULA, BIRTHS, subset=subset)
