"""A file that is edited, with its checksum made right, is refused or gives a model that works."""

import contextlib
import copy
import json
import random
import time
import tracemalloc
import warnings
from functools import cache

import pytest

import glmfit
from glmfit.storage.file import checksum
from tests.storage.test_storage import OWN, SINCE_VERSION_2, VERSION_1, VERSION_2, rows
from tests.support import seeds

MOST_BYTES, MOST_SECONDS = 200e6, 10
ODD = [
    *(None, True, False, 0, 1, -1, 2, 3, 10**6, 2**31, 2**62, 10**30),
    *(0.0, 0.5, -2.5, 1e308, 1e-320),
    *({"$float": spelling} for spelling in ("nan", "inf", "-inf")),
    *("", "x", "h", "k", "y", "label", "nowhere", "\ud800", "(offset)", "I(1)", "I(x > 0)"),
    *("scale(x)", "poly(x, 2)", "ns(z, df=2)", "factor(k)", "cbind(x, z)", "x.isin(z)"),
    *("binary", "number", "classes", "ordered", "cluster", "log", "identity", "derived", "own"),
    *("gaussian", "binomial", "multinomial", "ordinal", "tweedie", "negative_binomial"),
    *([], [[]], [0], [0, 1], [False, True], ["a", "b"], [[0, 1]], [None], [1.5, "a"]),
    *({}, {"offset": "h"}, {"weights": "x"}, {"groups": "g"}, {"exposure": "z"}),
]  # fmt: skip


@cache
def originals(folder):
    """Each file of version 1, the same model in today's version, and each later kind of model."""
    documents = []
    for path in sorted(VERSION_1.iterdir()):
        if path.stem != "levels":  # its edits would nearly all be of one covariance
            glmfit.load(path, OWN).save(folder / "today.json")
            documents += [json.loads(file.read_text()) for file in (path, folder / "today.json")]
    later = (VERSION_2 / f"{name}.json" for name in SINCE_VERSION_2)
    return documents + [json.loads(path.read_text()) for path in later]


def places(node):
    """Every container and key, but only the ends of a long list."""
    keys = list(node) if isinstance(node, dict) else sorted({0, len(node) - 1} if node else ())
    for key in keys:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def edited(documents, draw):
    document = copy.deepcopy(draw.choice(documents))
    model = document["model"]
    for _ in range(draw.choice([1, 1, 1, 2, 3])):
        node, key = draw.choice(list(places(model)))
        before, how = node[key], draw.randrange(8)
        others = list(places(draw.choice(documents)["model"]))
        if how == 0:
            del node[key]
        elif how == 1 and isinstance(node, list):
            node.append(copy.deepcopy(before))
        elif how < 4:  # the same part of another model, or one that this one lacks
            name = key if isinstance(key, str) and how == 2 else draw.choice(others)[1]
            alike = [other[k] for other, k in others if k == name] or ODD
            target = name if isinstance(node, dict) and isinstance(name, str) else key
            node[target] = copy.deepcopy(draw.choice(alike))
        else:
            alike = [value for value in ODD if how == 4 or type(value) is type(before)]
            node[key] = copy.deepcopy(draw.choice(alike))
        if isinstance(before, str) and isinstance(node, dict) and key == "text" and key in node:
            with contextlib.suppress(LookupError, TypeError, AttributeError):
                model["names"] = [name.replace(before, node[key]) for name in model["names"]]
                node["is_column"] = False
    return {**document, "sha256": checksum(model)}


def use(path, new):
    try:
        fit = glmfit.load(path, OWN)
    except glmfit.LoadError:
        return
    for action in (
        lambda: str(fit.summary()),
        lambda: (fit.glance(), fit.tidy(), fit.cov_params()),
        lambda: fit.predict(new),
        lambda: fit.predict(new, "class"),
        lambda: fit.predictions(new),
        lambda: str(fit.evaluate(new)),
        lambda: fit.save(path),
    ):
        with contextlib.suppress(glmfit.GlmfitError), warnings.catch_warnings(action="ignore"):
            action()


@pytest.mark.parametrize("seed", [*seeds(8), 7217])  # which stores a zero in a sparse matrix
def test_edited_files(tmp_path_factory, tmp_path, seed):
    documents, draw, new = originals(tmp_path_factory.getbasetemp()), random.Random(seed), rows(40)
    started = time.process_time()
    tracemalloc.start()
    try:
        for _ in range(10):
            (tmp_path / "model.json").write_text(json.dumps(edited(documents, draw)))
            use(tmp_path / "model.json", new)
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()
    assert time.process_time() - started < MOST_SECONDS
