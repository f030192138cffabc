import numpy as np
import pandas as pd
import pytest

import glmfit
from glmfit.report import summary
from glmfit.report.sections import Section


def test_a_slope_within_a_later_factor_is_not_identified(births, tmp_path):
    data = births.assign(z=births.race.map({"black": 1, "white": 3, "other": 7}).astype(float))
    data["twice"] = 2 * data.age
    with pytest.warns(glmfit.AliasingWarning) as warned:
        fit = glmfit.logit("low ~ z + race + lwt + age + twice", data)
    message = str(warned[0].message)
    assert "'race: white' is determined by 'Intercept', 'z', 'race'" in message
    assert "'twice' is determined by 'age'" in message
    assert np.isfinite(fit.pvalues["z"])  # as in R
    fit.save(tmp_path / "fit.json")
    for each in (fit, glmfit.load(tmp_path / "fit.json")):
        rows = {row[0]: row[2:] for row in each.summary().rows}
        assert rows["z"] == rows["age"] == ["not identified", "", "", "", ""]
        assert all(rows["lwt"])


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial", "ordinal"])
@pytest.mark.parametrize("terms", ["lwt + race", "0 + smoke + race", "race * lwt"])
def test_an_extreme_reference_level_is_named(births, family, terms):
    terms = terms.removeprefix("0 + ") if family == "ordinal" else terms
    y = (births.low if family == "binomial" else births.ftv.clip(0, 2)) * (births.race != "black")
    with pytest.warns(glmfit.SeparationWarning, match=r"level 'race: black'.*ref='other'"):
        glmfit.glm(f"y ~ {terms}", births.assign(y=y), family)


def test_a_reference_is_blamed_only_if_it_is_extreme(births):
    with pytest.warns(glmfit.SeparationWarning, match=r"level 'race: black'.*ref='white'"):
        glmfit.logit("y ~ race", births.assign(y=births.low | (births.race != "white")))
    for y in (births.low * (births.race == "black"), births.lwt > 120):
        with pytest.warns(glmfit.SeparationWarning) as warned:
            glmfit.logit("y ~ race + lwt", births.assign(y=y))
        assert "reference" not in str(warned[0].message)


def test_a_declared_coin_is_a_logistic_regression(births):
    coin = glmfit.ExponentialFamily(
        "coin", lambda y: 0 * y, lambda y: y, lambda eta: np.log(1 + np.exp(eta))
    )
    assert glmfit.glm("low ~ lwt", births, coin).summary().title.startswith("Logistic regression")


@pytest.mark.parametrize("view", ["as_text", "as_html", "as_markdown", "as_latex"])
def test_a_section_follows_the_coefficients(births, monkeypatch, view):
    frame = pd.DataFrame({"edf": [2.345], "p_value": [1e-9]}, ["wiggle"])
    section = Section("Extras", frame, [("Knots", "ten")])
    monkeypatch.setattr(summary, "SECTIONS", [lambda model, alpha: [section]])
    text = getattr(glmfit.logit("low ~ smoke", births).summary(), view)()
    places = list(map(text.index, ["smoke: yes", "Extras", "wiggle", "2.35", "Knots", "Deviance"]))
    assert places == sorted(places)


def test_gross_overdispersion_is_named_only_under_errors_that_deny_it():
    def notes(family, days=1, **options):
        data = glmfit.datasets.load("quine").assign(days=lambda d: d.days // days)
        return " ".join(glmfit.glm("days ~ eth", data, family, **options).summary().notes)

    assert "13 times its df" in notes("poisson")  # R has 1,892 on 144
    assert not notes("poisson", cov_type="HC1") + notes("poisson", 10)
    assert not notes("quasipoisson") + notes("negative_binomial") + notes(glmfit.Hurdle("poisson"))
