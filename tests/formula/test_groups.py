"""Groupings: how they are read, and the codes that rows get."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from glmfit.data import Request, read
from glmfit.design import UNSEEN, GroupEffects
from glmfit.errors import DataError
from glmfit.formula.parsing.terms import parse
from glmfit.response_models import response_model

DATA = pd.DataFrame(
    {
        "y": [1.0, 2, 3, 4, 5, 6],
        "x": [0.5, 1.5, 2.5, np.nan, 4.5, 5.5],
        "f": list("uvuvvu"),
        "a": [30, 10, 30, 40, np.nan, 10],
        "b": ["q", "p", "p", "r", "p", "p"],
    }
)


def training(formula, data=DATA):
    return read(data, Request(formula, {}, {}, "drop", None, response_model("gaussian", None)))


def test_each_kind_of_grouping_is_recorded():
    formula = parse("y ~ f + (x || a/b) + (0 + f | b) + strata(a, b) | a + b^f", tuple(DATA))
    grouped = formula.grouped
    assert [grouped.name(g) for g in grouped.absorbed] == ["a", "b:f"]
    assert grouped.name(grouped.strata) == "a:b"
    assert [
        (grouped.name(g), list(map(formula.term_name, terms)), is_correlated)
        for g, terms, is_correlated in grouped.random
    ] == [("a", ["Intercept", "x"], False), ("a:b", ["Intercept", "x"], False), ("b", ["f"], True)]


@pytest.mark.parametrize("formula", ["y ~ . | a + b", "y ~ 0 + x + f + strata(a)"])
def test_groups_that_span_the_intercept_take_its_place(formula):
    assert training(formula).spec.names == ["x", "f[T.v]"]


@pytest.mark.parametrize("form", [lambda d: d, lambda d: pl.from_pandas(d).lazy()])
def test_groups_share_the_complete_rows(form):
    found = training("y ~ (x + f | a) + (1 | a:b)", form(DATA))
    rows = found.source.rows.select(np.argsort(found.source.rows.y))
    assert found.spec.groups[0].labels.tolist() == [10, 30]
    assert found.spec.groups[1].labels.tolist() == [(10, "p"), (30, "p"), (30, "q")]
    assert [codes.tolist() for codes in rows.groupings] == [[1, 0, 1, 0], [2, 0, 1, 0]]
    assert rows.varying[0].tolist() == [[1, 0.5, 0], [1, 1.5, 1], [1, 2.5, 0], [1, 5.5, 0]]
    assert found.spec.names == ["Intercept"]


def test_declared_levels_keep_their_order():
    data = DATA.assign(b=pd.Categorical(DATA.b, ["r", "s", "q", "p"]))
    assert training("y ~ 1 | b", data).spec.groups[0].labels.tolist() == ["r", "q", "p"]


def test_new_rows_get_their_groups_effects():
    spec = training("y ~ (x | a)").spec
    new = {"x": [2, 2, 2, 2], "a": ["30", "99", None, "10"]}
    rows, _ = spec.encode_new(spec.new_table(new, {}))
    assert rows.groupings[0].tolist() == [1, UNSEEN, -1, 0]
    effects = GroupEffects(0, np.array([[1.0, 10], [2, 20]]), varying=0, unseen=0)
    np.testing.assert_array_equal(effects.of(rows), [42, 0, np.nan, 21])


def test_a_new_level_has_no_fixed_effect():
    spec = training("y ~ x | a^b").spec
    with pytest.raises(DataError, match=r"a:b has levels that the fit never saw: \(10, 'q'\)"):
        spec.encode_new(spec.new_table({"x": [1], "a": [10], "b": ["q"]}, {}))
