"""Labels of groups are held to the rule of factors, with the freedom that identifiers need."""

import string
from itertools import product

import numpy as np
import pandas as pd
import pytest

from glmfit import DataError, Survey, glm

USES = {
    "random": lambda data: glm("y ~ x + (1 | g)", data),
    "nested": lambda data: glm("y ~ x + (1 | half:g)", data),
    "absorbed": lambda data: glm("y ~ x | g", data),
    "sets": lambda data: glm("event ~ x + strata(g)", data, "binomial"),
    "groups": lambda data: glm("y ~ x", data, cov_type="cluster", groups="g"),
    "ways": lambda data: glm("y ~ x", data, cov_type="cluster", groups=["half", "g"]),
    "strata": lambda data: glm("y ~ x", data, survey=Survey("w", strata="g")),
    "clusters": lambda data: glm("y ~ x", data, survey=Survey("w", clusters="g")),
}
SUBJECTS = [f"S{k}" for k in range(300, 312)]
KEYS = ["".join(key) + "3" for key in product(string.ascii_letters[::13], repeat=2)]


def grouped(labels):
    random, k = np.random.default_rng(0), np.arange(4 * len(labels))
    x, y = random.normal(size=(2, len(k)))
    columns = {"x": x, "y": y + k // 4 % 3, "event": k % 2, "half": k // 2 % 2, "w": 1.0}
    return pd.DataFrame({"g": np.repeat(labels, 4), **columns})


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("slip", "fault"), [(" ", "blank"), ("s300", "differ"), ("S300 ", "differ")]
)
def test_slips_are_refused_unless_the_column_is_a_category(use, slip, fault):
    data = grouped([*SUBJECTS, slip])
    with pytest.raises(DataError, match=f"'g' has.*{fault}.*category dtype"):
        USES[use](data)
    numbered = USES[use](data.assign(g=pd.factorize(data.g)[0]))
    np.testing.assert_allclose(USES[use](data.astype({"g": "category"})).bse, numbered.bse, 1e-5)


@pytest.mark.parametrize("use", ["absorbed", "groups", "clusters"])
@pytest.mark.parametrize("library", ["parquet", "dask"])
def test_a_slip_is_found_in_another_batch(use, library, tmp_path):
    data = grouped([*SUBJECTS, "s300"])
    if library == "dask":
        lazy = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=4)
    else:
        for k in range(4):
            data[13 * k : 13 * k + 13].to_parquet(tmp_path / f"{k}.parquet")
        lazy = pytest.importorskip("pyarrow.dataset").dataset(tmp_path)
    with pytest.raises(DataError, match="'S300', 's300'"):
        USES[use](lazy)


@pytest.mark.parametrize("labels", [KEYS, ["7", "007", "7.5", "75"], ["2024-01-31", "2024-02-01"]])
def test_keys_numbers_and_dates_are_identifiers(labels):
    assert len(USES["random"](grouped(labels)).random_effects()) == len(labels)


@pytest.mark.parametrize(
    "labels",
    [[*KEYS, "aA3 "], ["Ann", "ANN", "Bob", "BOB"], ["siteA", "siteB", "siteC", "SiteA"]],
)
def test_mixed_case_does_not_excuse_slips(labels):
    with pytest.raises(DataError, match="differ only"):
        USES["groups"](grouped(labels))


def test_factor_takes_labels_as_they_are():
    fit = glm("y ~ x + (1 | factor(g))", grouped([*SUBJECTS, "s300"]))
    assert len(fit.random_effects()) == 13


def test_rows_outside_the_subset_matter_only_to_a_survey():
    data = grouped([*SUBJECTS, "s300"])
    assert glm("y ~ x + (1 | g)", data, subset="g != 's300'").nobs == 48
    with pytest.raises(DataError, match="differ only"):
        glm("y ~ x", data, survey=Survey("w", clusters="g"), subset="g != 's300'")


@pytest.mark.parametrize("use", ["random", "nested"])
def test_a_slip_is_no_new_group(use):
    fit, new = USES[use](grouped(SUBJECTS)), pd.DataFrame({"x": [0], "half": 0, "g": "S309 "})
    with pytest.raises(DataError, match="'S309 ' in row 0, which differs from 'S309'"):
        fit.predict(new)
    with pytest.raises(DataError, match="is blank"):
        fit.predict(new.assign(g=""))
    for other in (new.assign(g="S999"), new.astype({"g": "category"})):
        assert fit.predict(other)[0] == pytest.approx(fit.params["Intercept"])


def test_a_new_key_may_differ_only_in_case():
    fit = USES["random"](grouped(KEYS[1:]))
    assert fit.predict({"x": [0], "g": KEYS[:1]})[0] == pytest.approx(fit.params["Intercept"])
