import pickle
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import glmfit
from glmfit.sklearn import GLMClassifier, GLMRegressor
from tests.support import assert_close, simulated

NUMBERS = ["x", "z", "k"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        GLMClassifier(),
        GLMClassifier(alpha=0.01, l1_ratio=0.5),
        GLMClassifier(link="probit"),
        GLMRegressor(),
        GLMRegressor("poisson"),
        GLMRegressor("gamma"),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "holder",
    [lambda x: x, np.ascontiguousarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix],
)
@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize("rows", [400, 100_000])
def test_equals_the_formula_fit(holder, alpha, rows):
    data = simulated(rows)
    x = holder(data[NUMBERS].astype(float))
    fit = glmfit.logit("y ~ x + z + k", data, weights="w", penalty=glmfit.ElasticNet(alpha))
    model = GLMClassifier(alpha=alpha).fit(x, data.y, data.w)
    assert_close([*model.intercept_, *model.coef_[0]], fit.params)
    assert_close(model.predict_proba(x)[:, 1], fit.fittedvalues)


def test_formulas_and_text_columns(data):
    fit = glmfit.glm("count ~ ns(x, df=3) + h + offset(log(z))", data, "poisson")
    model = GLMRegressor("poisson", formula="ns(x, df=3) + h + offset(log(z))").fit(
        data, data["count"]
    )
    assert model.coef_names_ == fit.params.index[1:].tolist()
    assert_close(pickle.loads(pickle.dumps(model)).predict(data), fit.fittedvalues)
    classes = GLMClassifier().fit(data[["x", "h"]], data.grade)
    assert_close(
        classes.predict_proba(data[["x", "h"]]),
        glmfit.glm("grade ~ x + h", data, "multinomial").fittedvalues,
    )


def test_balanced_class_weights(data):
    model = GLMClassifier(class_weight="balanced").fit(data[["x"]], data.y)
    weights = 1 / data.groupby("y").y.transform("size")
    assert_close(model.intercept_, glmfit.logit("y ~ x", data, weights=weights).params["Intercept"])


def test_grid_search_in_a_pipeline(data):
    search = GridSearchCV(
        make_pipeline(StandardScaler(), GLMClassifier()),
        {"glmclassifier__alpha": [0.001, 10]},
        scoring="neg_log_loss",
    )
    assert search.fit(data[NUMBERS], data.y).best_params_ == {"glmclassifier__alpha": 0.001}


@pytest.mark.parametrize("classes", [2, 3])
def test_separable_data_are_classified(classes):
    x = np.arange(12.0)[:, None]
    y = np.arange(12) * classes // 12
    with pytest.warns(glmfit.SeparationWarning):
        model = GLMClassifier().fit(x, y)
    assert (model.predict(x + 0.3) == y).all()
    assert (model.predict(x - 0.3) == y).all()


@pytest.mark.parametrize("ratio", [0, 1])
def test_wide_sparse_input_is_never_densified(ratio):
    random = np.random.default_rng(0)
    x = sparse.random_array((5000, 50_000), density=4e-4, rng=random, format="csr")
    x = sparse.hstack([random.normal(size=(5000, 1)), x], format="csr")
    y = x[:, [0]].toarray()[:, 0] + random.logistic(size=5000) / 3 > 0
    GLMClassifier(alpha=1).fit(x[:, :2], y)
    tracemalloc.start()
    model = GLMClassifier(alpha=0.03, l1_ratio=ratio).fit(x, y)
    online = GLMClassifier(alpha=0.03, l1_ratio=ratio).partial_fit(x, y, [False, True])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.shape[0] * x.shape[1] * 8 / 10
    assert min(model.score(x, y), online.score(x, y)) > 0.8


@pytest.mark.parametrize(
    ("target", "alpha"), [("y", 0), ("y", 0.02), ("grade", 0), ("value", 0), ("count", 0)]
)
@pytest.mark.parametrize("batch", [1, 200])
def test_partial_fit_approaches_the_full_fit(target, alpha, batch):
    data = simulated(600 if batch == 1 else 6000)
    x, y = data[NUMBERS].to_numpy(), data[target].to_numpy()
    is_class = target in ("y", "grade")
    whole, online = (
        GLMClassifier(alpha=alpha)
        if is_class
        else GLMRegressor("poisson" if target == "count" else "gaussian")
        for _ in range(2)
    )
    for first in range(0, len(x), batch):
        online.partial_fit(
            x[first : first + batch], y[first : first + batch], *[np.unique(y)] * is_class
        )
    assert_close(
        online.coef_,
        whole.fit(x, y).coef_,
        atol=1e-6 if target == "value" else 0.1 if batch == 1 else 0.01,
    )


def test_partial_fit_goes_on_from_a_fit():
    data = simulated(4000)
    x, y = data[NUMBERS], data.value
    model = GLMRegressor().fit(x[:3000], y[:3000]).partial_fit(x[3000:], y[3000:])
    assert_close(model.coef_, GLMRegressor().fit(x, y).coef_, atol=1e-7)


def test_sparse_columns_far_from_zero(data):
    x = data[["x", "z"]].to_numpy()
    far, near = sparse.csr_array(x + np.array([1e7, 0])), GLMClassifier(alpha=0.01).fit(x, data.y)
    assert_close(GLMClassifier(alpha=0.01).fit(far, data.y).coef_, near.coef_)
    assert_close(GLMClassifier(alpha=0.01).partial_fit(far, data.y, [0, 1]).coef_, near.coef_, 0.01)


def test_partial_fit_on_small_rates_and_late_categories(data):
    data = data.astype({"h": "category"}).sort_values("h")
    x, y, model = data[["x", "h"]], data["count"] * 1e-4, GLMRegressor("poisson")
    model.partial_fit(x[:200], y[:200]).partial_fit(x[200:], y[200:])
    assert_close(model.predict(x), GLMRegressor("poisson").fit(x, y).predict(x), 0.05)


def test_bad_class_weights(data):
    with pytest.raises(glmfit.DataError, match="class weights"):
        GLMClassifier(class_weight="balanced").fit(data[["x"]], data.grade, data.grade > 0)


@pytest.mark.parametrize("stray", ["c", None, 1, 0.5])
def test_a_later_batch_must_keep_to_the_classes(data, stray):
    x, y = data[["x"]], np.where(data.y, "a", "b").astype(object)
    model = GLMClassifier().partial_fit(x, y, ["a", "b"])
    y[3] = stray
    with pytest.raises(glmfit.DataError, match="not in classes"):
        model.partial_fit(x, y)


@pytest.mark.parametrize(
    ("family", "is_positive"),
    [("gaussian", False), ("inverse_gaussian", True), (glmfit.Tweedie(1.5), True), ("no", False)],
)
def test_the_tag_for_positive_targets(family, is_positive):
    assert get_tags(GLMRegressor(family)).target_tags.positive_only is is_positive


def step_model():
    """Its names are gone by the time that it is fitted. T is also R's TRUE."""
    T, numeric = 3, np  # noqa: F841, N806
    return make_pipeline(GLMRegressor(formula="I(z > T) + numeric.cbrt(x)"))


def pickled(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    "route", [lambda m: m, clone, pickled, lambda m: clone(pickled(pickled(m)))]
)
def test_a_formula_keeps_the_names_of_its_writer(data, route):
    T = 2  # noqa: F841, N806
    y = 1.0 * (data.z > 3) + np.cbrt(data.x)
    assert_close(route(step_model()).fit(data, y).predict(data), y, atol=1e-9)


def test_a_formula_keeps_its_names_in_other_processes(data):
    y = 1.0 * (data.z > 3) + np.cbrt(data.x)
    assert_close(cross_val_score(step_model(), data, y, cv=2, n_jobs=2), [1, 1])


def test_a_formula_reads_its_names_when_it_is_fitted(data):
    model = make_pipeline(GLMRegressor(formula="I(z > cutoff)"))
    for cutoff in (2, 4):
        assert_close(model.fit(data, data.z > cutoff).score(data, data.z > cutoff), 1)
    grid = {"formula": ["x", "I(z > cutoff)"]}
    assert_close(GridSearchCV(GLMRegressor(), grid).fit(data, data.z > cutoff).best_score_, 1)


def test_an_estimator_takes_along_only_what_its_formula_needs(data):
    secret, x = "not for a pickle", "nor is this"
    saved = pickle.dumps(GLMRegressor(formula="exp(x)").fit(data, data.value))
    assert secret.encode() not in saved
    assert x.encode() not in saved

    def build():
        large = np.zeros(3)
        return GLMRegressor(formula="x + z"), weakref.ref(large)

    _model, large = build()
    assert large() is None


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_column_of_ones_serves_as_the_intercept(data, method):
    x = data[NUMBERS].assign(one=1.0)
    own = getattr(GLMRegressor(alpha=0.05, fit_intercept=False), method)(x, data.value + 5)
    usual = GLMRegressor(alpha=0.05).fit(data[NUMBERS], data.value + 5)
    assert_close(own.coef_, [*usual.coef_, usual.intercept_], atol=1e-6)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_unstandardized_equals_the_elastic_net_of_scikit_learn(data, method):
    from sklearn.linear_model import ElasticNet

    model = GLMRegressor(alpha=0.05, l1_ratio=0.6, standardize=False)
    other = ElasticNet(0.05, l1_ratio=0.6, tol=1e-12).fit(data[NUMBERS], data.value)
    assert_close(getattr(model, method)(data[NUMBERS], data.value).coef_, other.coef_, atol=1e-6)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_level_that_a_fold_lacks_has_the_average_effect(dtype):
    X = pd.DataFrame({"g": pd.Series(list("bbcccda"), dtype=dtype)})
    y, weights = np.array([1.0, 2, 4, 5, 6, 9]), np.array([1, 2, 1, 1, 3, 1])
    model = GLMRegressor().fit(X[:6], y, weights)
    np.testing.assert_allclose(model.predict(X[5:]), [9, np.average(y, weights=weights)])
