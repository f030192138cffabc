"""What follows a fit, at a thousand rows and a million. The fit itself is not timed."""

import copy
import io

import numpy as np

from benchmarks.fits import fit_glmfit, model_statsmodels
from benchmarks.harness import Race
from benchmarks.workloads import simulate


def ours(action):
    def prepare(w):
        from glmfit.inference.goodness import Goodness

        fit = fit_glmfit(w)
        # A result remembers its deviances, so each run gets one that has not computed them yet.
        return lambda: action(type(fit)(fit._model, Goodness(fit._fitted[1]), fit._fitted), w)

    return prepare


def statsmodels(action):
    def prepare(w):
        fit = model_statsmodels(w).fit()

        def call():
            fresh = copy.copy(fit._results)
            fresh._cache = {}
            return action(type(fit)(fresh), w)

        return call

    return prepare


def scored(action):
    def prepare(w):
        y, p = w.data["y"].to_numpy(), fit_glmfit(w).fittedvalues.to_numpy()
        return lambda: action(y, p)

    return prepare


def metric(name, theirs, answer=lambda result: result, their_answer=lambda result: result):
    def our_metric(y, p):
        import glmfit

        return answer(getattr(glmfit.metrics, name)(y, p))

    def their_metric(y, p):
        from sklearn import calibration, metrics

        return their_answer(theirs(metrics, calibration, y, p))

    return {"glmfit": scored(our_metric), "scikit-learn": scored(their_metric)}


def robust(cov_type):
    """Both take the covariance as an argument of the fit, so here the fit is included."""

    def groups(w):
        return np.arange(len(w.data)) // 20

    clustered = cov_type == "cluster"
    return {
        "glmfit": lambda w: (
            lambda: fit_glmfit(w, cov_type=cov_type, groups=groups(w) if clustered else None).bse[
                "x0"
            ]
        ),
        "statsmodels": lambda w: (
            lambda: (
                model_statsmodels(w)
                .fit(cov_type=cov_type, cov_kwds={"groups": groups(w)} if clustered else None)
                .bse["x0"]
            )
        ),
    }


def both(our_action, their_action=None):
    return {"glmfit": ours(our_action)} | (
        {"statsmodels": statsmodels(their_action)} if their_action else {}
    )


def ignoring(result):
    return None


def plotted(name, *arguments):
    def action(fit, w):
        from matplotlib.figure import Figure

        figure = Figure()
        getattr(fit.plot, name)(*arguments, ax=figure.subplots())
        figure.savefig(io.BytesIO(), format="png")

    return both(action)


def tabled(fit, w):
    import glmfit

    glmfit.table(fit).as_latex()


FEATURES = {
    "summary()": both(
        lambda f, w: ignoring(str(f.summary())), lambda f, w: ignoring(str(f.summary()))
    ),
    "predict, one row": both(*[lambda f, w: f.predict(w.data.head(1)).iloc[0]] * 2),
    "predict": both(*[lambda f, w: f.predict(w.data).iloc[0]] * 2),
    "predictions": both(
        lambda f, w: f.predictions(w.data).iloc[0, 1],
        lambda f, w: f.get_prediction(w.data).summary_frame().iloc[0, 1],
    ),
    "fit with HC3": robust("HC3"),
    "fit with clusters": robust("cluster"),
    "fit with Firth": {"glmfit": lambda w: lambda: fit_glmfit(w, penalty="firth").bse["x0"]},
    "profile intervals": both(lambda f, w: f.conf_int(method="profile").iloc[0, 0]),
    "anova()": both(lambda f, w: f.anova().iloc[0, 1]),
    "drop1()": both(lambda f, w: f.drop1().iloc[0, 1]),
    "wald_test()": both(
        lambda f, w: f.wald_test("x0 = x1").iloc[0, 0],
        lambda f, w: f.wald_test("x0 = x1", scalar=True).statistic,
    ),
    "marginal_effects()": both(
        lambda f, w: f.marginal_effects().loc["x0", "std_error"],
        lambda f, w: f.get_margeff().summary_frame().loc["x0"].iloc[1],
    ),
    "augment()": both(
        lambda f, w: f.augment()["cooks_distance"].max(),
        lambda f, w: f.get_influence().cooks_distance[0].max(),
    ),
    "resid_deviance": both(*[lambda f, w: f.resid_deviance.iloc[0]] * 2),
    "resid_quantile()": both(lambda f, w: f.resid_quantile().iloc[0]),
    "vif()": both(lambda f, w: f.vif().iloc[0, 0]),
    "evaluate()": both(lambda f, w: ignoring(str(f.evaluate()))),
    "table()": both(tabled),
    "plot.effect()": plotted("effect", "x0"),
    **{
        f"plot.{name}()": plotted(name)
        for name in ("odds_ratios", "roc", "calibration", "residuals", "convergence")
    },
    "auc": metric("auc", lambda m, c, y, p: m.roc_auc_score(y, p)),
    "roc_curve": metric("roc_curve", lambda m, c, y, p: m.roc_curve(y, p), ignoring, ignoring),
    "precision_recall_curve": metric(
        "precision_recall_curve",
        lambda m, c, y, p: m.precision_recall_curve(y, p),
        ignoring,
        ignoring,
    ),
    "confusion": metric(
        "confusion",
        lambda m, c, y, p: m.confusion_matrix(y, p > 0.5),
        lambda t: t.iloc[0, 0],
        lambda t: t[0, 0],
    ),
    "log_loss": metric("log_loss", lambda m, c, y, p: m.log_loss(y, p)),
    "brier": metric("brier", lambda m, c, y, p: m.brier_score_loss(y, p)),
    "calibration": metric(
        "calibration",
        lambda m, c, y, p: c.calibration_curve(y, p, n_bins=10, strategy="quantile"),
        lambda t: t.iloc[0, 1],
        lambda t: t[0][0],
    ),
}

RACES = {
    f"{name}, {size}": Race(
        f"{rows:,} rows", lambda seed, rows=rows: simulate(seed, rows, 8, [5, 12]), contenders
    )
    for name, contenders in FEATURES.items()
    for size, rows in (("small", 1000), ("large", 1_000_000))
    if (name, size) != ("predict, one row", "large")
}
