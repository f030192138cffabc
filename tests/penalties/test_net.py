import formulaic
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

import glmfit
from glmfit import DataError, ElasticNet, ElasticNetCV, ModelError
from glmfit.response_models import LinkedFamily
from tests.support import assert_close, simulated

MODELS = [
    ("y", "binomial", None),
    ("y", "binomial", "probit"),
    ("count", "poisson", None),
    ("value", "gaussian", None),
    ("cost", "gamma", "log"),
    ("cost", "gamma", None),
    ("over", "negative_binomial", None),
    ("count", glmfit.Tweedie(1.5), None),
]


def assert_optimal(x, weights, score, b, alpha, ratio, factors=1.0, atol=1e-8):
    """The subgradient conditions, for standardized slopes. x starts with its intercept."""
    weights = weights / weights.sum()
    spread = np.sqrt(weights @ (x - weights @ x) ** 2)[1:]
    gradient = (weights * score) @ x
    pull = gradient[1:] / spread - alpha * (1 - ratio) * factors * b[1:] * spread
    bound = np.broadcast_to(alpha * ratio * factors, pull.shape)
    active = b[1:] != 0
    assert_close([gradient[0], *pull[active]], [0, *(bound * np.sign(b[1:]))[active]], 0, atol)
    assert (abs(pull[~active]) <= bound[~active] + atol).all()


def row_scores(fit, y):
    eta = fit.predict(kind="link").to_numpy()
    with np.errstate(all="ignore"):  # as within a fit, where the tails may overflow
        return LinkedFamily(fit.family, fit.link).terms(np.asarray(y, float), eta, None, None).score


@pytest.mark.filterwarnings("ignore::glmfit.BoundaryWarning")  # theta may be infinite
@pytest.mark.parametrize("seed", range(48))
def test_optimality_conditions(seed):
    random = np.random.default_rng(seed)
    response, family, link = MODELS[seed % len(MODELS)]
    data = simulated(random.choice([150, 3000, 20_000]), seed, levels=random.choice([4, 70]))
    terms = random.choice(["x + z + k + g", "x * h + z + g", "poly(z, 3) + C(h, contr.sum) + x:k"])
    alpha, ratio = 10 ** random.uniform(-3, -0.7), random.choice([0, 0.3, 1])
    fit = glmfit.glm(
        f"{response} ~ {terms}",
        data,
        family,
        link=link,
        weights="w",
        penalty=ElasticNet(alpha, ratio),
    )
    x = formulaic.model_matrix(str(terms), data)[fit.params.index].to_numpy()
    assert_optimal(
        x, data.w.to_numpy(), row_scores(fit, data[response]), fit.params.to_numpy(), alpha, ratio
    )


@pytest.mark.parametrize(("columns", "ratio"), [(600, 1), (600, 0.5), (600, 0), (2500, 0)])
def test_more_columns_than_rows(columns, ratio):
    random = np.random.default_rng(0)
    x = random.normal(size=(80, columns)) + random.normal(size=(80, 1))
    y = x[:, :3].sum(axis=1) + random.logistic(size=80) > 0
    fit = glmfit.logit(
        "y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y), penalty=ElasticNet(0.01, ratio)
    )
    assert_optimal(
        np.column_stack([np.ones(80), x]),
        np.ones(80),
        row_scores(fit, y),
        fit.params.to_numpy(),
        0.01,
        ratio,
    )
    assert ratio < 1 or (fit.params != 0).sum() <= 80


def test_factors_are_rescaled_as_in_glmnet(data):
    fit = glmfit.logit(
        "y ~ x + z + h", data, penalty=ElasticNet(0.02, 0.8, factors={"z": 0, "h": 2})
    )
    x = formulaic.model_matrix("x + z + h", data).to_numpy()
    assert_optimal(
        x,
        np.ones(len(x)),
        row_scores(fit, data.y),
        fit.params.to_numpy(),
        0.02,
        0.8,
        np.array([1, 0, 2, 2]) * 4 / 5,
    )


def test_constant_and_copied_columns(data):
    plain = glmfit.logit("y ~ x + z", data, penalty=ElasticNet(0.01))
    fit = glmfit.logit(
        "y ~ x + z + one + copy", data.assign(one=0.1, copy=data.x), penalty=ElasticNet(0.01)
    )
    assert fit.params["one"] == 0
    assert_close(fit.fittedvalues, plain.fittedvalues)


def test_multinomial_penalty_favours_no_class(data):
    penalty = ElasticNet(0.02, 0.5)
    fit = glmfit.glm("grade ~ x + z + h", data, "multinomial", penalty=penalty)
    flipped = glmfit.glm("I(3 - grade) ~ x + z + h", data, "multinomial", penalty=penalty)
    assert_close(fit.fittedvalues, flipped.fittedvalues.iloc[:, ::-1])
    two = glmfit.glm("y ~ x + z + h", data, "multinomial", penalty=penalty)
    assert_close(two.params, glmfit.logit("y ~ x + z + h", data, penalty=penalty).params)


def test_multinomial_lasso_matches_scikit_learn(data):
    from sklearn.linear_model import LogisticRegression

    x = data[["x", "z", "k"]]
    x = (x - x.mean()) / x.std(ddof=0)
    fit = glmfit.glm("grade ~ x + z + k", data, "multinomial", penalty=ElasticNet(0.02, 0.7))
    other = LogisticRegression(
        alpha=0.02 * len(x),
        l1_ratio=0.7,
        solver="saga",
        tol=1e-11,
        max_iter=10**5,
        random_state=0,
    )
    assert_close(fit.fittedvalues, other.fit(x, data.grade).predict_proba(x))


@pytest.mark.parametrize("family", ["binomial", "multinomial", "ordinal"])
@pytest.mark.parametrize(("rows", "levels"), [(400, 4), (30_000, 4), (3000, 200)])
def test_a_path_holds_the_single_fits(family, rows, levels):
    data = simulated(rows, levels=levels)
    formula = f"{'y' if family == 'binomial' else 'I(grade %/% 2 + y)'} ~ x + z + k + g"
    path = glmfit.path(formula, data, family)
    assert len(path.params) == 100
    assert path.df.iloc[0] == 0 < path.df.iloc[1]
    assert (path.deviance.diff().dropna() < 1e-6).all()
    for alpha in path.alphas[[10, 40]]:
        single = glmfit.glm(formula, data, family, penalty=ElasticNet(alpha))
        assert_close(path.params.loc[alpha], single.params, atol=1e-9 if rows == 400 else 1e-3)
    assert path.plot().has_data()


def test_a_path_keeps_the_order_of_its_alphas(data):
    path = glmfit.path("y ~ x + z", data, "binomial", [0.01, 0.5, 0])
    assert path.alphas.tolist() == [0.01, 0.5, 0]
    assert_close(path.params.iloc[2], glmfit.logit("y ~ x + z", data).params)


def test_cross_validation_with_a_fold_for_each_row():
    data, alphas = simulated(25), [0.5, 0.1, 0.01]
    fit = glmfit.glm("value ~ x + z + k", data, penalty=ElasticNetCV(folds=25, alphas=alphas))

    def error(alpha, row):
        rest = glmfit.glm("value ~ x + z + k", data.drop(row), penalty=ElasticNet(alpha))
        return (data.value[row] - rest.predict(data)[row]) ** 2

    errors = np.array([[error(alpha, row) for row in data.index] for alpha in alphas])
    assert_close(
        fit.cross_validation.table,
        np.column_stack([errors.mean(axis=1), errors.std(axis=1, ddof=1) / 5]),
    )
    assert fit.alpha == alphas[errors.mean(axis=1).argmin()]


@pytest.mark.parametrize(
    ("response", "family"),
    [("y", "binomial"), ("grade", "multinomial"), ("over", "negative_binomial")],
)
def test_cross_validation_choices(data, response, family):
    least, sparse, again = (
        glmfit.glm(f"{response} ~ x + z + k + g", data, family, penalty=ElasticNetCV(choice=c))
        for c in ("min", "1se", "min")
    )
    assert least.params.equals(again.params)
    assert sparse.alpha == least.cross_validation.alpha_1se > least.alpha
    assert least.cross_validation.plot().has_data()


def test_rare_events_are_shared_among_the_folds(data):
    fit = glmfit.logit("rare ~ x", data.assign(rare=data.index < 2), penalty=ElasticNetCV())
    assert np.isfinite(fit.cross_validation.table).all(axis=None)
    with pytest.raises(DataError, match="single row"):
        glmfit.logit("rare ~ x", data.assign(rare=data.index < 1), penalty=ElasticNetCV())


def test_a_penalized_fit_offers_no_inference(data):
    fit = glmfit.logit("y ~ x + z", data, penalty=ElasticNet(0.01))
    assert "std err" not in str(fit.summary())
    assert fit.bse.isna().all()
    assert list(fit.odds_ratios()) == list(fit.marginal_effects()) == ["estimate"]
    assert fit.history["llf"].iloc[-1] == pytest.approx(fit.llf)
    for refused in (fit.conf_int, fit.cov_params, fit.anova, fit.predictions):
        with pytest.raises(ModelError):
            refused()


def test_bad_settings(data):
    for make in (
        lambda: ElasticNet(-1),
        lambda: ElasticNet(1, 2),
        lambda: ElasticNetCV(folds=1),
        lambda: glmfit.path("y ~ x", data, alphas=[-1]),
        lambda: glmfit.logit("y ~ x", data, penalty="l1"),
        lambda: glmfit.logit("y ~ x", data, penalty=ElasticNet(1, factors={"q": 1})),
        lambda: glmfit.logit("y ~ x", data, penalty=ElasticNet(1), cov_type="HC0"),
    ):
        with pytest.raises(ModelError):
            make()


def test_cross_validation_splits_the_repeats_of_a_row():
    table = {"g": list("aabbcc"), "y": [0, 1] * 3, "n": [900, 100, 500, 500, 100, 900]}
    fit = glmfit.logit("y ~ g", table, freq_weights="n", penalty=ElasticNetCV(folds=10))
    assert_close(fit.params, np.log(9) * np.array([-1, 1, 2]), 0.05)


def test_a_response_that_weights_make_constant_is_refused(data):
    with pytest.raises(DataError, match="nothing to model"):
        glmfit.logit("y ~ x", data, weights="y", penalty=ElasticNet(0.1))


@pytest.mark.parametrize(
    ("family", "link", "columns"),
    [("gamma", "log", 300), ("binomial", "cloglog", 170), ("poisson", "log", 170)],
)
@pytest.mark.parametrize("shape", ["skewed", "collinear"])
def test_awkward_columns_converge(family, link, columns, shape):
    random, rows = np.random.default_rng(0), 40 if family == "gamma" else 400
    x = random.normal(size=(rows, columns))
    waves = np.cos(np.outer(np.arange(8), np.linspace(0, 3, columns)))
    x = np.exp(1.5 * x) if shape == "skewed" else x[:, :8] @ waves + 1e-3 * x[:, ::-1]
    mean = np.exp((x[:, 5] / x[:, 5].std()).clip(-2, 2))
    y = {"gamma": random.gamma(3, mean), "poisson": random.poisson(mean)}.get(
        family, random.poisson(mean) > 0
    )
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    alpha = glmfit.path("y ~ .", data, family, link=link).alphas[-1]
    fit = glmfit.glm("y ~ .", data, family, link=link, penalty=ElasticNet(alpha))
    x = np.column_stack([np.ones(rows), x])
    assert_optimal(x, np.ones(rows), row_scores(fit, y), fit.params.to_numpy(), alpha, 1)


@pytest.mark.parametrize("columns", [4, 160])
@pytest.mark.parametrize(("family", "link"), [("binomial", "log"), ("poisson", "identity")])
def test_an_optimum_on_the_boundary(family, link, columns):
    random, rows, alpha = np.random.default_rng(0), 150, 0.03
    x = random.normal(size=(rows, columns))
    counts = random.poisson(np.exp(1.5 * x[:, 0]))
    y = counts > 0 if family == "binomial" else counts
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    with pytest.warns(glmfit.BoundaryWarning):
        fit = glmfit.glm("y ~ .", data, family, link=link, penalty=ElasticNet(alpha))
    x, b, score = np.column_stack([np.ones(rows), x]), fit.params.to_numpy(), row_scores(fit, y)

    # Rows on the edge push back, each with a multiplier that cannot be negative.
    inward = -1 if family == "binomial" else 1
    distance, active = inward * (x @ b), b != 0
    assert distance.min() > 0
    touching = distance < 1e-6
    shortfall = rows * alpha * x.std(axis=0) * np.sign(b) - score @ x
    score[touching] += inward * nnls(inward * x[touching][:, active].T, shortfall[active])[0]
    assert_optimal(x, np.ones(rows), score, b, alpha, 1, atol=1e-6)

    path = glmfit.path("y ~ .", data, family, np.geomspace(0.2, alpha, 6), link=link)
    assert np.isfinite(path.deviance).all()
    assert_close(path.params.iloc[-1], b, atol=1e-6)


@pytest.mark.parametrize(
    ("response", "family", "want"),
    [
        (
            "low",
            "binomial",
            [1.353920915, -0.0330421807, -0.0129584855, 0.3999461932, 0.6437381804, 0.3697350791],
        ),
        (
            "ftv",
            "poisson",
            [-1.8581545684, 0.04315266057, 0.00461760469, 0.0, -0.27844903952, -0.01764942025],
        ),
    ],
)
def test_unstandardized_matches_glmnet(response, family, want):
    """glmnet(alpha=0.6, lambda=0.02, standardize=FALSE, penalty.factor=c(2, 1, 1, 1, 1))."""
    births, formula = glmfit.datasets.load("birthwt"), f"{response} ~ age + lwt + smoke + ht + ui"
    options = {"factors": {"age": 2}, "standardize": False}
    fit = glmfit.glm(formula, births, family, penalty=ElasticNet(0.02, 0.6, **options))
    assert_close(fit.params, want)
    assert_close(glmfit.path(formula, births, family, [0.02], 0.6, **options).params.iloc[0], want)


@pytest.mark.parametrize(
    ("response", "family"), [("y", "binomial"), ("cost", "gamma"), ("grade", "multinomial")]
)
def test_a_constant_column_stands_in_for_a_missing_intercept(data, response, family):
    data, penalty = data.assign(zero=0.0, two=2.0, three=3.0), ElasticNet(0.02, 0.7)
    own = glmfit.glm(f"{response} ~ 0 + zero + x + two + three + z", data, family, penalty=penalty)
    usual = glmfit.glm(f"{response} ~ x + z", data, family, penalty=penalty)
    assert_close(own.fittedvalues, usual.fittedvalues)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_free_constant_column_is_left_alone(data, standardize):
    penalty = ElasticNet(100, factors={"one": 0}, standardize=standardize)
    fit = glmfit.glm("count ~ 0 + x + one", data.assign(one=1.0), "poisson", penalty=penalty)
    assert_close(fit.params, [0, np.log(data["count"].mean())])
