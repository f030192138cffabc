import json
import os
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmfit
from glmfit import LoadError
from glmfit.storage.file import checksum
from tests.support import assert_close, simulated

# Written by the release that introduced each version, and never again.
VERSION_1, VERSION_2 = (Path(__file__).parent / f"version-{number}" for number in (1, 2))


def hinge(x):
    return np.maximum(x, 0)


KNOTS, SCORES = [2.0, 3.5], {1: 0.0, 2: 5.0, 3: np.pi}
OWN = {
    "hinge": hinge,
    "exponential": glmfit.ExponentialFamily(
        "exponential", lambda y: 0.0, lambda y: y, lambda eta: -np.log(-eta), (-np.inf, 0)
    ),
    "loglog": glmfit.Link("loglog", lambda mu: -np.log(-np.log(mu))),
}
MODELS = {
    "logistic": ("label ~ x * h + I(k > 9) + `odd name`", {"family": "binomial", "event": "no"}),
    "counts": (
        "cbind(count, over) ~ C(g, Sum) + relevel(h, 'v')",
        {"family": "quasibinomial", "link": "cloglog"},
    ),
    "bases": (
        "value ~ poly(x, 2) + bs(k, df=4) + ns(z, knots=KNOTS) + w.map(SCORES)",
        {"weights": "w"},
    ),
    "bins": (
        "cost ~ qcut(x, 3) + cut(k, c(-Inf, 9, Inf)) + I(z - z.mean()) + scale(w)",
        {"family": "gamma", "link": "log"},
    ),
    "dot": (
        "y ~ . - label - `odd name` - count - over - cost - value - grade - pure - split",
        {"family": "binomial"},
    ),
    "exposure": (
        "count ~ x + offset(z / 9)",
        {"family": "poisson", "exposure": "w", "cov_type": "HC1"},
    ),
    "clustered": ("cost ~ z", {"family": "inverse_gaussian", "cov_type": "cluster", "groups": "k"}),
    "theta": ("over ~ x", {"family": "negative_binomial"}),
    "tweedie": ("over ~ x", {"family": glmfit.Tweedie(1.4)}),
    "levels": ("value ~ x + factor(floor(z * 17))", {"cov_type": "HC0"}),
    "aliased": ("y ~ x + z + I(x + z)", {"family": "binomial"}),
    "separated": ("pure ~ x + h", {"family": "binomial"}),
    "split": ("split ~ x + z", {"family": "binomial"}),
    "boundary": ("pure ~ h", {"family": "binomial", "link": "log"}),
    "firth": ("pure ~ x + h", {"family": "binomial", "penalty": "firth"}),
    "lasso": (
        "y ~ x + k + g",
        {"family": "binomial", "penalty": glmfit.ElasticNetCV(alphas=[0.1, 0.02])},
    ),
    "multinomial": ("h ~ x + z", {"family": "multinomial"}),
    "ordinal": ("grade ~ x + h", {"family": "ordinal", "link": "probit"}),
    "own-family": ("cost ~ hinge(x)", {"family": OWN["exponential"]}),
    "own-link": ("y ~ x", {"family": "binomial", "link": OWN["loglog"]}),
}
SINCE_VERSION_2 = {
    "absorbed": ("count ~ x + z | g + h", {"family": "poisson"}),
    "survey": ("y ~ x", {"family": "binomial", "survey": glmfit.Survey("z", "h", "k")}),
    "small-sample": ("value ~ x + h", {"cov_type": "CR2", "groups": "k"}),
    "small-cluster": ("value ~ x + h", {"cov_type": "CR2", "groups": "count"}),
    "strata": ("y ~ x + strata(k)", {"family": "binomial"}),
    "inflated": ("over ~ x + h; zero ~ x", {"family": glmfit.ZeroInflated("poisson")}),
    "hurdle": ("over ~ x; zero ~ z", {"family": glmfit.Hurdle("negative_binomial")}),
    "dispersion": ("cost ~ x; dispersion ~ z", {"family": "gamma", "link": "log"}),
    "slopes": ("value ~ x + (x | k)", {}),
    "crossed": ("over ~ x + (1 | g) + (1 | k)", {"family": "poisson"}),
    "smooths": ("cost ~ s(x, by=h) + h + te(z, k)", {"family": "gamma", "link": "log"}),
}
EVERY_MODEL = MODELS | SINCE_VERSION_2


def rows(count, seed=0):
    data = simulated(count, seed)
    extra = {
        "label": np.where(data.y, "yes", "no"),
        "odd name": data.z,
        "split": data.x + data.z > 3,
    }
    return data.assign(**extra, pure=data.y.mask(data.h == "v", 1))


def fitted(name):
    formula, options = EVERY_MODEL[name]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return glmfit.glm(formula, rows(600), **options)


def outputs(fit, new):
    has_intervals = fit.alpha is None and fit.family.name not in ("multinomial", "ordinal")
    if "strata" in fit.formula or "| g + h" in fit.formula:  # a file gives these no intervals
        return pd.DataFrame(fit.predict(new, "link"))
    return pd.DataFrame(fit.predictions(new) if has_intervals else fit.predict(new))


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_or_unpickled_model_is_the_same_bit_for_bit(name, tmp_path):
    fit, new = fitted(name), rows(200, seed=1)
    fit.save(tmp_path / "model.json")
    loaded, unpickled = glmfit.load(tmp_path / "model.json", OWN), pickle.loads(pickle.dumps(fit))
    for copy in (loaded, unpickled):
        got = outputs(copy, new)
        known = got.iloc[:, 0].notna() | (name != "split")  # a file keeps only a box round a cone
        assert known.mean() > 0.95
        assert got[known].equals(outputs(fit, new)[known])
        assert copy.tidy().equals(fit.tidy())
        assert str(copy.summary()) == str(fit.summary())
    assert unpickled.fittedvalues.equals(fit.fittedvalues)
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "model.json").read_text()


@pytest.mark.parametrize("name", MODELS)
def test_version_1_files_still_open(name):
    loaded, fit = glmfit.load(VERSION_1 / f"{name}.json", OWN), fitted(name)
    assert_close(outputs(loaded, rows(50, seed=1)), outputs(fit, rows(50, seed=1)), 1e-5, 1e-5)
    unlike = ["n_iter"]
    if name == "tweedie":  # which had no likelihood then
        unlike += ["llf", "llnull", "aic", "bic", "mcfadden_rsquared"]
    assert_close(*(each.glance().drop(columns=unlike) for each in (loaded, fit)), 1e-6, 1e-9)
    assert loaded.params.index.equals(fit.params.index)


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_version_2_files_still_open(name):
    loaded, fit = glmfit.load(VERSION_2 / f"{name}.json", OWN), fitted(name)
    got, want = (outputs(each, rows(50, seed=1)) for each in (loaded, fit))
    known = got.iloc[:, 0].notna() | (name != "split")
    assert_close(got[known], want[known], 1e-4, 1e-5)
    assert_close(loaded.tidy(), fit.tidy(), 1e-4, 1e-5)
    assert_close(*(each.glance().drop(columns="n_iter") for each in (loaded, fit)), 1e-4, 1e-9)
    assert loaded.params.index.equals(fit.params.index)


@pytest.mark.parametrize("asked", [{"unseen": "average"}, {"kind": "terms"}])
def test_version_1_files_hold_no_averages(asked):
    with pytest.raises(glmfit.ModelError, match="Fit the model again"):
        glmfit.load(VERSION_1 / "logistic.json").predict(rows(5), **asked)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_several_classes_with_an_aliased_column(tmp_path, family):
    with pytest.warns(glmfit.AliasingWarning):
        fit = glmfit.glm("grade ~ x + z + I(2 * x + z)", rows(200), family)
    fit.save(tmp_path / "model.json")
    assert glmfit.load(tmp_path / "model.json").predict(rows(9)).equals(fit.predict(rows(9)))


def test_version_1_texts_keep_their_meaning_when_saved_again(tmp_path):
    document = json.loads((VERSION_1 / "theta.json").read_text())
    model, text = document["model"], "I(3 * k %% 2)"  # then (3 * k) %% 2
    model["variables"][0] |= {"text": text, "columns": ["k"], "is_column": False}
    model["names"][1] = text
    (tmp_path / "model.json").write_text(json.dumps({**document, "sha256": checksum(model)}))
    for _ in range(2):
        loaded = glmfit.load(tmp_path / "model.json")
        assert_close(loaded.predict({"k": [1]}, "link"), [sum(model["coefficients"])])
        assert loaded.params.index[1] == text
        loaded.save(tmp_path / "model.json")


def test_a_pattern_from_a_file_is_bounded_too(tmp_path):
    document = json.loads((VERSION_1 / "theta.json").read_text())
    model, text = document["model"], "I(1 * h.str.contains('^(a+)+$'))"
    model["variables"][0] |= {"text": text, "columns": ["h"], "is_column": False}
    model["names"][1] = text
    (tmp_path / "model.json").write_text(json.dumps({**document, "sha256": checksum(model)}))
    with pytest.raises(glmfit.FormulaError, match="too long to match"):
        glmfit.load(tmp_path / "model.json").predict({"h": ["a" * 60 + "!"]})


def test_a_quoted_column_keeps_its_name(tmp_path):
    fit = glmfit.glm('value ~ Q("odd name")', rows(50))
    fit.save(tmp_path / "model.json")
    assert glmfit.load(tmp_path / "model.json").params.equals(fit.params)


@pytest.mark.parametrize("formula", ["y ~ x + z + g", "split ~ x + z"])
def test_the_file_does_not_grow_with_the_rows(tmp_path, formula):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        glmfit.logit(formula, rows(50_000)).save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 4000
    with pytest.raises(glmfit.ModelError, match="training rows"):
        glmfit.load(tmp_path / "model.json").augment()


def test_own_parts_must_be_handed_over():
    path = VERSION_1 / "own-family.json"
    with pytest.raises(LoadError, match="hinge"):
        glmfit.load(path)
    with pytest.raises(LoadError, match="exponential"):
        glmfit.load(path, hinge=hinge)
    with pytest.raises(LoadError, match="not the ones"):
        glmfit.load(path, hinge=hinge, exponential=glmfit.families.poisson)


@pytest.mark.parametrize(
    "text",
    [
        "open({path!r}, 'w')",
        "I(x + __import__('os').mkdir({path!r}))",
        "x.to_csv({path!r})",
        "np.save({path!r}, x)",
        "x.apply('to_csv', args=[{path!r}])",
        "I(x + eval('1'))",
        "I(x.__class__)",
        "I(x + (lambda: 1)())",
        "np.log.at(x)",
    ],
)
def test_loading_runs_no_code_even_with_a_valid_checksum(tmp_path, text):
    document = json.loads((VERSION_1 / "theta.json").read_text())
    text = text.format(path=str(tmp_path / "made"))
    document["model"]["variables"][0] |= {"text": text, "is_column": False}
    document["model"]["names"][1] = text
    (tmp_path / "model.json").write_text(
        json.dumps({**document, "sha256": checksum(document["model"])})
    )
    with pytest.raises(LoadError):
        glmfit.load(tmp_path / "model.json")
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:300], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "[1]", "not a model"),
        (lambda text: text.replace('"nobs":600', '"nobs":601'), "edited"),
        (lambda text: text.replace('"version":1', '"version":99'), "Upgrade"),
    ],
)
def test_damage_is_explained(tmp_path, damage, message):
    (tmp_path / "model.json").write_text(damage((VERSION_1 / "theta.json").read_text()))
    with pytest.raises(LoadError, match=message):
        glmfit.load(tmp_path / "model.json")


def test_reformatting_is_not_damage(tmp_path):
    document = json.loads((VERSION_1 / "theta.json").read_text())
    (tmp_path / "model.json").write_text(
        json.dumps(document, indent=2, sort_keys=True), "utf-8-sig", newline="\r\n"
    )
    assert glmfit.load(tmp_path / "model.json").nobs == 600


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "model.json").write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match=r"model\.json"):
        fitted("theta").save(tmp_path / "model.json")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("name", ["pipe", "link"])
def test_a_named_pipe_is_written_into(tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        fitted("theta").save(tmp_path / name)
        assert json.load(reader)["format"] == "glmfit"
    assert (tmp_path / name).is_fifo()


def test_links_are_followed_and_kept(tmp_path):
    fit, link, loop = fitted("theta"), tmp_path / "link", tmp_path / "loop"
    link.symlink_to("model.json")
    loop.symlink_to("loop")
    for _ in ("dangling", "existing"):
        fit.save(link)
        assert link.is_symlink()
        assert glmfit.load(tmp_path / "model.json").nobs == 600
    with pytest.raises(OSError, match="loop"):
        fit.save(loop)
    assert loop.is_symlink()


def test_a_version_1_file_may_repeat_a_name(tmp_path):
    document = json.loads((VERSION_1 / "theta.json").read_text())
    model = document["model"]
    model["variables"][0] |= {"text": "Intercept", "columns": ["Intercept"]}
    model["names"][1] = "Intercept"
    (tmp_path / "model.json").write_text(json.dumps({**document, "sha256": checksum(model)}))
    loaded = glmfit.load(tmp_path / "model.json")
    assert loaded.params.index.tolist() == ["Intercept", "I(Intercept)"]
    assert_close(loaded.predict({"Intercept": [1]}, "link"), [sum(model["coefficients"])])
