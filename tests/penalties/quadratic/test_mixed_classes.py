"""Multinomial models with random effects, against Laplace's formula on dense matrices."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from matplotlib.figure import Figure
from scipy import linalg, special

import glmfit
from tests.contract.oracle import hessian, jacobian
from tests.support import assert_close, assert_same_fit


def simulated(rows=450, classes=3):
    random = np.random.default_rng(3)
    g, h, x = (
        random.integers(15, size=rows),
        random.integers(8, size=rows),
        random.normal(size=rows),
    )
    by_g, slopes, by_h = random.normal(0, 0.8, (3, 15, classes))
    eta = by_g[g] + by_h[h] + (slopes[g] + np.arange(classes) / 3) * x[:, None]
    code = (eta + random.gumbel(size=eta.shape)).argmax(axis=1)
    return pd.DataFrame({"y": np.array(list("abcdefghij"))[code], "g": g, "h": h, "x": x})


DATA = simulated()
Y, X = pd.get_dummies(DATA.y).to_numpy(float), np.column_stack([np.ones(len(DATA)), DATA.x])


def fitted(terms, data=DATA, **options):
    return glmfit.glm(f"y ~ x + {terms}", data, "multinomial", **options)


def softmax(eta):
    return special.softmax(np.insert(eta, 0, 0, axis=-1), axis=-1)


class Dense:
    """Each block is a grouping and some of X's columns. Its parameters are a Cholesky factor."""

    def __init__(self, *blocks):
        self.blocks = blocks

    def roots(self, v):
        for _, columns in self.blocks:
            root = np.zeros((2 * len(columns),) * 2)
            count = len(root) * (len(root) + 1) // 2
            root[np.tril_indices(len(root))], v = v[:count], v[count:]
            yield root

    def loadings(self, v):
        """Rows by classes by spherical effects."""
        parts = []
        for (group, columns), root in zip(self.blocks, self.roots(v), strict=True):
            own = np.einsum("nc,cka->nka", X[:, columns], root.reshape(-1, 2, len(root)))
            levels = pd.get_dummies(DATA[group]).to_numpy(float)
            parts.append(np.einsum("nl,nka->nkla", levels, own).reshape(len(X), 2, -1))
        return np.concatenate(parts, axis=2)

    def modes(self, x):
        """Each row's η, the spherical modes, and their precision."""
        z, fixed = self.loadings(x[4:]), X @ x[:4].reshape(2, 2).T
        u, flat = np.zeros(z.shape[2]), z.reshape(-1, z.shape[2])
        for _ in range(9):
            p = softmax(fixed + z @ u)[:, 1:]
            weighted = p[..., None] * (z - (p[..., None] * z).sum(axis=1, keepdims=True))
            precision = np.eye(len(u)) + flat.T @ weighted.reshape(flat.shape)
            u += np.linalg.solve(precision, (Y[:, 1:] - p).ravel() @ flat - u)
        return fixed + z @ u, u, precision

    def llf(self, x):
        eta, u, precision = self.modes(x)
        return (Y * np.log(softmax(eta))).sum() - (u @ u + np.linalg.slogdet(precision)[1]) / 2

    def at(self, fit):
        """Its parameters, from the table that the fit reports."""
        table, found = fit.variance_components().estimate, [fit.params]
        for group, columns in self.blocks:
            names = [f"{k}:{('Intercept', 'x')[c]}" for c in columns for k in "bc"]
            own = table[group]
            sd = own[[f"sd({name})" for name in names]].to_numpy()
            r = np.array([[own.get(f"cor({a}, {b})", 0) for b in names] for a in names])
            root = sd[:, None] * np.linalg.cholesky(r + r.T + np.eye(len(r)))
            found.append(root[np.tril_indices(len(r))])
        return np.concatenate(found)


@pytest.mark.parametrize(
    ("terms", "dense"),
    [
        ("(1 | g)", Dense(("g", [0]))),
        ("(x | g)", Dense(("g", [0, 1]))),
        ("(x || g) + (1 | h)", Dense(("g", [0]), ("g", [1]), ("h", [0]))),
    ],
)
def test_it_is_the_peak_of_the_dense_formula(terms, dense):
    fit = fitted(terms)
    x = dense.at(fit)
    assert_close(fit.llf, dense.llf(x), 1e-9)
    assert_close(jacobian(dense.llf, x), 0, atol=1e-4)
    assert_close(fit.fittedvalues, softmax(dense.modes(x)[0]))
    assert_close(fit.predict(DATA), fit.fittedvalues)
    assert_close(fit.aic, 2 * len(x) - 2 * fit.llf)


def test_errors_predictions_and_averages():
    fit, dense = fitted("(1 | g)"), Dense(("g", [0]))
    x = dense.at(fit)
    covariance = np.linalg.inv(-hessian(dense.llf, x, 1e-3))
    assert_close(fit.cov_params(), covariance[:4, :4], 1e-4)

    _, u, precision = dense.modes(x)
    root = linalg.block_diag(*list(dense.roots(x[4:])) * 15)
    table, spread = fit.random_effects(), root @ np.linalg.solve(precision, root.T)
    assert_close(table.estimate, (root @ u).reshape(15, 2).T.ravel(), 1e-5)
    assert_close(table.std_error**2, spread.diagonal().reshape(15, 2).T.ravel(), 1e-5)

    # A known group: the modes follow the coefficients, and vary about that.
    z, eta = dense.loadings(x[4:])[0], dense.modes(x)[0][0]
    forms = jacobian(lambda b: dense.modes(np.r_[b, x[4:]])[0][0], x[:4])
    of_eta = forms @ covariance[:4, :4] @ forms.T + z @ np.linalg.solve(precision, z.T)
    slopes, got = jacobian(softmax, eta), fit.predictions(DATA[:1]).filter(like="std_error")
    assert_close(got.iloc[0] ** 2, (slopes @ of_eta @ slopes.T).diagonal(), 1e-4)

    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    grid = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2)

    def mean(x, at):
        eta = x[:4].reshape(2, 2) @ [1, at] + grid @ next(dense.roots(x[4:])).T
        return np.outer(weights, weights).ravel() @ softmax(eta) / (2 * np.pi)

    def slope(x):
        return (mean(x, 0.501) - mean(x, 0.499)) / 0.002

    new = {"x": [0.5], "g": [0]}
    for got, function in (
        (fit.marginal_means(data=new), lambda x: mean(x, 0.5)),
        (fit.marginal_effects(data=new), slope),
    ):
        forms = jacobian(function, x, 1e-4)
        assert_close(got.estimate, function(x), 1e-5, 1e-6)
        assert_close(got.std_error**2, (forms @ covariance @ forms.T).diagonal(), 1e-3)


def test_the_first_class_is_not_special():
    first = fitted("(x || g)")
    other = fitted("(x || g)", DATA.assign(y=DATA.y.replace("a", "z")))
    assert_close(other.llf, first.llf, 1e-9)
    assert_close(other.fittedvalues[["z", "b", "c"]], first.fittedvalues, 1e-5)
    got, want = other.marginal_effects(), first.marginal_effects()
    assert_close(got.iloc[[2, 0, 1], :2], want.iloc[:, :2], 1e-3)


def test_two_classes_are_the_logistic_model():
    data = DATA[DATA.y != "c"]
    fit, logistic = fitted("(1 | g)", data), glmfit.logit("y ~ x + (1 | g)", data)
    for name in ("params", "bse", "llf"):
        assert_close(getattr(fit, name), getattr(logistic, name), 1e-5)
    assert_close(fit.intraclass_correlation(), logistic.intraclass_correlation(), 1e-4)


@pytest.mark.parametrize("shared", [0.0, 1.5])
def test_a_singular_fit_has_averages(shared):
    """The groups are alike, or differ only in how often they choose the first class."""
    counts = np.tile([8, 6, 6], (10, 1))
    counts[:, 0] += (shared * np.arange(10) ** 1.5).astype(int)
    data = pd.DataFrame({"y": list("abc") * 10, "g": np.arange(30) // 3, "n": counts.ravel()})
    fit = glmfit.glm("y ~ (1 | g)", data, "multinomial", freq_weights="n")
    assert "Singular" in str(fit.summary())
    binary = glmfit.logit("I(y == 'a') ~ (1 | g)", data, freq_weights="n", method="Laplace")
    assert_close(fit.marginal_means().iloc[0, :2], binary.marginal_means().iloc[0, :2], 1e-4)


def test_a_separated_class_leaves_the_rest():
    data = DATA.assign(rare=(DATA.y != "c") & (DATA.index % 5 == 0))
    with pytest.warns(glmfit.SeparationWarning):
        fit = fitted("rare + (1 | g)", data)
    assert fit.separated == ["c:rare"]
    assert_close(fit.predict(data), fit.fittedvalues)
    means = fit.marginal_means("rare").estimate.unstack()
    assert_close(means.sum(axis=1), 1)
    assert means.iloc[1, 2] == 0


def test_the_rest_of_a_fit(tmp_path):
    fit, new = fitted("(x || g)"), pd.DataFrame({"x": [0.3, 1, 1], "g": [2, 99, np.nan]})
    fit.save(tmp_path / "fit.json")
    loaded = glmfit.load(tmp_path / "fit.json")
    assert_close(loaded.predictions(new), fit.predictions(new))
    assert_close(loaded.variance_components(), fit.variance_components())
    assert str(loaded.summary()) == str(fit.summary())
    assert_close(fit.predict(new)[1:2], [softmax(fit.params.to_numpy().reshape(2, 2).sum(axis=1))])
    assert fit.predict(new).iloc[2].isna().all()
    assert_same_fit(fitted("(x || g)", ds.dataset(pa.Table.from_pandas(DATA))), fit)
    assert glmfit.anova(glmfit.glm("y ~ x", DATA, "multinomial"), fit).df.item() == 6
    assert fit.drop1().df.item() == 2
    assert set(fit.simulate()) == set("abc")
    assert fit.plot.random_effects("g", "c:x", ax=Figure().add_subplot()).has_data()
    assert fit.plot.effect("x", ax=Figure().add_subplot()).has_data()
    assert_close(fit.evaluate().measures["log_loss"], fit.deviance / 2 / len(DATA))
    with pytest.raises(glmfit.ModelError, match="one for each class"):
        fit.intraclass_correlation()
    with pytest.raises(glmfit.ModelError, match="offset has no meaning"):
        fitted("(1 | g)", offset="x")
