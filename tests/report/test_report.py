import html
import re

import numpy as np
import pytest
from wcwidth import wcswidth

import glmfit
from tests.support import simulated

HOSTILE = ["<script>alert(1)</script>", r"\input{x} & 5% $_#^~", "[a](b) *c* | `d`", "two\nlines"]


@pytest.fixture
def hostile(data):
    data["h"] = np.array(["!", *HOSTILE])[data.k % 5]
    return glmfit.logit("y ~ h", data)


def test_the_summary_says_what_was_fitted(births):
    text = str(
        glmfit.logit(
            "low ~ age + lwt + race + smoke", births.assign(age=births.age.mask(births.index < 2))
        ).summary()
    )
    for expected in (
        "Logistic regression",
        "low = 1",
        "187 used, 2 dropped",
        "race = black; smoke = no",
        "McFadden",
        "AIC",
    ):
        assert expected in text
    assert max(map(len, text.splitlines())) <= 80
    assert text.isascii()


def test_wide_characters_line_up(data):
    data = data.assign(肿瘤大小=data.x, 分组=np.where(data.k > 9, "治疗组", "对照"))
    lines = (
        str(glmfit.logit("y ~ 肿瘤大小 + z + 分组", data).summary()).split("\n\n")[2].splitlines()
    )
    assert len(lines) == 6
    assert len(set(map(wcswidth, lines))) == 1


def test_a_long_term_is_cut_short():
    text = str(glmfit.glm("value ~ g + x", simulated(5000, levels=400)).summary())
    assert "389 more in tidy()" in text
    assert "\nx " in text


@pytest.mark.parametrize(
    "view", [lambda fit: fit.summary(), lambda fit: glmfit.table({HOSTILE[0]: fit})]
)
def test_labels_stay_text(hostile, view):
    document = view(hostile)
    assert "<script>" not in document.as_html() + document.as_markdown()
    shown = html.unescape(re.sub("<[^>]*>", "", document._repr_html_()))
    assert all(label in shown for label in HOSTILE[:3])
    assert r"\[a\](b) \*c\* \| \`d\`" in document.as_markdown()
    assert (
        r"\textbackslash{}input\{x\} \& 5\% \$\_\#\textasciicircum{}\textasciitilde{}"
        in document.as_latex()
    )
    assert r"two\nlines" in document.as_text()


def test_fits_side_by_side(births):
    small, large = glmfit.logit("low ~ smoke", births), glmfit.logit("low ~ smoke + lwt", births)
    rows = [
        line.split()
        for line in str(glmfit.table([small, large], labels={"lwt": "Weight"})).splitlines()
    ]
    assert ["smoke:", "yes", "0.704*", "0.677*"] in rows
    assert ["Weight", "-0.013*"] in rows
    assert ["Observations", "189", "189"] in rows
    assert "2.022 (1.081, 3.783)*" in str(glmfit.table(small, ratios=True, intervals=True))


def test_progress_is_silent_unless_asked_for(d, capsys):
    glmfit.logit("y ~ x", d)
    assert capsys.readouterr().err == ""
    glmfit.logit("y ~ x", d, progress=True)
    assert "Fitting" in capsys.readouterr().err


def test_a_reference_that_two_formulas_share_is_given_once(births):
    fit = glmfit.glm("ftv ~ race; zero ~ race + smoke", births, glmfit.Hurdle("poisson"))
    assert "  race = black; smoke = no (zero)\n" in str(fit.summary())


def test_a_family_with_several_natural_parameters_prints(births):
    normal = glmfit.ExponentialFamily(
        "normal",
        lambda y: -np.log(2 * np.pi) / 2,
        lambda y: (y, y**2),
        lambda a, b: -(a**2) / (4 * b) - np.log(-2 * b) / 2,
        natural_domain=[(-np.inf, np.inf), (-np.inf, 0)],
    )
    assert "a(η) = -η1^2/(4*η2) - log(-η2)/2 - log(2)/2\n" in str(normal.derivation())
    llf = -len(births) / 2 * np.log(2 * np.pi * np.e * np.var(births.bwt / 1000))
    assert f"{llf:.2f}" in str(glmfit.glm("I(bwt / 1000) ~ 1", births, normal).summary())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("formula", "options", "title"),
    [
        ("ftv ~ age", {"family": glmfit.ZeroInflated()}, "Zero-inflated regression"),
        ("ftv ~ age", {"family": glmfit.Hurdle()}, "Hurdle regression"),
        ("I(bwt / 5000) ~ age", {"family": "beta"}, "Beta regression"),
        ("ftv ~ age", {"family": "ordinal", "link": "probit"}, "Ordinal regression"),
        ("low ~ age + strata(race)", {"family": "binomial"}, "Conditional logistic regression"),
        ("bwt ~ age; dispersion ~ age", {}, "Distributional regression"),
    ],
)
def test_the_title_names_the_model(births, formula, options, title):
    assert str(glmfit.glm(formula, births, **options).summary()).startswith(f"{title} (")


@pytest.mark.parametrize(
    ("rest", "options"),
    [
        ("", {}),
        ("", {"family": "quasibinomial"}),
        ("", {"family": "multinomial"}),
        ("", {"survey": glmfit.Survey("age")}),
        ("+ s(lwt)", {}),
        ("+ (1 | race)", {}),
        ("+ strata(race)", {}),
        ("| race", {}),
    ],
)
def test_separation_suggests_firth_just_where_it_can_be_used(births, rest, options):
    data = births.assign(sure=births.low * births.ht)
    with pytest.warns(glmfit.SeparationWarning) as warned:
        fit = glmfit.glm(f"low ~ sure {rest}", data, **{"family": "binomial"} | options)
    if any("firth" in str(each.message) for each in warned):
        assert np.isfinite(fit.update(penalty="firth").params).all()
    else:
        with pytest.raises(glmfit.ModelError):
            fit.update(penalty="firth")


def test_what_rounds_to_zero_has_no_sign(births):
    fit = glmfit.logit("low ~ age + lwt + race + smoke", births)
    assert -5e-5 < fit.conf_int().loc["lwt", 1] < 0
    assert next(row for row in fit.summary().rows if row[0] == "lwt")[-1] == "0.0000"
    flat = glmfit.glm("y ~ x", {"x": [-1, 1, -1, 1], "y": [1, 0.999, 3, 3]})
    assert -0.005 < flat.tvalues["x"] < 0
    for document in flat.summary(), glmfit.table([fit, flat], intervals=True):
        assert not re.search(r"-0\.0+\b", str(document))
