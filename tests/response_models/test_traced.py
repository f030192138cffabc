"""Models with a formula for each parameter: R's numbers, declared families, and limits."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import optimize, special, stats
from scipy.special import expit

import glmfit
from glmfit import Hurdle, ZeroInflated, glm
from tests.contract.kinds import GEOMETRIC
from tests.contract.oracle import hessian, jacobian, tweedie
from tests.support import assert_close, assert_same_fit, dataset, seeds, simulated

TRIPS, QUINE, SWISS = map(dataset, ("recreation", "quine", "swiss"))
ROWS = simulated(400).assign(
    sparse=lambda d: d["over"] * (d["k"] > 8), share=lambda d: d["cost"] / (1 + d["cost"])
)
NORMAL = glmfit.ExponentialFamily(
    "normal",
    lambda y: -np.log(2 * np.pi) / 2,
    lambda y: (y, y**2),
    lambda a, b: -(a**2) / (4 * b) - np.log(-2 * b) / 2,
    natural_domain=[(-np.inf, np.inf), (-np.inf, 0)],
)
BETA = glmfit.ExponentialFamily(
    "shapes",
    lambda y: -np.log(y * (1 - y)),
    lambda y: (np.log(y), np.log(1 - y)),
    special.betaln,
    natural_domain=[(0, np.inf), (0, np.inf)],
    parameters=["a", "b"],
)


class Weibull(glmfit.TracedModel):
    name, support = "weibull", (0, np.inf)
    parameters = {"scale": "log", "shape": "log"}  # noqa: RUF012

    def log_density(self, y, scale, shape):
        return np.log(shape / scale) + (shape - 1) * np.log(y / scale) - (y / scale) ** shape

    def expectation(self, scale, shape):
        return scale * special.gamma(1 + 1 / shape)


# From pscl 1.5.5 and glmmTMB 1.1.5. A hurdle's zero has the opposite signs to pscl's.
# fmt: off
FROM_R = {
    "weights and offsets": (
        "trips ~ ski + offset(log(cost)); zero ~ quality + offset(-log(income))", TRIPS,
        {"family": ZeroInflated("poisson"), "weights": "income"},
        [-2.3248606, -0.23881132, 4.5231659, -1.6808121],
        [0.020934345, 0.028370663, 0.11647572, 0.065812291], -8190.2396,
    ),
    "hurdle": (
        "trips ~ ski + income; zero ~ quality", TRIPS, {"family": Hurdle("negative_binomial")},
        [1.4739675, 0.38916003, -0.27811965, 2.9352341, -1.4999217],
        [0.58874318, 0.24401243, 0.07702394, 0.21562446, 0.099992259], -798.82372,
    ),
    "declared counts, robust": (
        "trips ~ ski + income; zero ~ quality", TRIPS,
        {"family": ZeroInflated(GEOMETRIC), "link": "log", "cov_type": "HC0"},
        [2.3066287, 0.31489422, -0.21226354, 5.0326114, -6.6868701],
        [0.24842693, 0.17801498, 0.04810556, 0.70981354, 1.033395], -781.2036,
    ),
    "tweedie": (
        "days ~ eth; dispersion ~ sex", QUINE, {"family": "tweedie"},
        [3.0534905, -0.57749011, 0.98437418, 0.25459731],
        [0.097594071, 0.1454486, 0.1760298, 0.18990912], -556.62178,
    ),
    "theta": (
        "days ~ eth; theta ~ sex", QUINE, {"family": "negative_binomial"},
        [3.0539198, -0.57201055, 0.24225263, -0.20974875],
        [0.11456251, 0.16043561, 0.1679788, 0.25311308], -552.97259,
    ),
    "variance": (
        "fertility ~ education; dispersion ~ I(catholic / 100)", SWISS, {},
        [76.19359, -0.72850689, 3.8692687, 1.2424609],
        [2.4791196, 0.14914415, 0.34176031, 0.66226985], -169.63107,
    ),
    "beta": (
        "I(agriculture / 100) ~ education", SWISS, {"family": "beta", "link": "probit"},
        [0.45452653, -0.041754326, 1.954891], [0.10144194, 0.0076026821, 0.19618178], 19.701489,
    ),
}
# fmt: on


@pytest.mark.parametrize("case", FROM_R.values(), ids=FROM_R)
def test_against_r_and_through_a_file(case, tmp_path):
    formula, data, options, params, errors, llf = case
    fit = glm(formula, data, **options)
    assert_close(fit.params, params, 1e-4)
    assert_close(fit.bse, errors, 3e-4)  # R's Hessians are by finite differences
    assert_close(fit.llf, llf, 1e-7)
    fit.save(tmp_path / "fit.json")
    loaded = glmfit.load(tmp_path / "fit.json", geometric=GEOMETRIC)
    assert_close(loaded.predictions(data), fit.predictions(data), 1e-10)
    assert str(loaded.summary()) == str(fit.summary())


def test_parameters_and_probabilities_are_predicted():
    fit, row = glm(*FROM_R["hurdle"][:2], Hurdle("negative_binomial")), TRIPS.iloc[[599]]
    chances = fit.predict(row, "probability", count=range(3))
    assert_close(chances, [[0.48385328, 0.14195052, 0.075789305]], 1e-5)
    assert_close(fit.predict(row, "zero"), chances[0])
    assert_close(fit.predict(row, "theta"), fit.theta)
    form = f"plogis(`zero:Intercept` + {row.quality.item()} * `zero:quality`)"
    assert_close(fit.predictions(row, "zero").std_error, fit.t_test(form).std_error)
    plain = glm("trips ~ ski", TRIPS, "poisson")
    chance = plain.predict(row, "probability", count=30)
    assert_close(chance, stats.poisson.pmf(30, plain.predict(row)))


def test_rootogram_shows_a_hurdle_to_fit_the_zeros():
    fit = glm("trips ~ ski; zero ~ quality", TRIPS, Hurdle())
    bars = fit.plot.rootogram(Figure().add_subplot(), most=5).patches
    assert_close([bar.get_height() ** 2 for bar in bars], np.bincount(TRIPS.trips)[:6])
    assert abs(bars[0].get_y()) < 1e-6


def test_a_users_model_gets_errors_tails_and_draws():
    fit = glm("cost ~ x; shape ~ z", ROWS, Weibull())

    def law(b):
        return stats.weibull_min(np.exp(b[2] + b[3] * ROWS.z), 0, np.exp(b[0] + b[1] * ROWS.x))

    def llf(b):
        return law(b).logpdf(ROWS.cost).sum()

    b = fit.params.to_numpy()
    assert_close(jacobian(llf, b), 0, atol=1e-4)
    assert_close(fit.cov_params(), np.linalg.inv(-hessian(llf, b)), 1e-4)
    assert_close([fit.llf, *fit.fittedvalues], [llf(b), *law(b).mean()])
    assert_close(special.ndtr(fit.resid_quantile()), law(b).cdf(ROWS.cost), 1e-5)
    assert stats.kstest(law(b).cdf(fit.simulate()), "uniform").pvalue > 0.01
    assert_same_fit(pickle.loads(pickle.dumps(fit)), fit)
    with pytest.raises(glmfit.ModelError, match=r"variance\(self, scale, shape\)"):
        _ = fit.resid_pearson


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_a_declared_normal_is_least_squares(unit, tmp_path):
    data = ROWS.assign(value=unit * (ROWS.value + 20))
    fit, plain = glm("value ~ x + h", data, NORMAL), glm("value ~ x + h", data)
    assert_close([fit.llf, *fit.fittedvalues], [plain.llf, *plain.fittedvalues])
    assert_close(fit.predict(data, "eta2"), -fit.nobs / plain.deviance / 2)
    fit.save(tmp_path / "fit.json")
    assert_close(glmfit.load(tmp_path / "fit.json", normal=NORMAL).predict(data), fit.predict())


def test_a_declared_beta_is_the_built_in_one():
    fit, plain = glm("share ~ h; b ~ h", ROWS, BETA), glm("share ~ h; precision ~ h", ROWS, "beta")
    assert_close(fit.llf, plain.llf)
    assert_close(fit.predict(ROWS, "a") + fit.predict(ROWS, "b"), plain.predict(ROWS, "precision"))
    assert_close(fit.fittedvalues["T1"].mean(), np.log(ROWS.share).mean())
    assert_close(fit.resid_quantile(), plain.resid_quantile(), 1e-4, 1e-6)


@pytest.mark.parametrize("power", [1.05, 1.5, 1.9])
@pytest.mark.parametrize("dispersion", [0.02, 1, 8])
def test_tweedie_density_and_tails(power, dispersion):
    family, law, y = glmfit.Tweedie(power), tweedie(power, 2000), np.array([0, 1.6, 2, 2.5, 9])
    mean, precision = np.full(5, 2.0), np.full(5, 1 / dispersion)
    got = family.log_density(y, family.link(mean), dispersion)
    assert_close(got, law.log_density(y, mean, precision), 1e-9, 1e-9)
    for strictly, below in zip((True, False), law.bounds(y, mean, precision), strict=True):
        assert_close(family.distribution.tail(y, mean, precision, False, strictly), below, 1e-9)
        above = family.distribution.tail(y, mean, precision, True, not strictly)
        assert_close(above, 1 - below, 0, 1e-10)


def limited(formula, data, family, named):
    with pytest.warns(glmfit.SeparationWarning, match=named):
        return glm(formula, data, family)


def test_no_extra_zeros_is_the_plain_fit():
    data = ROWS[(ROWS["count"] > 0) | (ROWS.k < 10)]
    fit = limited("count ~ x + z", data, ZeroInflated("negative_binomial"), "zero.*theta")
    plain = glm("count ~ x + z", data, "poisson")
    assert (fit.params["zero:Intercept"], fit.theta) == (-np.inf, np.inf)
    assert_close(fit.tidy()[:3], plain.tidy(), 1e-6, 1e-12)
    assert_close(fit.predictions(data), plain.predictions(data))
    assert_close([fit.llf, *fit.resid_pearson], [plain.llf, *plain.resid_pearson])
    assert_close(fit.resid_quantile(), plain.resid_quantile(), 1e-5)
    assert_close(fit.marginal_effects(), plain.marginal_effects(), 1e-5, 1e-12)


@pytest.mark.parametrize("family", [ZeroInflated, Hurdle])
def test_a_level_with_no_zeros_and_one_with_only_zeros(family):
    data = ROWS.assign(
        y=np.select([ROWS.h == "v", ROWS.h == "w"], [ROWS.over + 1, 0], ROWS["sparse"])
    )
    fit = limited("y ~ x + h; zero ~ h", data, family(), "h: v")
    assert fit.separated == ["h[T.w]", "zero:h[T.v]", "zero:h[T.w]"]
    assert_close(fit.params[fit.separated], [np.nan, -np.inf, np.inf])
    rest = limited("y ~ x + h; zero ~ h", data[data.h != "w"], family(), "h: v")
    assert_close(fit.tidy().dropna(), rest.tidy().dropna(), 1e-6, 1e-12)
    assert_close(fit.predict(data), rest.predict().reindex(data.index, fill_value=0))


def test_a_hurdle_can_tend_to_the_logarithmic_series():
    y = np.repeat([0, 1, 2, 3, 40], [30, 40, 6, 2, 1])
    fit = limited("y ~ 1", {"y": y}, Hurdle("negative_binomial"), "theta")
    best = optimize.minimize_scalar(
        lambda p: -stats.logser.logpmf(y[y > 0], p).sum(), bounds=(0, 1), options={"xatol": 1e-9}
    )
    assert (fit.params["Intercept"], fit.theta) == (-np.inf, 0)
    assert_close(fit.llf, stats.bernoulli.logpmf(y > 0, 49 / 79).sum() - best.fun)
    assert_close(fit.predict({"y": [0]}), y.mean())


@pytest.mark.parametrize(
    ("formula", "family"),
    [("value ~ one; dispersion ~ one", "gaussian"), ("share ~ one; precision ~ one", "beta")],
)
def test_an_unbounded_likelihood_is_explained(formula, family):
    with pytest.raises(glmfit.ConvergenceError, match="no maximum"):
        glm(formula, ROWS.assign(one=ROWS.index == 5), family)


def test_a_column_is_aliased_only_within_its_parameter():
    data = ROWS.assign(twice=2 * ROWS.x, year=2000 + ROWS.z)
    with pytest.warns(glmfit.AliasingWarning):
        fit = glm("sparse ~ twice + year + I(year^2); zero ~ x + twice + year", data, Hurdle())
    assert fit.aliased == ["zero:twice"]
    plain = glm("sparse ~ x + poly(z, 2); zero ~ x + z", data, Hurdle())
    assert_close(fit.predictions(data), plain.predictions(data), 1e-5)


def test_large_data_with_many_levels_is_the_fit_to_its_distinct_rows():
    few = simulated(2000, levels=64).assign(y=lambda d: d["over"] * (d["k"] > 8), times=10)
    formula, family = "y ~ x + g; zero ~ h + z; theta ~ x", ZeroInflated("negative_binomial")
    fit = glm(formula, pd.concat([few] * 10), family)
    assert_same_fit(fit, glm(formula, few, family, freq_weights="times"))


def test_a_further_offset_and_a_shared_factor_follow_an_estimand():
    formula = "sparse ~ cut(z, 2) + x; zero ~ cut(z, 2) + offset(x)"
    fit = glm(formula, ROWS, ZeroInflated())
    got = fit.marginal_means(at={"x": 0.3}).estimate
    assert_close(got, fit.predict(ROWS.assign(x=0.3)).mean())
    low, high = (fit.predict(ROWS.assign(z=z)).mean() for z in (2, 4))
    assert_close(fit.marginal_effects(variables="z").estimate, [high - low])


def test_weights_divide_the_variance():
    plain, fit = (glm(f"value ~ x{more}", ROWS, weights="z") for more in ("", "; dispersion ~ 1"))
    assert_close([fit.llf, *fit.params[:2]], [plain.llf, *plain.params])
    by_offset = glm("over ~ x; dispersion ~ offset(-log(z))", ROWS, "tweedie")
    for unit in (1, 1e6):
        fit = glm("over ~ x", ROWS, "tweedie", weights=unit * ROWS.z)
        assert_close(fit.tidy(), by_offset.tidy()[:2], 1e-5, 1e-12)
        assert_close(fit.scale, unit * np.exp(by_offset.params.iloc[2]))
        assert_close([fit.llf, fit.power], [by_offset.llf, by_offset.power])
        assert_close(fit.resid_quantile(), by_offset.resid_quantile(), 1e-5, 1e-7)
        assert_close(fit.resid_pearson, by_offset.resid_pearson, 1e-5)


def test_a_surveys_weights_repeat_rows():
    fit = glm("value ~ x; dispersion ~ z", ROWS, survey=glmfit.Survey("w"))
    assert_close(fit.params, glm(fit.formula, ROWS, freq_weights="w").params)


def test_third_derivatives_of_the_tweedie():
    model, y = glm("over ~ 1", ROWS, "tweedie").family, np.array([0, 0.5, 4])
    eta = np.outer([0.3, -0.2, 0.4], np.ones(3))
    slopes = model.information_slopes(y, eta, None)
    for slope, step in zip(slopes, 1e-4 * np.eye(3)[..., None], strict=True):
        above, below = (model.terms(y, eta + h, None, "observed")[3] for h in (step, -step))
        for pair in model.pairs:
            assert_close(slope(*pair), (above(*pair) - below(*pair)) / 2e-4, 1e-5, 1e-7)


def test_nested_fits_are_compared_by_parameter():
    small, large = glm("value ~ x", ROWS), glm("value ~ x; dispersion ~ h", ROWS)
    test = glmfit.anova(small, large).iloc[0]
    assert_close(test[["df", "statistic"]], [2, 2 * (large.llf - small.llf)])
    with pytest.raises(glmfit.ModelError, match="not nested"):
        glmfit.anova(glm("value ~ 1; dispersion ~ x", ROWS), large)


def awkward_counts(seed):
    """Few rows or many, with extra zeros in all of them, in some levels, or in none."""
    random = np.random.default_rng(seed)
    rows, theta = random.choice([60, 200, 600]), random.choice([0.4, 1, 5, 1e6])
    x, z, g = *random.normal(size=(2, rows)), random.integers(2, size=rows)
    mean = np.exp(random.uniform(-0.5, 2.5) + random.normal(0, 0.5) * x)
    zero = expit(random.choice([-30, -2, 0]) + z + random.choice([0, 1, -30]) * g)
    y = random.poisson(random.gamma(theta, mean / theta)) * (random.random(rows) > zero)
    y[y.argmin()] = 0  # pscl's start needs one
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": y})


@pytest.mark.parametrize("seed", seeds(3))
def test_no_lower_than_a_search_from_pscls_start(seed):
    d = awkward_counts(seed)
    x, z, g, y = d.to_numpy().T

    def loss(b):
        mean, zero, theta = np.exp(b[0] + b[1] * x), expit(b[2] + b[3] * z + b[4] * g), np.exp(b[5])
        own = stats.nbinom.pmf(y, theta, theta / (theta + mean))
        return -np.log(zero * (y == 0) + (1 - zero) * own).sum()

    with warnings.catch_warnings(action="ignore"):
        fit = glm("y ~ x; zero ~ z + g", d, ZeroInflated("negative_binomial"))
        parts = glm("y ~ x", d, "poisson"), glm("I(y == 0) ~ z + g", d, "binomial")
        start = np.nan_to_num([*parts[0].params, *parts[1].params, 0]).clip(-10, 10)
        found = optimize.minimize(loss, start, method="L-BFGS-B", bounds=[(-14, 14)] * 6)
    assert fit.llf > -found.fun - 1e-5


@pytest.mark.parametrize(
    ("formula", "family", "error", "match"),
    [
        ("y ~ x", "beta", glmfit.DataError, "row 0 .then row 1.*quasibinomial"),
        ("I(count + (k == 3) / 2) ~ x", Hurdle(), glmfit.DataError, "cannot have"),
        ("count ~ x; zero ~ x", "poisson", glmfit.FormulaError, "only a mean"),
        ("count ~ x; zreo ~ x", Hurdle(), glmfit.FormulaError, "others are 'zero'"),
        ("count ~ x; zero ~ x; zero ~ z", Hurdle(), glmfit.FormulaError, "two formulas"),
        ("count ~ x; z", Hurdle(), glmfit.FormulaError, "needs a parameter"),
        ("count ~ x; zero ~ (1 | g)", Hurdle(), glmfit.FormulaError, "no random"),
        ("count ~ x; dispersion ~ x", "quasipoisson", glmfit.ModelError, "no likelihood"),
    ],
)
def test_refusals(formula, family, error, match):
    with pytest.raises(error, match=match):
        glm(formula, ROWS, family)


@pytest.mark.parametrize("counts", ["gamma", "binomial", "beta", "tweedie", Hurdle()])
def test_only_counts_can_have_their_zeros_modelled(counts):
    with pytest.raises(glmfit.ModelError, match="family of counts"):
        ZeroInflated(counts)


def test_rows_with_no_determined_mean_are_not_scored():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"g": random.choice(list("abc"), 300)})
    data["y"] = random.poisson(2, 300) * (data.g != "c")
    with pytest.warns(glmfit.SeparationWarning):
        fit = glmfit.glm("y ~ g; zero ~ 1", data, glmfit.Hurdle("poisson"))
    with pytest.raises(glmfit.DataError, match=f"for {(data.g == 'c').sum()} of these rows"):
        fit.evaluate()
