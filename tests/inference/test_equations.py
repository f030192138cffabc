"""Hypotheses as typed."""

import numpy as np
import pytest
from scipy import special

from glmfit import ModelError
from glmfit.inference.hypotheses.equations import FUNCTIONS, evaluate
from tests.support import assert_close

NAMES = ["a", "b", "a:b", "cut(k, 2)[T.(1,9]]", "log(`x y`)", "x > 0", "b2"]
ESTIMATES = np.array([0.3, -0.7, 1.1, 0.2, 2.0, -1.5, 0.9])


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("a + -2 * b", lambda b: b[0] - 2 * b[1]),
        ("-(a - b2) / 2^2 == a:b - -1e-1", lambda b: (b[6] - b[0]) / 4 - b[2] - 0.1),
        ("cut(k, 2)[T.(1,9]] * log(10) = `x > 0`", lambda b: b[3] * np.log(10) - b[5]),
        ("log(`x y`)-x > 0", lambda b: b[4] - b[5]),
        ("-a / b", lambda b: -b[0] / b[1]),
        ("b^2 * a ** b2", lambda b: b[1] ** 2 * b[0] ** b[6]),
        ("plogis(a + b) = np.exp(b2)", lambda b: special.expit(b[0] + b[1]) - np.exp(b[6])),
        *((f"{name}(a)", lambda b, f=f: f(b[0])) for name, (f, _) in FUNCTIONS.items()),
    ],
)
def test_values_and_gradients(text, function):
    equations = evaluate(text, NAMES, ESTIMATES)
    steps = 1e-6 * np.eye(len(NAMES))
    slopes = [(function(ESTIMATES + h) - function(ESTIMATES - h)) / 2e-6 for h in steps]
    assert_close(equations.values, [function(ESTIMATES)])
    assert_close(equations.gradients, [slopes], atol=1e-9)


def test_each_link_of_a_chain_is_a_hypothesis():
    labels = evaluate(["a = `b` = 1", "2 * a:b"], NAMES, ESTIMATES).labels
    assert labels == ["a = b", "b = 1.0", "2.0 * a:b = 0"]


@pytest.mark.parametrize(
    ("hypotheses", "message"),
    [
        ("b:a", "no coefficient 'b:a'"),
        ("log(x)", "no coefficient 'x'"),
        ("a > b", "Cannot read"),
        ("a +", "Cannot read"),
        ("", "Cannot read"),
        ("a / 0", "no finite value"),
        ("log(b)", "no finite value"),
        ([[1, 0]], "7 columns"),
        (["a", 1], "7 columns"),
        (None, "7 columns"),
    ],
)
def test_bad_hypotheses_are_explained(hypotheses, message):
    with pytest.raises(ModelError, match=message):
        evaluate(hypotheses, NAMES, ESTIMATES)
