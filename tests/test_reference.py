"""R's numbers, on every recorded case."""

import json

import numpy as np
import pytest

import glmfit
from tests.support import REFERENCE, assert_close, dataset

CASES = json.loads((REFERENCE / "cases.json").read_text())
ROWS = {
    "fitted_head": lambda fit, new: fit.fittedvalues,
    "predict_head": lambda fit, new: fit.predict(new),
    "predict_se_head": lambda fit, new: fit.predictions(new)["std_error"],
    "hat_head": lambda fit, new: fit.augment()["hat"],
    "cooks_head": lambda fit, new: fit.augment()["cooks_distance"],
    "resid_deviance_head": lambda fit, new: fit.resid_deviance,
    "resid_pearson_head": lambda fit, new: fit.resid_pearson,
}
TABLES = {
    "anova_sequential": "anova",
    "anova_drop": "drop1",
    "vif": "vif",
    "ame": "marginal_effects",
}
OTHERS = {
    "terms": lambda fit: len(fit.params),
    "profile_ci": lambda fit: fit.conf_int(method="profile"),
    "auc": lambda fit: fit.evaluate().auc,
    "auc_ci": lambda fit: fit.evaluate().measures[["auc_low", "auc_high"]],
}


def fit_case(case, data):
    options = dict(case["args"])
    if "power" in options:
        options["family"] = glmfit.Tweedie(options.pop("power"))
    if options.pop("firth", False):
        options["penalty"] = "firth"
    if "alpha" in options:
        options["penalty"] = glmfit.ElasticNet(options.pop("alpha"), options.pop("l1_ratio"))
    return glmfit.glm(case["formula"], data, **options)


def check(name, got, want):
    got, want = np.asarray(got, float), np.asarray(want, float)
    got = np.where(np.isinf(got), np.nan, got)  # R's record has null for an infinite estimate
    if "pvalue" in name:  # a p-value magnifies the error in its statistic
        got, want = (np.log(np.maximum(p, 1e-300)) for p in (got, want))
        assert_close(got, want, 1e-6, 1e-6)
    else:
        assert_close(got, want)


@pytest.mark.filterwarnings("ignore::glmfit.AliasingWarning", "ignore::glmfit.SeparationWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_matches_r(case):
    data, expected = dataset(case["data"].removesuffix(".csv")), dict(case["expect"])
    fit = fit_case(case, data)
    separated = expected.pop("separated_terms", [])
    assert [name in fit.separated for name in fit.params.index] == [
        term in separated for term in expected["terms"]
    ]
    expected["terms"] = len(expected["terms"])
    for key, want in expected.items():
        if key in ROWS:
            check(key, np.asarray(ROWS[key](fit, data.dropna().head(5)))[:5], want)
        elif key in TABLES:
            table = getattr(fit, TABLES[key])().rename(
                columns={"p_value": "pvalue", "std_error": "se"}
            )
            for column in want[0].keys() - {"term"}:
                check(column, table[column], [row[column] for row in want])
        else:
            check(key, OTHERS[key](fit) if key in OTHERS else getattr(fit, key), want)
    assert fit.summary().as_text()
