"""Every public name of `Fit`: how to ask for it, and what an oracle `o` says that it should be.

To add one, add a cell. Its name is the method's, and then a word if the method has several cells.
An expected table may have fewer columns than the answer. An expected function judges the answer.
"""

import re
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, methodcaller
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special, stats

import glmfit
from tests.contract.kinds import DATA, DECLARED, MIXED, NEW, USED, arrays
from tests.contract.oracle import HUGE, EstimatedTheta, hessian, slope

ALPHA = 0.1
RTOL, ATOL = 2e-5, 2e-7  # what the oracle's finite differences support
FRESH, COMPLETE = arrays(NEW), arrays(NEW.dropna())


@dataclass
class Cell:
    ask: Callable  # of the fit, and of new rows in the same kind of source if `takes_data`
    expect: Callable
    needs_rows: bool = False  # so a loaded fit refuses it
    takes_data: bool = False


CELLS = {}


def cell(name, ask=None, **flags):
    def register(expect):
        CELLS[name] = Cell(ask or attrgetter(name), expect, **flags)
        return expect

    return register


def by_row(values, columns=None, index=USED.index):
    return pd.DataFrame(values, index, columns) if columns else pd.Series(values, index)


def tail(chi_square, df, denominator):
    """The chi-square test, or its F form."""
    if np.isinf(denominator):
        return {"statistic": chi_square, "p_value": stats.chi2.sf(chi_square, df)}
    statistic = np.divide(chi_square, df)
    return {"statistic": statistic, "p_value": stats.f.sf(statistic, df, denominator)}


# Estimates


@cell("tidy", lambda fit: fit.tidy(ALPHA))
def tidy(o):
    errors = np.where(o.finite, np.sqrt(o.covariance.diagonal()), np.nan)
    return o.wald(o.params.to_numpy(), errors, o.terms.index, ALPHA).drop(list(o.absorbed))


def tidy_column(name):
    return lambda o: tidy(o).get(name, np.nan * o.params)


cell("params")(tidy_column("estimate"))
cell("bse")(tidy_column("std_error"))
cell("tvalues")(tidy_column("statistic"))
cell("pvalues")(tidy_column("p_value"))
cell("scale")(attrgetter("scale"))
cell("theta")(attrgetter("theta"))
cell("power")(attrgetter("power"))
cell("alpha")(attrgetter("alpha"))
cell("aliased")(lambda o: list(o.terms.index[~o.kept]))
cell("separated")(lambda o: list(o.infinite))


@cell("cov_params", lambda fit: fit.cov_params())
def cov_params(o):
    matrix = np.where(np.outer(o.finite, o.finite), o.covariance, np.nan)
    reported = tidy(o).index
    return pd.DataFrame(matrix, o.terms.index, o.terms.index).loc[reported, reported]


@cell("conf_int", lambda fit: fit.conf_int(ALPHA))
def conf_int(o):
    return tidy(o)[["conf_low", "conf_high"]].set_axis([0, 1], axis=1)


@cell("conf_int profile", lambda fit: fit.conf_int(ALPHA, "profile"), needs_rows=True)
def profile(o):
    """Of an infinite estimate if there is one, else of the last slope. Later answers must agree."""
    j = np.flatnonzero(o.signs if o.infinite else o.terms != "")[-1]
    estimate, ends = o.params.iloc[j], []

    def judge(table):
        found = table.iloc[j].to_numpy()
        if not ends:
            assert found[0] <= estimate <= found[1]
            assert np.isfinite(found).sum() == 1 + np.isfinite(estimate)
            drops = [o.profile_drop(j, end) for end in found[np.isfinite(found)]]
            np.testing.assert_allclose(drops, stats.chi2.isf(ALPHA, 1), 1e-5)
            ends.extend(found)
        np.testing.assert_allclose(found, ends, 1e-5)

    return judge


@cell("odds_ratios", lambda fit: fit.odds_ratios(ALPHA))
@cell("ratios", lambda fit: fit.ratios(ALPHA))
@cell("rate_ratios", lambda fit: fit.rate_ratios(ALPHA))
def ratios(o):
    table = tidy(o)
    logs = table.columns.intersection(["estimate", "conf_low", "conf_high"])
    table[logs] = np.exp(table[logs])
    if o.has_errors:
        table["std_error"] *= table["estimate"]
    return table[~table.index.str.contains("|", regex=False)]  # a cut point is no ratio


@cell(
    "cross_validation",
    lambda fit: (cv := fit.cross_validation) and (cv.alpha_min, list(cv.table.index)),
)
def cross_validation(o):
    return None


# The whole fit


@cell("glance", lambda fit: fit.glance().iloc[0].to_dict())
def glance(o):
    llf, llnull = o.llf(o.b), o.llf(o.null)
    return {
        "nobs": o.nobs,
        "df_model": o.rank - (1 if o.absorbed else (o.terms == "").sum()),
        "df_resid": o.nobs - o.rank,
        "deviance": o.deviance(o.b),
        "null_deviance": o.deviance(o.null),
        "llf": llf,
        "llnull": llnull,
        "aic": 2 * o.parameters - 2 * llf,
        "bic": np.log(o.nobs) * o.parameters - 2 * llf,
        "scale": o.scale,
        "mcfadden_rsquared": 1 - llf / llnull,
        "deviance_explained": 1 - o.deviance(o.b) / o.deviance(o.null),
    }


for measure in "nobs df_model df_resid deviance null_deviance llf llnull aic bic".split():
    cell(measure)(lambda o, measure=measure: glance(o)[measure])


@cell("pseudo_rsquared", lambda fit: [fit.pseudo_rsquared(k) for k in ("cs", "mcf", "deviance")])
def pseudo_rsquared(o):
    measures = glance(o)
    cox_snell = 1 - np.exp(2 * (measures["llnull"] - measures["llf"]) / o.nobs)
    return [cox_snell, measures["mcfadden_rsquared"], measures["deviance_explained"]]


cell("n_iter", lambda fit: 0 < fit.n_iter < 50)(lambda o: True)


@cell("history", lambda fit: fit.history.iloc[-1].to_dict(), needs_rows=True)
def history(o):
    return {"deviance": o.deviance(o.b), **o.params[o.finite].drop(list(o.absorbed))}


@cell("summary", lambda fit: str(fit.summary(ALPHA)))
def summary(o):
    """Every estimate is printed, with its standard error or else as not identified."""
    table = tidy(o)
    finite = o.finite[: len(table)]
    untested = finite & (False if o.kept.all() else o.unidentified[: len(table)])
    errors = table.filter(["std_error"])[finite & ~untested]
    wanted = np.append(table["estimate"][finite], errors)

    def judge(text):
        assert len(re.findall(r"\d +not identified", text)) == untested.sum()
        printed = np.array(re.findall(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?", text), float)
        nearest = printed[abs(printed - wanted[:, None]).argmin(axis=1)]
        np.testing.assert_allclose(nearest, wanted, 5e-3, 5e-4)

    return judge


def saved(fit):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder) / "fit.json")
        return glmfit.load(Path(folder) / "fit.json", DECLARED)


cell("save", lambda fit: saved(fit).params)(tidy_column("estimate"))


# The rows used


@cell("fittedvalues", needs_rows=True)
@cell("predict rows", lambda fit: fit.predict(), needs_rows=True)
def fitted(o):
    return by_row(o.mean(o.b, o.data), o.classes)


@cell("resid_response", needs_rows=True)
def resid_response(o):
    return o.observed(o.data) - fitted(o)


@cell("resid_pearson", needs_rows=True)
def resid_pearson(o):
    return by_row(o.pearson)


@cell("resid_deviance", needs_rows=True)
def resid_deviance(o):
    return np.sign(resid_response(o)) * np.sqrt(o.unit_deviance(o.b, o.data))


@cell("resid_working", needs_rows=True)
def resid_working(o):
    return resid_response(o) / slope(o.inverse_link, o.link(o.b, o.data))


@cell("resid_quantile", lambda fit: fit.resid_quantile(), needs_rows=True)
def resid_quantile(o):
    """Each lies within the jump of the distribution function at its response."""
    low, high = o.bounds

    def judge(residuals):
        p = special.ndtr(pd.DataFrame(residuals).iloc[:, -1].to_numpy())
        np.testing.assert_allclose(p, np.clip(p, low, high), 1e-5)
        assert not np.isnan(p).any()

    return judge


def plain_columns(o, columns=(fitted, resid_response)):
    """Of `augment`, where there is no leverage. It has no other columns of its own."""
    parts = [
        column(o).add_suffix(f":{column.__name__}")
        if o.classes
        else column(o).rename(column.__name__)
        for column in columns
    ]
    want = pd.concat([USED[["x", "b"]], *parts], axis=1)

    def judge(table):
        assert set(table) - set(DATA) == set(want) - set(DATA)
        np.testing.assert_allclose(table[list(want)], want, RTOL, ATOL)

    return judge


@cell("augment", lambda fit: fit.augment(), needs_rows=True)
def augment(o):
    if o.classes:
        return plain_columns(o)
    columns = (fitted, resid_response, resid_pearson, resid_deviance, resid_working)
    table = USED[["x", "b", "g"]].assign(**{column.__name__: column(o) for column in columns})
    if not o.has_errors:
        return table
    hat = o.hat(o.b, o.finite)
    spread = np.sqrt(o.scale * (1 - hat))
    return table.assign(
        hat=hat,
        std_resid_deviance=table["resid_deviance"] / spread,
        std_resid_pearson=o.pearson / spread,
        cooks_distance=(o.pearson / spread) ** 2 * hat / (1 - hat) / o.rank,
    )


# New rows


@cell("predict", lambda fit, new: fit.predict(new), takes_data=True)
def predict(o):
    return by_row(o.mean(o.b, FRESH), o.classes, NEW.index)


@cell("predict link", lambda fit, new: fit.predict(new, "link"), takes_data=True)
def predict_link(o):
    eta = o.link(o.b, FRESH)
    return by_row(np.where(abs(eta) > HUGE / 2, eta * np.inf, eta), o.predictors, NEW.index)


@cell("predict class", lambda fit, new: fit.predict(new, "class"), takes_data=True)
def predict_class(o):
    p = predict(o).dropna()
    return (p.idxmax(axis=1) if o.classes else (p > 0.5) * 1).reindex(NEW.index)


@cell("predictions", lambda fit, new: fit.predictions(new, alpha=ALPHA), takes_data=True)
def predictions(o):
    """The interval is made on the link scale."""
    if o.classes:
        return pd.concat([class_predictions(o, k) for k in range(len(o.classes))], axis=1)
    mean = o.delta(lambda b: o.mean(b, FRESH), NEW.index, ALPHA)[["estimate", "std_error"]]
    ends = o.delta(lambda b: o.link(b, FRESH), NEW.index, ALPHA)[["conf_low", "conf_high"]]
    table = mean.join(o.inverse_link(ends))
    table.loc[np.isinf(predict_link(o)), "std_error":] = np.nan
    return table


def class_predictions(o, k):
    table = o.delta(lambda b: o.mean(b, FRESH)[:, k], NEW.index, ALPHA)
    return table[["estimate", "std_error"]].add_prefix(f"{o.classes[k]}:")


def measures(o, d):
    y, p, w = o.observed(d), o.mean(o.b, d), o.weights(d) * o.repeats(d)
    if o.classes:
        rows = {
            "log_loss": -np.log(p[y]),
            "brier": ((y - p) ** 2).sum(axis=1),
            "accuracy": p[y] == p.max(axis=1),
        }
    elif o.is_binary:
        wins = (1 + np.sign(p[:, None] - p)) / 2
        rows = {
            "auc": np.full(len(y), (w * y) @ wins @ (w - w * y) / (w @ y) / (w @ (1 - y))),
            "log_loss": -special.xlogy(y, p) - special.xlogy(1 - y, 1 - p),
            "brier": y * (1 - p) ** 2 + (1 - y) * p**2,
            "accuracy": np.where(p > 0.5, y, 1 - y),
        }
    else:
        rows = {
            "mean_deviance": o.unit_deviance(o.b, d) / o.weights(d),
            "mae": abs(y - p),
            "mean_observed": y,
            "mean_predicted": p,
        }
    return {name: np.average(values, weights=w) for name, values in rows.items()}


@cell("evaluate", lambda fit, new: fit.evaluate(new).measures.to_dict(), takes_data=True)
def evaluate(o):
    return measures(o, COMPLETE)


@cell("evaluate rows", lambda fit: fit.evaluate().measures.to_dict(), needs_rows=True)
def evaluate_rows(o):
    return measures(o, o.data)


# Tests


def compared(o, term, small, large, scale):
    """A row of an analysis of deviance, from two refits."""
    (b0, kept0), (b1, kept1) = small, large
    df = kept1.sum() - kept0.sum()
    change = (o.deviance(b0) - o.deviance(b1)) * (df > 0)
    if o.errors == "classical":
        test = tail(change / scale, df, o.df)
    else:
        own = (o.terms == term).to_numpy()
        covariance = o.covariance_at(b1, kept1)[np.ix_(own, own)]
        test = tail(b1[own] @ np.linalg.solve(covariance, b1[own]), df, o.df)
    return {"df": df, "deviance": change, "p_value": test["p_value"]}


@cell("anova", lambda fit: fit.anova(), needs_rows=True)
def anova(o):
    terms = [term for term in o.terms.unique() if term]
    fits = [o.refit(o.terms.isin(["", *terms[:k]])) for k in range(len(terms) + 1)]
    rows = [compared(o, term, fits[k], fits[k + 1], o.scale) for k, term in enumerate(terms)]
    return pd.DataFrame(rows, terms).assign(resid_deviance=[o.deviance(b) for b, _ in fits[1:]])


@cell("anova marginal", lambda fit: fit.anova(type=2), needs_rows=True)
def anova_marginal(o):
    terms, rows = [term for term in o.terms.unique() if term], []
    for term in terms:
        kept = ~o.terms.isin([t for t in terms if set(term.split(":")) < set(t.split(":"))])
        rows.append(compared(o, term, o.refit(kept & (o.terms != term)), o.refit(kept), o.scale))
    return pd.DataFrame(rows, terms)


@cell("drop1", lambda fit: fit.drop1(), needs_rows=True)
def drop1(o):
    terms = [term for term in o.terms.unique() if term not in ("", "x", "b")]
    scale = o.deviance(o.b) / (o.nobs - o.rank) if o.has_dispersion else 1
    rows = [compared(o, term, o.refit(o.terms != term), (o.b, o.kept), scale) for term in terms]
    return pd.DataFrame(rows, terms)


def of_g(names):
    return [name for name in names if "g[" in name][-2:]


@cell("t_test", lambda fit: fit.t_test("{} - 2 * {} = 1".format(*of_g(fit.params.index)), ALPHA))
def t_test(o):
    v, w = o.terms.index.get_indexer(of_g(o.terms.index))
    return o.delta(lambda b: b[[v]] - 2 * b[[w]] - 1, [0], ALPHA).to_dict("list")


@cell("wald_test", lambda fit: fit.wald_test("{} = 0, {} = 1".format(*of_g(fit.params.index))))
def wald_test(o):
    at = o.terms.index.get_indexer(of_g(o.terms.index))
    gap = o.b[at] - [0, 1]
    test = tail(gap @ np.linalg.solve(o.covariance[np.ix_(at, at)], gap), 2, o.df)
    return {name: [value] for name, value in (test | {"df": 2}).items()}


@cell("overdispersion_test", lambda fit: fit.overdispersion_test(), needs_rows=True)
def overdispersion_test(o):
    """Farrington's statistic."""
    d, variance, df = o.data, o.law.variance, o.nobs - o.rank
    mu, repeats = o.mean(o.b, d), o.repeats(d)
    pearson = repeats @ o.pearson**2
    skew = repeats @ ((o.observed(d) - mu) * slope(variance, mu) / variance(mu))
    bend = slope(lambda mu: slope(variance, mu, 1e-3), mu, 1e-3)
    z = (pearson - skew - df) / np.sqrt(repeats @ (2 + bend / o.weights(d)) * df / o.nobs)
    return {"dispersion": [pearson / df], "statistic": [z], "p_value": [special.ndtr(-z)]}


@cell("proportional_odds_test", lambda fit: fit.proportional_odds_test(), needs_rows=True)
def proportional_odds_test(o):
    """Its statistics are held to R's in tests/inference."""
    sizes = o.terms[o.terms != ""].value_counts(sort=False)
    return {"df": sizes * (len(o.classes) - 2)}


# Reading the model


def average(o, b, d, name, value):
    changed = d | {name: np.broadcast_to(value, len(d[name]))}
    return np.average(o.mean(b, changed), axis=0, weights=o.weights(d) * o.repeats(d))


def by_class(o, names):
    return pd.MultiIndex.from_product([names, o.classes]) if o.classes else names


@cell("marginal_means", lambda fit: fit.marginal_means("g", alpha=ALPHA), needs_rows=True)
def marginal_means(o, d=None):
    o = o.population

    def means(b):
        return np.ravel([average(o, b, d or o.data, "g", level) for level in "uvw"])

    return o.delta(means, by_class(o, list("uvw")), ALPHA)


@cell(
    "marginal_means new",
    lambda fit, new: fit.marginal_means("g", data=new, alpha=ALPHA),
    takes_data=True,
)
def marginal_means_new(o):
    return marginal_means(o, COMPLETE)


@cell("marginal_effects", lambda fit: fit.marginal_effects(ALPHA), needs_rows=True)
def marginal_effects(o):
    """A slope in x, and differences for the 0/1 number b and the factor g."""
    o, d, smoothed = o.population, o.data, ["time"] * hasattr(o, "basis")

    def effects(b):
        mean = partial(average, o, b, d)
        return np.ravel(
            [
                slope(lambda x: mean("x", d["x"] + x), 0.0, 1e-4),
                mean("b", 1) - mean("b", 0),
                mean("g", "v") - mean("g", "u"),
                mean("g", "w") - mean("g", "u"),
                *([mean("sure", 1) - mean("sure", 0)] if "sure" in o.columns else []),
                *[slope(lambda h: mean("time", d["time"] + h), 0.0, 1e-4) for _ in smoothed],
            ]
        )

    if o.classes:
        terms = [("x", "slope"), ("b", "1 - 0"), ("g", "v - u"), ("g", "w - u")]
        rows = [(*term, label) for term in terms for label in o.classes]
        return o.delta(effects, pd.MultiIndex.from_tuples(rows), ALPHA)
    names = ["x", "b", "g[T.v]", "g[T.w]", *{"sure"}.intersection(o.columns), *smoothed]
    table = o.delta(effects, names, ALPHA)
    table.loc[table.index == "sure", "std_error":] = np.nan  # one of its two means is a limit
    if "both" in o.columns:  # which is x + b, so none of the three can change alone
        table = table.drop(["x", "b"]).reindex([*table.index, "both"])
    return table


@cell("fixed_effects", lambda fit: fit.fixed_effects().estimate.to_numpy())
def fixed_effects(o):
    first, second, third, odd = o.params[o.absorbed]
    return [first, first + second, first + third, 0, odd]


cell("smooths", lambda fit: fit.smooths())(attrgetter("smooths"))
for name in MIXED:
    cell(name, methodcaller(name))(attrgetter(name))


@cell("vif", lambda fit: fit.vif())
def vif(o):
    """Fox and Monette's ratio of determinants."""

    def volume(among):
        return np.linalg.det(o.covariance[np.ix_(among, among)])

    slopes, rows = o.finite & (o.terms != "").to_numpy(), {}
    for term in filter(None, o.terms.unique()):
        own = slopes & (o.terms == term).to_numpy()
        gvif = volume(own) * volume(slopes & ~own) / volume(slopes) if own.any() else np.nan
        rows[term] = {"gvif": gvif, "df": own.sum()}
    table = pd.DataFrame(rows).T
    return table.assign(se_inflation=table["gvif"] ** (0.5 / table["df"]))


# Pricing, and R's habits


def volume(o):
    exposure = np.exp(getattr(o, "offset", lambda d: 0)(o.data))
    return o.weights(o.data) * o.repeats(o.data) * exposure * np.ones(len(USED))


def totals_by_g(o):
    d = o.data
    w = o.weights(d) * o.repeats(d)
    rows = {"actual": w * o.observed(d), "expected": w * o.mean(o.b, d), "volume": volume(o)}
    sums = pd.DataFrame(rows).groupby(d["g"]).sum()
    return sums.assign(observed=sums["actual"] / sums.pop("volume"))


cell("actual_vs_expected", lambda fit: fit.actual_vs_expected("g"), needs_rows=True)(totals_by_g)


@cell("rating_table", lambda fit: fit.rating_table().loc["g"], needs_rows=True)
def rating_table(o):
    effect = [0, *o.params[["g[T.v]", "g[T.w]"]]]
    return totals_by_g(o)[["observed"]].assign(effect=effect)


@cell("predict terms", lambda fit, new: fit.predict(new, "terms"), takes_data=True)
def predict_terms(o):
    b = o.params[["g[T.v]", "g[T.w]"]].set_axis(["v", "w"]).reindex(["u", "v", "w"], fill_value=0)
    centre = np.average(b[o.data["g"]], weights=o.repeats(o.data) * np.ones(len(USED)))
    return {"g": (NEW.g.map(b) - centre).where(NEW.x.notna()).to_numpy()}


@cell("model_matrix", lambda fit: fit.model_matrix(), needs_rows=True)
def model_matrix(o):
    return {"x:b": o.data["x"] * o.data["b"], "g[T.w]": 1.0 * (o.data["g"] == "w")}


@cell("dfbeta", lambda fit: fit.dfbeta(), needs_rows=True)
def dfbeta(o):
    x, weight = o.matrix(o.data)[:, o.finite], o.working_weights(o.b)
    inverse = np.linalg.inv(x.T * weight * o.repeats(o.data) @ x)
    pull = np.sqrt(weight) * resid_deviance(o).to_numpy() / (1 - o.hat(o.b, o.finite))
    return by_row(x @ inverse * pull[:, None], list(o.terms.index[o.finite]))


@cell("simulate", lambda fit: fit.simulate(60), needs_rows=True)
def simulate(o):
    """The draws average to the fitted means."""

    def judge(table):
        draws = table.filter(like="sim_").to_numpy()
        draws, mean = (
            (draws == o.classes[0], fitted(o).iloc[:, 0]) if o.classes else (draws, fitted(o))
        )
        errors = draws.astype(float) - mean.to_numpy()[:, None]
        assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(errors.size)

    return judge


@cell("theta_std_error", needs_rows=True)
def theta_std_error(o):
    if not isinstance(o, EstimatedTheta):
        return None
    y, mu = o.observed(o.data), o.mean(o.b, o.data)
    curvature = hessian(
        lambda t: stats.nbinom.logpmf(y, t, t / (t + mu)).sum(), np.array([o.theta]), 1e-3
    )
    return (-curvature.item()) ** -0.5


@cell("update", lambda fit: refitted(fit).params.filter(like="g["), needs_rows=True)
def update(o):
    return o.params.filter(like="g[")


def refitted(fit):
    with warnings.catch_warnings(action="ignore"):
        return fit.update(". ~ . + time - time", data=DATA)


# Plots

AXES = Figure().add_subplot()  # making one takes longer than drawing on it


def drawn(plot, *arguments):
    for artist in [*AXES.lines, *AXES.collections, *AXES.texts]:
        artist.remove()
    return plot(*arguments, ax=AXES)


def roc_area(fit):
    x, y = max((line.get_xydata() for line in drawn(fit.plot.roc).lines), key=len).T
    return np.diff(x) @ (y[1:] + y[:-1]) / 2


def residual_positions(fit):
    return np.sort(drawn(fit.plot.residuals).collections[0].get_offsets()[:, 0].data)


cell("plot roc", roc_area, needs_rows=True)(lambda o: measures(o, o.data)["auc"])
cell("plot residuals", residual_positions, needs_rows=True)(lambda o: np.sort(fitted(o)))
