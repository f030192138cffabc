"""Fits of one formula share their columns, and never get those of other levels."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest

import glmfit

Y = [1.0, 2.0, 4.0, 8.0]


def test_each_fit_gets_the_columns_of_its_own_levels():
    cases = [
        (["a", "a", "b", "b"], "g[T.b]", 4.5),
        (["a", "a", "c", "c"], "g[T.c]", 4.5),
        (pd.Categorical(list("aabb"), ["b", "a"]), "g[T.a]", -4.5),
        (pd.Categorical([0, 0, 1, 1]), "g[T.1]", 4.5),
        (pd.Categorical([False, False, True, True]), "g[T.True]", 4.5),
        ([False, False, True, True], "g", 4.5),
        ([0.0, 0.0, 3.0, 3.0], "g", 1.5),
    ]
    for g, name, slope in cases * 2:
        params = glmfit.glm("y ~ g", pd.DataFrame({"y": Y, "g": g})).params
        assert params.index.tolist() == ["Intercept", name]
        assert params[name] == pytest.approx(slope)


def test_a_contrast_is_read_afresh():
    data = {"y": Y, "g": list("aabb")}
    for width in (1.0, 2.0):
        coding = np.array([[0.0], [width]])  # noqa: F841
        assert glmfit.glm("y ~ C(g, coding)", data).params.iloc[1] == pytest.approx(4.5 / width)


def test_naming_the_labels_of_one_result_leaves_the_next_alone():
    data = {"y": Y, "x": [0, 1, 2, 4]}
    first = glmfit.glm("y ~ x", data)
    first.params.index.name = first.tidy().columns.name = "mine"
    second = glmfit.glm("y ~ x", data)
    assert second.params.index.name is second.tidy().columns.name is None


def test_no_rows_outlive_their_fit():
    def fitted():
        data = pd.DataFrame({"y": Y, "g": list("aabb")})
        return weakref.ref(data), weakref.ref(glmfit.glm("y ~ g", data))

    references = fitted()
    gc.collect()
    assert all(reference() is None for reference in references)
