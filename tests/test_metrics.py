import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as theirs

import glmfit
from glmfit import DataError, metrics
from tests.support import assert_close


def test_auc_counts_pairs():
    scores = range(10, 0, -1)
    assert metrics.auc([1, 1, 1, 1, 0, 1, 0, 0, 0, 0], scores) == pytest.approx(0.96)
    assert metrics.auc([0, 1, 1, 1, 1, 0, 0, 0, 0, 1], scores) == pytest.approx(0.64)
    assert metrics.auc([0, 1, 0, 1], [3, 3, 3, 3]) == 0.5


@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize("weighted", [False, True])
def test_agrees_with_scikit_learn(data, decimals, weighted):
    y, p, w = (
        data.y,
        glmfit.logit("y ~ x", data).fittedvalues.round(decimals).clip(0.01, 0.99),
        data.w if weighted else None,
    )
    assert_close(metrics.auc(y, p, w), theirs.roc_auc_score(y, p, sample_weight=w))
    assert_close(metrics.log_loss(y, p, w), theirs.log_loss(y, p, sample_weight=w))
    assert_close(metrics.brier(y, p, w), theirs.brier_score_loss(y, p, sample_weight=w))
    assert_close(
        metrics.confusion(y, p, w, 0.3), theirs.confusion_matrix(y, p > 0.3, sample_weight=w)
    )
    assert_close(
        metrics.roc_curve(y, p, w).iloc[:, 1:].T,
        theirs.roc_curve(y, p, sample_weight=w, drop_intermediate=False)[:2],
    )
    precision, recall, _ = theirs.precision_recall_curve(y, p, sample_weight=w)
    assert_close(
        metrics.precision_recall_curve(y, p, w).iloc[::-1, 1:].T, [precision[:-1], recall[:-1]]
    )


@pytest.mark.parametrize("metric", [metrics.auc_interval, metrics.calibration])
def test_weights_are_repeats(data, metric):
    data["p"] = data.z / 5
    repeated = data.loc[data.index.repeat(data.w)]
    assert_close(metric(data.y, data.p, data.w), metric(repeated.y, repeated.p))


@pytest.mark.parametrize(
    ("y", "score"),
    [
        ([1, 1], [1, 2]),
        ([1, 2], [1, 2]),
        (["a", "b"], [1, 2]),
        ([0, 1], [1, np.nan]),
        ([0, 1], [1]),
        ([], []),
        (pd.Series([0, 1]), pd.Series([1, 2], [1, 0])),
    ],
)
def test_bad_input(y, score):
    with pytest.raises(DataError):
        metrics.auc(y, score)


def test_evaluate_on_new_rows(data):
    data["label"] = np.where(data.y, "yes", "no")
    train, test = data[:300], data[300:].assign(x=lambda frame: frame.x.mask(frame.k == 1))
    fit = glmfit.logit("label ~ x + h", train, weights="w")
    report, complete = fit.evaluate(test, threshold=0.4), test.dropna()
    assert_close(report.auc, metrics.auc(complete.y, fit.predict(complete), complete.w))
    assert_close(
        report.confusion, metrics.confusion(complete.y, fit.predict(complete), complete.w, 0.4)
    )
    assert_close(
        fit.evaluate(test.drop(columns="w")).brier, metrics.brier(complete.y, fit.predict(complete))
    )
    assert_close(fit.evaluate(test.drop(columns="w"), weights=test.w).brier, report.brier)
    assert "dropped" in str(report)
    assert "actual yes" in str(report)
    with pytest.raises(DataError, match="not among"):
        fit.evaluate(test.assign(label="maybe"))


def test_evaluate_suits_the_family(data):
    fit = glmfit.glm("count ~ x", data, "poisson", exposure="z")
    assert_close(fit.evaluate(data).mean_deviance, fit.deviance / len(data))
    assert "RMSE" in str(fit.evaluate())
    assert "AUC" not in str(fit.evaluate())
