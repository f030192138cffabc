"""Any text gives a result or a glmfit error, soon and in little memory."""

import time
import tracemalloc
import warnings
from contextlib import contextmanager, suppress

import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import glmfit
from glmfit.formula.parsing.grammar import PRECEDENCE
from glmfit.formula.parsing.syntax import METHODS
from glmfit.formula.transforms.library import KNOWN
from tests.support import seeds, simulated

MOST_SECONDS, MOST_BYTES = 10, 200e6
DATA = simulated(40).assign(
    gaps=lambda d: d.x.mask(d.k < 5),
    flag=lambda d: d.x > 0,
    day=pd.date_range("2024-01-01", periods=40),
)
sweep = settings(
    max_examples=10 * len(seeds(5)),
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def words(text):
    return st.sampled_from(text.split())


def spelled(template, *parts):
    return st.tuples(*parts).map(lambda texts: template.format(*texts))


columns = words("x z k w h g gaps flag day")
constants = words("0 1 2 3 -1 0.5 1e9 1e999 1:3 1:99999 'u' '' TRUE NULL NA Inf c() [] {} Sum str")
operators = st.sampled_from([symbol for symbol in PRECEDENCE if not symbol.startswith("prefix")])
functions = st.sampled_from([name for name in KNOWN if not name.startswith("np.")]) | words(
    "factor C cut qcut poly bs ns interaction addNA relevel ifelse cbind np.add np.where pd.cut"
)
methods = st.sampled_from(sorted(METHODS))
options = words("df knots degree levels labels ref breaks Boundary.knots sep scale base contrast")


def calls(inner):
    argument = inner | constants | spelled("{}={}", options, inner | constants)
    arguments = st.lists(argument, max_size=2).map(", ".join)
    return st.one_of(
        spelled("{}({}, {})", functions, inner, arguments),
        spelled("{}({})", functions, inner),
        spelled("I({} {} {})", inner | constants, operators, inner | constants),
        spelled("{}{}.{}({})", inner, st.sampled_from(["", ".str", ".dt"]), methods, arguments),
    )


variables = st.recursive(columns, calls, max_leaves=3)
terms = st.recursive(
    variables | words("0 1 ."),
    lambda inner: (
        spelled("{} {} {}", inner, words("+ + - : * / %in%"), inner)
        | spelled("({}){}", inner, st.sampled_from(["", "^2", "^99"]))
    ),
    max_leaves=4,
)
debris = columns | constants | operators | words("( ) [ ] { } , . ` ' ! log(") | st.text(max_size=2)
soup = st.lists(debris, max_size=10).map("".join)


@contextmanager
def result_or_glmfit_error():
    start = time.thread_time()
    tracemalloc.start()
    try:
        with warnings.catch_warnings(action="ignore"), suppress(glmfit.GlmfitError):
            yield
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()
    assert time.thread_time() - start < MOST_SECONDS


@sweep
@given(spelled("value ~ {}", terms) | spelled("{} ~ {}", variables, variables))
def test_well_formed_formulas(formula):
    with result_or_glmfit_error():
        glmfit.glm(formula, DATA).predict(DATA.head(3))


@sweep
@given(soup | spelled("value ~ {}", soup) | spelled("value ~ I(x {})", soup))
def test_garbled_formulas(formula):
    with result_or_glmfit_error():
        glmfit.glm(formula, DATA)


@sweep
@given(soup)
def test_garbled_hypotheses(hypothesis):
    fit = glmfit.glm("value ~ x * z + k + w", DATA)
    with result_or_glmfit_error():
        fit.t_test(hypothesis)
