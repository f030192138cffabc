import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import glmfit
from tests.support import assert_close, seeds, simulated

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(fit, **own):
        fit.save(tmp_path / "model.json")
        loaded = glmfit.load(tmp_path / "model.json", own)
        assert loaded.params.equals(fit.params)
        return loaded, json.loads((tmp_path / "model.json").read_text())["model"]

    return save_and_load


def dense(saved):
    entries = saved["values"], (saved["rows"], saved["columns"])
    return sparse.coo_array(entries, saved["shape"]).toarray()


def share_kept(loaded, fit, new):
    """Of the fit's predictions. Those that are kept must be the same."""
    got, want = (pd.DataFrame(model.predict(new)).dropna() for model in (loaded, fit))
    assert got.equals(want.loc[got.index])
    return len(got) / max(len(want), 1)


def separable(rows, width, seed, unit=1.0, origin=0.0):
    x = np.random.default_rng(seed).normal(size=(rows, width))
    data = pd.DataFrame(origin + unit * x).add_prefix("x")
    return data.assign(y=x @ np.linspace(1, 2, width) > 0.3)


@pytest.mark.parametrize(
    ("rows", "width", "least"), [(40, 1, 0.95), (300, 3, 0.9), (1000, 12, 0.5)]
)
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (10, 1e6)])
def test_no_face_of_a_saved_cone_is_a_row(reloaded, rows, width, least, unit, origin):
    data = separable(rows, width, 0, unit, origin)
    fit = glmfit.logit("y ~ .", data)
    loaded, saved = reloaded(fit)
    assert share_kept(loaded, fit, separable(2000, width, 1, unit, origin)) > least
    basis, faces = (dense(saved["separation"][part]) for part in ("basis", "constraints"))
    forms = np.column_stack([np.ones(rows), data.drop(columns="y")]) @ basis
    faces = np.vstack([faces, np.eye(width + 1)])
    faces, forms = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (faces, forms))
    assert abs(faces @ forms.T).max() < 1 - 1e-10


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial", "ordinal"])
@pytest.mark.parametrize(
    ("terms", "pure"),
    [
        ("h", "h == 'v'"),
        ("h", "h == 'u'"),
        ("g + h", "g == 'g0000' or g == 'g0002' or h == 'u'"),
        ("ordered(g) + C(h, Sum)", "g == 'g0000' or g == 'g0002' or h == 'w'"),
        ("g * h", "(g == 'g0000' and h != 'w') or (g == 'g0001' and h == 'u')"),
        ("a + b", "a == 1 or b == 1"),
        ("a + b", "a == 0"),
        ("I(a + 1) + h", "a == 0"),
    ],
)
def test_levels_and_flags_without_events_are_kept_exactly(reloaded, family, terms, pure):
    data = simulated(900).assign(a=lambda d: 1 * (d.k > 20), b=lambda d: 1 * (d.z > 4.5))
    response = {"binomial": "y", "poisson": "count"}.get(family, "grade")
    data.loc[data.eval(pure), response] = 0
    fit = glmfit.glm(f"{response} ~ x + {terms}", data, family)
    assert fit.separated
    assert share_kept(reloaded(fit)[0], fit, data) == 1


def test_a_flag_that_overrules_another(reloaded):
    data = simulated(500).assign(a=lambda d: 1 * (d.k > 20), b=lambda d: 1 * (d.z > 4))
    data["y"] = data.y.mask(data.a == 1, 0).mask(data.b == 1, 1)
    fit = glmfit.logit("y ~ x + a + b", data)
    assert share_kept(reloaded(fit)[0], fit, data) == 1


@pytest.mark.parametrize("level", ["a", "z"])
@pytest.mark.parametrize(("family", "response"), [("gaussian", "value"), ("multinomial", "grade")])
def test_a_level_of_one_row_is_not_given_away_by_its_dependencies(
    reloaded, level, family, response
):
    data = simulated(300)
    data.loc[0, "h"] = level
    fit = glmfit.glm(f"{response} ~ h * (x + z)", data, family)
    loaded, saved = reloaded(fit)
    assert set(np.unique(dense(saved["dependencies"]))) <= {-1, 0, 1}
    assert share_kept(loaded, fit, data[1:]) == 1
    assert pd.DataFrame(loaded.predict(data[:1])).isna().all(axis=None)


def test_dependencies_of_many_rows_are_kept(reloaded):
    data = simulated(300).assign(f=lambda d: 32 + 1.8 * d.x, size=lambda d: d.h.map(ord) / 7)
    fit = glmfit.glm("value ~ x + f + h + size", data)
    loaded, _ = reloaded(fit)
    assert share_kept(loaded, fit, data) == 1
    assert loaded.predict(data.assign(f=0)).isna().all()


@pytest.mark.parametrize("seed", seeds(12))
def test_a_saved_model_predicts_the_same_or_nothing(reloaded, seed):
    random = np.random.default_rng(seed)
    data = simulated(random.choice([12, 30, 100, 400]), seed)
    new = pd.concat([data, data.assign(x=data.x[::-1].to_numpy(), z=2 * data.z)], ignore_index=True)
    family = random.choice(["binomial", "poisson", "multinomial", "ordinal"])
    response = {"binomial": "y", "poisson": "count"}.get(family, "grade")
    pure = random.choice(["h == 'u'", "h == 'v' and x > 0", "x + z > 3", "w == 1", "k > 9"])
    data[response] = data[response].mask(data.eval(pure), 0)
    if random.random() < 0.4:
        data[response] = data.eval(pure) * (1 + (family != "binomial") * (data.x > 1))
    terms = random.choice(["x + z", "h * x", "h + x + z + w", "g * h + w", "h * (x + k) + z"])
    if data[response].nunique() > 1:
        fit = glmfit.glm(f"{response} ~ {terms}", data, str(family))
        assert share_kept(reloaded(fit)[0], fit, new) <= 1


def test_what_is_as_long_as_the_data_is_not_saved(reloaded, tmp_path):
    def observed(x):
        return np.sort(x)[1:]

    def rank(x, among):
        return np.searchsorted(among, x)

    def table(x):
        return {"x": sorted(x)}

    def lookup(x, table):
        return rank(x, table["x"])

    data = simulated(400).assign(person=range(400))
    assert str(data.x[0]) not in str(reloaded(glmfit.glm("value ~ rank(x, observed(x))", data))[1])
    with pytest.raises(glmfit.ModelError, match="remembers"):
        glmfit.glm("value ~ lookup(x, table(x))", data).save(tmp_path / "model.json")
    age = dict(zip(range(400), data.z.tolist(), strict=True))
    fit = glmfit.glm("value ~ person.map(age)", data)
    loaded, saved = reloaded(fit, age=age)
    assert str(data.z[0]) not in str(saved)
    assert_close(loaded.predict(data), fit.fittedvalues)


def with_a_small_cluster(clusters, rows):
    data = simulated(400)
    return data.assign(school=np.where(data.index < rows, -1, data.index % clusters))


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize(("family", "response"), [("gaussian", "value"), ("poisson", "count")])
def test_cr2_keeps_its_t_tests_but_no_matrix_of_a_small_cluster(reloaded, family, response, rows):
    data = with_a_small_cluster(12, rows)
    fit = glmfit.glm(f"{response} ~ x + z + h", data, family, cov_type="CR2", groups="school")
    loaded, saved = reloaded(fit)
    assert "satterthwaite" not in saved["uncertainty"]
    assert len(saved["uncertainty"]["pooled"]["variance"]) == 70  # against 12 times 15 unknowns
    assert str(loaded.summary()) == str(fit.summary())
    assert loaded.tidy().equals(fit.tidy())
    assert_close(loaded.predictions(data), fit.predictions(data), 1e-10)
    assert_close(loaded.t_test("x = z"), fit.t_test("x = z"), 1e-10)
    with pytest.raises(glmfit.ModelError, match=r"joint test.*small cluster"):
        loaded.wald_test("h")
    assert reloaded(loaded)[1] == saved


@pytest.mark.parametrize("rows", [1, 30])
def test_cr2_in_few_clusters_keeps_only_each_coefficients_freedom(reloaded, rows):
    data = with_a_small_cluster(3, rows)
    data.loc[: rows - 1, ["x", "z", "h"]] = data.loc[0, ["x", "z", "h"]].tolist()
    fit = glmfit.glm("value ~ x + z + h", data, cov_type="CR2", groups="school")
    loaded, saved = reloaded(fit)
    assert [key for key, kept in saved["uncertainty"]["pooled"].items() if kept] == ["coefficients"]
    assert loaded.tidy().equals(fit.tidy())
    assert loaded.predict(data).equals(fit.predict(data))
    assert_close(loaded.t_test("2 * x = 1"), fit.t_test("2 * x = 1"), 1e-10)
    with pytest.raises(glmfit.ModelError, match="small cluster"):
        loaded.predictions(data)


def test_cr2_in_large_clusters_keeps_every_test(reloaded):
    fit = glmfit.glm("value ~ x + h", with_a_small_cluster(6, 0), cov_type="CR2", groups="school")
    assert str(reloaded(fit)[0].wald_test("h")) == str(fit.wald_test("h"))
