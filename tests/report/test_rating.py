"""Rating tables, scorecards, and actual against expected."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import glmfit

CARS, BIRTHS = map(glmfit.datasets.load, ("insurance", "birthwt"))
ENDS = ["conf_low", "conf_high"]


def frequency(terms, data=CARS, **options):
    return glmfit.glm(f"claims ~ {terms}", data, "poisson", exposure="holders", **options)


def test_every_level_has_its_exposure_rates_and_relativity():
    fit = frequency("group + age")
    table, sums = fit.rating_table(), CARS.groupby("age")[["holders", "claims"]].sum()
    age = table.loc["age"].loc[sums.index]
    assert_allclose(age.exposure, sums.holders)
    assert_allclose(age[["observed", "fitted"]].T, [sums.claims / sums.holders] * 2)
    moved = table[table.effect != 0]
    assert_allclose(moved[["relativity", *ENDS]], fit.rate_ratios()[["estimate", *ENDS]])
    assert (table.loc["age"].iloc[0][["relativity", *ENDS]] == 1).all()


@pytest.mark.parametrize("terms", ["C(group, Sum) * ordered(age)", "0 + group * C(age, Helmert)"])
def test_contrasts_do_not_matter(terms):
    plain = frequency("group * age").rating_table()
    assert_allclose(frequency(terms).rating_table(), plain, 1e-6, 1e-9)


@pytest.mark.parametrize(
    "terms",
    [
        "group:age",
        "group / age",
        "age:group + age:district",
        "group * log(district) + I(district^2) + age",
    ],
)
def test_relativities_multiply_to_the_predicted_rate(terms):
    fit = frequency(terms)
    table, rate = fit.rating_table(), np.ones(len(CARS))
    for term, part in table.relativity.groupby("term"):
        columns = [] if term == "(base)" else term.split(":")
        levels = [":".join(map(str, row)) for row in CARS[columns].to_numpy()]
        rate *= part.droplevel(0)[levels].to_numpy()
    assert_allclose(rate, fit.fittedvalues / CARS.holders)


def test_a_curve_is_rated_in_bands_and_points_add_to_a_score():
    fit = glmfit.logit("low ~ ns(lwt, 3) + race", BIRTHS)
    table = fit.rating_table(bins=4, points=500, odds=20, double=40)
    bands, races = table.loc["lwt"], table.loc["race"]
    assert list(bands.index) == ["80 to 110", "112 to 121", "122 to 140", "141 to 250"]
    assert list(bands["count"]) == list(pd.qcut(BIRTHS.lwt, 4).value_counts(sort=False))
    new = pd.DataFrame(itertools.product(bands.value, races.index), columns=["lwt", "race"])
    score = table.points.iloc[0] + np.add.outer(*(t.points.to_numpy() for t in (bands, races)))
    p = fit.predict(new)
    assert_allclose(score.ravel(), 500 + 40 * np.log2((1 - p) / p / 20))


def test_a_constant_further_parameter_is_no_part_of_the_rate():
    fit = glmfit.glm("I(bwt / 5000) ~ race", BIRTHS, "beta")
    table = fit.rating_table().query("effect != 0")
    assert_allclose(table[["relativity", *ENDS]], fit.ratios()[["estimate", *ENDS]][:3])
    with pytest.raises(glmfit.ModelError, match="single linear predictor"):
        glmfit.glm("ftv ~ race", BIRTHS, glmfit.ZeroInflated("poisson")).rating_table()


def test_what_the_data_do_not_determine_is_not_rated():
    data = CARS[(CARS.group != "<1l") | (CARS.age != ">35")]
    with pytest.warns(glmfit.AliasingWarning):
        table = frequency("group * age", data).rating_table()
    assert table[table["count"] == 0].relativity.isna().tolist() == [True]
    with pytest.warns(glmfit.SeparationWarning):
        fit = frequency("age", CARS.assign(claims=CARS.claims * (CARS.age != ">35")))
    assert fit.rating_table().relativity["age", ">35"] == 0


@pytest.mark.parametrize("opened", [pd.DataFrame, lambda frame: pl.from_pandas(frame).lazy()])
def test_actual_against_expected_by_columns_that_the_model_does_not_use(opened):
    data = CARS.assign(size=CARS.holders.where(CARS.index > 2), age=CARS.age.where(CARS.index != 9))
    fit = frequency("age", opened(data))
    used = data.assign(expected=fit.predict(data)).dropna(subset="age")
    sums = used.groupby(["district", "group"])[["holders", "claims", "expected"]].sum()
    for new in (None, opened(data)):
        table = fit.actual_vs_expected(["district", "group"], new)
        assert list(table.index) == list(sums.index)
        assert_allclose(table[["exposure", "actual", "expected"]], sums)
        assert_allclose(table.ratio, sums.claims / sums.expected)
        bands = fit.actual_vs_expected("size", new, bins=3)
        assert (len(bands), bands["count"]["(missing)"], bands["count"].sum()) == (4, 3, 63)
    with pytest.raises(glmfit.DataError, match="Did you mean 'district'"):
        fit.actual_vs_expected("distrct")


def test_dates_and_flags_make_groups():
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(CARS.index, "D")
    data = CARS.assign(day=day, flag=pd.array([True, False, None, True] * 16))
    fit = frequency("age", data)
    assert fit.actual_vs_expected("day", bins=2).index[0].startswith("2024-01-01 to 2024-01")
    counts = fit.actual_vs_expected("flag")["count"].to_dict()
    assert counts == {False: 16, True: 32, "(missing)": 16}


def test_rows_that_were_sorted_since_the_fit_are_not_mismatched():
    data = CARS.copy()
    fit = frequency("age", data)
    data[:] = data.sort_values("claims", ignore_index=True)
    with pytest.raises(glmfit.DataError, match="edited"):
        fit.actual_vs_expected("group")
