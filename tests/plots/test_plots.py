from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmfit


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "draw",
    [
        lambda plot, ax: plot.odds_ratios(ax),
        lambda plot, ax: plot.effect("x", "h", ax),
        lambda plot, ax: plot.effect("h", "x", ax),
        lambda plot, ax: plot.roc(ax=ax),
        lambda plot, ax: plot.calibration(ax=ax),
        lambda plot, ax: plot.residuals("fitted", ax),
        lambda plot, ax: plot.residuals("qq", ax),
        lambda plot, ax: plot.residuals("leverage", ax),
        lambda plot, ax: plot.convergence(ax),
    ],
)
def test_plots_take_and_return_axes(data, draw):
    plot = glmfit.logit(
        "y ~ x * h + factor(w)", data.assign(h=data.h.replace("v", r"$\bad{$"))
    ).plot
    figure, ax = plt.subplots()
    assert draw(plot, ax) is ax
    assert ax.has_data()
    figure.canvas.draw()
    assert draw(plot, None) is not ax


def test_plots_show_the_models_numbers(data):
    fit = glmfit.logit("y ~ x + z", data)
    assert np.allclose(fit.plot.odds_ratios().lines[0].get_xdata(), np.exp(fit.params[1:]))
    x, p = fit.plot.effect("x").lines[0].get_data()
    assert (x[0], x[-1]) == (data.x.min(), data.x.max())
    assert np.allclose(p, fit.predict({"x": x, "z": data.z.quantile(0.5, "lower")}))
    assert len(glmfit.glm("grade ~ x", data, "ordinal").plot.effect("x").lines) == 4


def texts(labels):
    return [label.get_text().replace("\n", " ") for label in labels]


def test_a_forest_has_references_and_no_bases(births):
    fit = glmfit.logit("low ~ ns(age, 3) + relevel(race, ref='white') + lwt", births)
    ax = fit.plot.odds_ratios()
    assert texts(ax.get_yticklabels()) == [
        "race: white (ref.)",
        "race: black",
        "race: other",
        "lwt",
    ]
    assert_allclose(ax.lines[0].get_xdata(), np.exp(fit.params[4:]))
    ax = fit.plot.odds_ratios(terms=["lwt"], labels={"lwt": "Weight"})
    assert texts(ax.get_yticklabels()) == ["Weight"]
    with pytest.raises(glmfit.ModelError, match="effect"):
        fit.plot.odds_ratios(terms=["age"])


@pytest.mark.parametrize("formula", ["n ~ x", "n ~ x + offset(log(years))", "n ~ x + log(years)"])
def test_effects_are_rates(formula):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(20_000), "years": rng.uniform(0.05, 0.4, 20_000)})
    data["n"] = rng.poisson(data.years * np.exp(1 + data.x))
    exposure = None if "offset" in formula else "years"
    ax = glmfit.glm(formula, data, "poisson", exposure=exposure).plot.effect("x")
    x, rate = ax.lines[0].get_data()
    assert_allclose(rate, np.exp(1 + x), 0.05)
    x, observed = ax.collections[1].get_offsets().T
    assert_allclose(observed, np.exp(1 + x), 0.1)
    assert ax.get_ylabel().startswith("Rate")


def test_observed_points_show_misfit_and_not_confounding():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 5000)
    data = pd.DataFrame({"x": x, "z": x + rng.normal(size=5000)})
    data["y"] = x + x**2 + 3 * data.z + rng.normal(0, 0.1, 5000)
    at, observed = glmfit.glm("y ~ x + z", data).plot.effect("x").collections[1].get_offsets().T
    assert_allclose(observed, at + at**2 + 3 * data.z.median(), atol=0.05)


@pytest.mark.parametrize("term", ["g", "relevel(g, ref='c: a long name 2')"])
@pytest.mark.parametrize("count", [4, 30])
def test_levels_keep_their_order_and_their_distance(data, term, count):
    levels = [f"{'abc'[k % 3]}: a long name {k}" for k in range(count)]
    data["g"] = pd.Categorical.from_codes(np.arange(len(data)) % count, levels)
    ax = glmfit.glm(f"value ~ {term} + x", data).plot.effect("g")
    ax.figure.canvas.draw()
    assert texts(ax.get_xticklabels()) == levels
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
    crude = data.groupby("g", observed=True).value.mean()
    assert_allclose(ax.collections[1].get_offsets()[:, 1], crude)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_each_class_has_a_band(data, family):
    fit = glmfit.glm("grade ~ x", data, family)
    ax = fit.plot.effect("x")
    expected = fit.predictions({"x": ax.lines[0].get_xdata()})
    for line, band in zip(ax.lines, ax.collections[::2], strict=False):
        edge, name = band.get_paths()[0].vertices[:, 1], line.get_label()
        ends = expected[f"{name}:conf_low"].min(), expected[f"{name}:conf_high"].max()
        assert_allclose([edge.min(), edge.max()], ends)


def test_a_curve_that_is_not_identified_is_refused(data):
    with pytest.warns(glmfit.AliasingWarning):
        fit = glmfit.logit("y ~ x + twice", data.assign(twice=2 * data.x))
    with pytest.raises(glmfit.ModelError, match="aliased"):
        fit.plot.effect("x")


def test_every_float32_level_shows_its_data(data):
    fit = glmfit.logit("y ~ factor(dose)", data.assign(dose=np.float32(data.k % 3 / 10)))
    assert len(fit.plot.effect("dose").collections[1].get_offsets()) == 3


def test_random_effects_are_held_at_zero_unless_they_are_drawn(data):
    fit = glmfit.glm(
        "value ~ x + (1 | id)", data.assign(id=data.k % 5, value=data.value + data.k % 5)
    )
    x, mean = fit.plot.effect("x").lines[0].get_data()
    assert_allclose(mean, fit.params["Intercept"] + fit.params["x"] * x)
    assert texts(fit.plot.effect("id").get_xticklabels()) == list("01234")


@pytest.mark.parametrize(("zero", "name"), [("", "Rate ratio"), ("; zero ~ smoke", "Ratio")])
def test_a_forest_of_rates_and_odds_is_called_neither(births, zero, name):
    family = glmfit.Hurdle("poisson") if zero else "poisson"
    fit = glmfit.glm(f"ftv ~ smoke{zero}", births, family)
    assert fit.plot.ratios().get_xlabel() == f"{name} (95% CI)"


def caption(ax):
    return " / ".join(texts(ax.texts))


def test_an_effect_says_what_is_held(births):
    fit = glmfit.logit("low ~ lwt + age + race + smoke + I(ftv / 7)", births)
    ax = fit.plot.effect("lwt", "smoke")
    assert caption(ax) == "Held fixed: age = 23, race = white, ftv = 0"
    held = {"age": 23, "race": "white", "ftv": 0, "smoke": "no"}
    x, p = ax.lines[0].get_data()
    assert_allclose(p, fit.predict({"lwt": x, **held}))
    fit.plot.effect("lwt", "smoke", ax)
    glmfit.logit("low ~ lwt + z", births.assign(z=births.age / 7)).plot.effect("lwt", ax=ax)
    assert caption(ax).endswith("ftv = 0 / Held fixed: z = 3.286")
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in (ax.xaxis.label, *ax.texts)]
    assert all(0 <= below.y0 < below.y1 <= above.y0 for above, below in pairwise(boxes))


@pytest.mark.parametrize(
    ("formula", "options", "held"),
    [
        ("ftv ~ lwt", {}, ""),
        ("ftv ~ lwt", {"exposure": "age"}, ""),
        ("ftv ~ lwt + offset(log(age))", {}, ""),
        ("ftv ~ lwt + age", {"exposure": "age"}, "Held fixed: age = 23"),
        ("ftv ~ lwt + ui + (1 | race)", {}, "Held fixed: random effects = 0, ui = 0"),
        ("ftv ~ lwt | race", {}, "Held fixed: race = white"),
    ],
)
def test_only_what_moves_the_curve_is_said_to_be_held(births, formula, options, held):
    assert caption(glmfit.glm(formula, births, "poisson", **options).plot.effect("lwt")) == held


def test_a_smooth_has_a_rug_where_it_has_rows(births, tmp_path):
    fit = glmfit.glm("bwt ~ smoke + s(log(lwt), by=smoke, k=4) + te(age, ftv, k=3)", births)
    ax = fit.plot.smooth("s(log(lwt))")
    for rug, (_, own) in zip(ax.collections[1::2], births.groupby("smoke"), strict=True):
        assert_allclose([line[0, 0] for line in rug.get_segments()], np.log(own.lwt))
    dots = fit.plot.smooth("te(age, ftv)").collections[-1].get_offsets()
    assert_allclose(dots, births[["age", "ftv"]])
    fit.save(tmp_path / "model.json")
    assert len(glmfit.load(tmp_path / "model.json").plot.smooth("s(log(lwt))").collections) == 2


def test_long_labels_leave_the_legend_within_the_figure():
    births = glmfit.datasets.load("birthwt")
    births["kind"] = [f"{k % 5}. A label of some length" for k in range(len(births))]
    ax = glmfit.glm("bwt ~ age + kind", births).plot.effect("age", by="kind")
    ax.figure.canvas.draw()
    assert ax.get_legend().get_window_extent().x1 <= ax.figure.bbox.x1
    assert ax.bbox.width > 0.8 * ax.figure.bbox.width


def test_classes_take_the_colours_and_groups_the_kinds_of_line():
    births = glmfit.datasets.load("birthwt")
    fit = glmfit.glm("race ~ age + smoke", births, "multinomial")
    lines = {line.get_label(): line for line in fit.plot.effect("age", by="smoke").lines}
    no, yes, other = lines["white, no"], lines["white, yes"], lines["other, yes"]
    assert no.get_color() == yes.get_color() != other.get_color()
    assert no.get_linestyle() != yes.get_linestyle() == other.get_linestyle()
    want = fit.predict(pd.DataFrame({"age": yes.get_xdata(), "smoke": "yes"}))["white"]
    assert_allclose(yes.get_ydata(), want)


def test_a_forest_names_the_first_parameter():
    school = glmfit.datasets.load("quine")
    fit = glmfit.glm("days ~ sex; zero ~ sex", school, glmfit.ZeroInflated("poisson"))
    assert fit.plot.ratios().get_legend().get_texts()[0].get_text() == "count"
