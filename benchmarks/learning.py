"""Lasso paths, several classes, and the scikit-learn estimators."""

import numpy as np
import pandas as pd

from benchmarks import lasso
from benchmarks.harness import Race
from benchmarks.workloads import simulate


def our_classes(w):
    import glmfit

    def call():
        fit = glmfit.glm(w.formula, w.data, w.family)
        return (fit.params["x0" if w.family == "ordinal" else "4:x0"], fit.bse)[0]

    return call


def logistic_regression(solver, answer, **options):
    def prepare(w):
        from sklearn.linear_model import LogisticRegression

        def call():
            x = pd.get_dummies(w.data.drop(columns="y"), drop_first=True, dtype=float).to_numpy()
            return answer(
                LogisticRegression(alpha=0, solver=solver, max_iter=1000, **options)
                .fit(x, w.data.y)
                .coef_
            )

        return call

    return prepare


def mnlogit(w):
    import statsmodels.formula.api as smf

    return lambda: smf.mnlogit(w.formula, w.data).fit(disp=False).params.loc["x0"].iloc[-1]


def ordered_model(w):
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    return lambda: (
        OrderedModel.from_formula(w.formula, w.data, distr="logit")
        .fit(method="bfgs", disp=False)
        .params["x0"]
    )


def estimator(make, method):
    def prepare(w):
        x, y = np.ascontiguousarray(w.data[w.numbers]), w.data.y.to_numpy()

        def call():
            model = make()
            if method == "fit":
                return model.fit(x, y).coef_[0, 0]
            for first in range(0, len(x), 1000):
                model.partial_fit(x[first : first + 1000], y[first : first + 1000], [0, 1])
            return None

        return call

    return prepare


def our_classifier():
    from glmfit.sklearn import GLMClassifier

    return GLMClassifier()


def their_classifier(name, **options):
    def make():
        from sklearn import linear_model

        return getattr(linear_model, name)(**options)

    return make


def last_against_first(coefficients):
    return coefficients[-1, 0] - coefficients[0, 0]


RACES = {
    **lasso.RACES,
    "multinomial": Race(
        "200k rows, 5 classes, 10 numbers, 17 levels",
        lambda seed: simulate(seed, 200_000, 10, [5, 12], "multinomial"),
        {
            "glmfit": our_classes,
            "scikit-learn": logistic_regression("newton-cholesky", last_against_first, tol=1e-6),
            "scikit-learn L-BFGS": logistic_regression("lbfgs", last_against_first),
            "statsmodels": mnlogit,
        },
    ),
    "ordinal": Race(
        "200k rows, 5 classes, 10 numbers",
        lambda seed: simulate(seed, 200_000, 10, (), "ordinal"),
        {"glmfit": our_classes, "statsmodels": ordered_model},
    ),
    **{
        f"GLMClassifier.fit, {size}": Race(
            f"An array of {rows:,} by 20",
            lambda seed, rows=rows: simulate(seed, rows, 20),
            {"glmfit": estimator(our_classifier, "fit")}
            | {
                f"scikit-learn {solver}": estimator(
                    their_classifier("LogisticRegression", alpha=0, solver=solver), "fit"
                )
                for solver in ("lbfgs", "newton-cholesky")
            },
        )
        for size, rows in (("small", 1000), ("large", 1_000_000))
    },
    "partial_fit": Race(
        "200 batches of 1,000 by 20; the peer takes one gradient pass",
        lambda seed: simulate(seed, 200_000, 20),
        {
            "glmfit": estimator(our_classifier, "partial_fit"),
            "SGDClassifier": estimator(
                their_classifier("SGDClassifier", loss="log_loss"), "partial_fit"
            ),
        },
    ),
}
