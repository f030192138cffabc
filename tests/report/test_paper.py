import re

import numpy as np
import pandas as pd
import pytest

import glmfit


def cells(document):
    return {row[0]: [cell.strip() for cell in row[1:]] for row in document.rows}


def test_a_table_is_ready_to_hand_in(births):
    fit = glmfit.logit("low ~ lwt + relevel(race, ref='white') + smoke", births)
    options = {"ratios": True, "intervals": True, "decimals": 2, "stars": False}
    labels = {"race": "Race", "smoke[T.yes]": "Smoker"}
    table = glmfit.table(fit, terms=["smoke", "race"], labels=labels, **options)
    assert table.headers[1].strip() == "Odds ratio (95% CI)"
    assert list(cells(table).items())[:4] == [
        ("smoke: no", ["ref."]),
        ("Smoker", ["2.89 (1.38, 6.06)"]),
        ("Race: white", ["ref."]),
        ("Race: black", ["3.63 (1.33, 9.89)"]),
    ]
    assert "lwt" not in cells(table)
    low, high = np.exp(fit.conf_int(method="profile").loc["smoke[T.yes]"])
    profiled = glmfit.table(fit, method="profile", references=False, **options)
    assert cells(profiled)["smoke: yes"] == [f"2.89 ({low:.2f}, {high:.2f})"]
    assert "ref." not in str(profiled)
    with pytest.raises(glmfit.ModelError, match="'smoke'"):
        glmfit.table(fit, terms=["smoker"])


def test_fits_with_other_references_say_so(births):
    fits = [glmfit.logit(f"low ~ relevel(race, ref='{r}')", births) for r in ("white", "black")]
    table = cells(glmfit.table(fits, references=False))
    assert table["race: white"][0] == table["race: black"][1] == "ref."


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1, 1e3, 1e9])
def test_an_intervals_ends_look_alike_and_differ(births, unit):
    fit = glmfit.logit("low ~ x + smoke", births.assign(x=births.lwt * unit))
    inline = cells(glmfit.table(fit, intervals=True))["x"][0]
    for low, high in (re.findall(r"[^ (),*]+", inline)[1:], cells(fit.summary())["x"][-2:]):
        assert len({(len(end.partition(".")[2]), "e" in end) for end in (low, high)}) == 1
        assert np.allclose([float(low), float(high)], fit.conf_int().loc["x"], 0.01, 1e-3 / unit)


def test_estimands_say_what_they_are(births):
    fit = glmfit.logit("low ~ lwt + relevel(race, ref='white')", births)
    effects = glmfit.table(
        fit.marginal_effects(0.1),
        intervals=True,
        labels={"race": "Race"},
    )
    assert effects.headers[1].strip() == "Marginal effect (90% CI)"
    assert list(cells(effects)) == ["lwt: slope", "Race: black vs white", "Race: other vs white"]
    means = fit.marginal_means("race", at={"lwt": 120})
    row = cells(glmfit.table(means))["lwt: 120, race: black"]
    assert row == [f"{means.estimate[120, 'black']:.3f}"]


def test_differences_and_ratios_of_the_same_levels_share_a_row(births):
    fit = glmfit.logit("low ~ smoke", births)
    kinds = "difference", "ratio", "odds_ratio"
    table = glmfit.table([fit.marginal_effects(comparison=kind) for kind in kinds], stars=False)
    no, yes = births.groupby("smoke").low.mean()
    expected = yes - no, yes / no, yes / (1 - yes) / (no / (1 - no))
    assert cells(table)["smoke: yes vs no"] == [f"{x:.3f}" for x in expected]


def heading(*frames):
    return glmfit.table(pd.concat(frames), intervals=True).headers[1].strip()


@pytest.mark.parametrize(
    "options",
    [{}, {"cov_type": "cluster", "groups": "age"}, {"cov_type": "CR2", "groups": "age"}],
    ids=["z", "t", "t by row"],
)
@pytest.mark.parametrize(("alpha", "level"), [(0.05, "95% "), (0.1, "90% "), (0.051, "")])
def test_concatenated_frames_keep_their_level(births, options, alpha, level):
    fit = glmfit.logit("low ~ lwt + race + smoke", births, **options)
    frames = [
        fit.marginal_means("smoke", alpha=alpha),
        fit.marginal_means("race", balanced=True, alpha=alpha),
        fit.marginal_effects(alpha),
        fit.marginal_effects(alpha, comparison="ratio"),
        fit.t_test("2 * lwt", alpha),
    ]
    assert heading(*frames) == f"Estimate ({level}CI)"


def test_a_level_that_the_rows_do_not_share_is_not_printed(births):
    fit = glmfit.logit("low ~ lwt + race + smoke + ht", births)
    means = fit.marginal_means("smoke")
    for other in (
        fit.marginal_effects(0.1),
        fit.marginal_effects(adjust="bonferroni"),
        fit.tidy(method="profile"),
        fit.tidy(0.1)[["estimate", "conf_low", "conf_high"]],
    ):
        assert heading(means, other) == heading(other, means) == "Estimate (CI)"
    assert heading(fit.marginal_effects(adjust="bonferroni"), fit.tidy(0.01)) == "Estimate (CI)"


def test_notes_give_each_smooths_freedom_and_the_groups(births):
    fit = glmfit.glm("bwt ~ s(lwt) + (1 | race)", births)
    notes = glmfit.table(fit).notes
    assert f"Smooths: s(lwt), edf = {fit.smooths().edf.item():.3f}." in notes
    sd = fit.variance_components().estimate.iloc[0]
    assert f"Random effects of race: sd(Intercept) = {sd:.1f}." in notes
    assert "Groups: race, 3 levels." in notes


def test_frames_stand_beside_fits(births):
    fit = glmfit.logit("low ~ lwt", births)
    table = glmfit.table({"Fit": fit, "Twice": fit.t_test("2 * lwt")}, inline=True, stars=False)
    assert ["", f"{2 * fit.params['lwt']:.3f} ({2 * fit.bse['lwt']:.3f})"] in cells(table).values()
    with pytest.raises(glmfit.ModelError, match="estimate"):
        glmfit.table(births)


@pytest.mark.filterwarnings("ignore")
def test_a_table_carries_the_summarys_notes(births):
    data = births.assign(twice=2 * births.lwt, sure=births.low * births.ht, k=births.index % 9)
    fits = {
        "Aliased": glmfit.logit("low ~ lwt + twice", data),
        "Separation": glmfit.logit("low ~ sure", data),
        "Firth": glmfit.logit("low ~ sure", data, penalty="firth"),
        "9 clusters": glmfit.logit("low ~ lwt", data, cov_type="cluster", groups="k"),
        "boundary": glmfit.glm("ftv ~ I(ftv == 0) + age", data, "poisson", link="identity"),
    }
    table = glmfit.table(list(fits.values()))
    for k, word in enumerate(fits, 1):
        assert any(note.startswith(f"({k})") and word in note for note in table.notes)
    assert cells(table)["lwt"][0] == "not identified"


def test_a_table_names_its_ratios_and_what_is_absorbed(births):
    fit = glmfit.glm("low ~ lwt | race", births, "binomial", link="cloglog")
    table = glmfit.table(fit, ratios=True)
    assert table.headers[1].strip() == "Hazard ratio (SE)"
    assert "Absorbed effects: race, 3 levels." in table.notes


def test_each_parameter_has_a_block_and_its_own_kind_of_ratio(births):
    fit = glmfit.glm("ftv ~ race; zero ~ factor(race)", births, glmfit.Hurdle("poisson"))
    labels = [row[0] for row in glmfit.table(fit, ratios=True, inline=True, terms=["race"]).rows]
    levels = ["race: black", "race: other", "race: white"]
    assert labels[:8] == [*levels, "zero (odds ratios)", *levels, "Whole model"]


def test_only_measures_that_can_be_compared_share_a_row(births):
    plain, mixed = (glmfit.glm(f"bwt ~ lwt{term}", births) for term in ("", " + (1 | race)"))
    rows = cells(glmfit.table([plain, mixed]))
    assert rows["AIC"] == [f"{plain.aic:,.1f}", ""]
    assert rows["AIC (REML)"] == ["", f"{mixed.aic:,.1f}"]
    assert "Deviance" in rows
    assert "Deviance" not in cells(glmfit.table([plain, plain.update(family="gamma")]))


def test_a_frame_may_repeat_the_name_of_a_column_that_is_not_shown(births):
    tidy = glmfit.logit("low ~ lwt", births).tidy()
    notes = pd.DataFrame("a", tidy.index, ["note", "note"])
    assert heading(pd.concat([tidy, notes], axis=1)) == "Estimate (95% CI)"
