"""Precedence and the algebra of terms. The sweeps ask R itself, where it is installed."""

import shutil
import subprocess

import numpy as np
import pytest

from glmfit import FormulaError
from glmfit.formula import Table
from glmfit.formula.parsing.grammar import Parser, tokenize
from glmfit.formula.parsing.legacy import respell
from glmfit.formula.parsing.syntax import Expression
from glmfit.formula.parsing.terms import parse, parse_condition
from glmfit.formula.transforms.arguments import as_numbers
from glmfit.formula.transforms.variable import Variable
from tests.support import assert_close, seeds

NAMES = tuple("yabcde")
K, J = np.arange(-4.0, 8), np.array([3.0, -1, 2, 2, 0, 5, -3, 1, 1, 4, -2, 6])
needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")


def values_of(text):
    table = Table.of({"k": K, "j": J}).read(["k", "j"])
    variable = Variable.bind(parse_condition(text, ("k", "j")), {}, ("k", "j"))
    return as_numbers(variable.evaluate(table, is_whole=True))


def terms_of(text):
    formula = parse(f"y ~ {text}", NAMES)
    return [formula.term_name(term).replace("Intercept", "1") for term in formula.terms]


def ask_r(answer, questions):
    """The words that R prints for each `text`."""
    script = f"for (text in readLines(file('stdin'))) cat({answer}, '\\n')"
    lines = subprocess.run(
        ["Rscript", "-e", script], input="\n".join(questions) + "\n", capture_output=True, text=True
    ).stdout.splitlines()
    return zip(questions, map(str.split, lines), strict=True)


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("3 * k %% 2", 3 * (K % 2)),
        ("10 * k %/% 3", 10 * (K // 3)),
        ("-k %% 3", -K % 3),
        ("k %in% -1:2", (K >= -1) & (K <= 2)),
        ("k %in% 1:3^2", K >= 1),
        ("k + k %in% 0:2", K + ((K >= 0) & (K <= 2))),
        ("!k %in% 0:2 & j > 1", ((K < 0) | (K > 2)) & (J > 1)),
        ("2^-k^2", 2 ** -(K**2)),
        ("1 + !k > 0", 1 + (K <= 0)),
        ("k > 1 | j > 1 & k < 0", (K > 1) | ((J > 1) & (K < 0))),
        # Python's spellings bind as in Python.
        ("3 * k % 2", 3 * K % 2),
        ("10 * k // 3", 10 * K // 3),
        ("k + 1 in (0, 1,)", (K == -1) | (K == 0)),
        ("k not in [1_0, 0x2] and not j > 2", (K != 2) & (J <= 2)),
        ("0 < k <= 3", (K > 0) & (K <= 3)),
        ("k * [1, 2, 3, 4][::2][1]", 3 * K),
        ("k.map({1:2, 3:4}).fillna(0)", 2 * (K == 1) + 4 * (K == 3)),
        (r"k.astype(str).str.contains('\d') & k.astype(str).str.contains(r'-\d')", K < 0),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_operators_bind(text, want):
    assert_close(values_of(text), want)


def random_arithmetic(random, depth):
    def operand(depth):
        if depth and random.random() < 0.25:
            return f"({random_arithmetic(random, depth - 1)})"
        return random.choice(["k", "j", "-k", "-j", "j^2", "-k^2"])

    text = operand(depth)
    for _ in range(random.integers(1, 5)):
        text += random.choice(
            [
                f" {random.choice(list('+-*'))} {operand(depth)}",
                f" {random.choice(['%%', '%/%', '*'])} {random.choice(['2', '-3', '2^2'])}",
                f" %in% {random.choice(['-1:2', '0:2^2', 'c(1, 4)', '3:-1'])} * j",
            ]
        )
    return text


def random_condition(random):
    def comparison():
        left, right = (random_arithmetic(random, 1) for _ in range(2))
        return f"{random.choice(['', '!'])}{left} {random.choice(['<', '>=', '==', '!='])} {right}"

    return f"{comparison()} {random.choice(['&', '|'])} {comparison()} & {comparison()}"


@needs_r
@pytest.mark.parametrize("seed", seeds(1))
def test_expressions_have_rs_values(seed):
    random = np.random.default_rng(seed)
    texts = [random_arithmetic(random, 2) for _ in range(150)]
    texts += [random_condition(random) for _ in range(50)]
    columns = f"list(k = c{tuple(K.tolist())}, j = c{tuple(J.tolist())})"
    answer = f"sprintf('%.17g', 1 * eval(parse(text = text), {columns}))"
    for text, words in ask_r(answer, texts):
        assert values_of(text).tolist() == list(map(float, words)), text


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("a * b %in% c", "1 a b:c a:b:c"),
        ("a / (b + c) - 1", "a a:b a:c"),
        ("(a + b) / c", "1 a b a:b:c"),
        ("(a + b) %in% (c + d)", "1 a:c:d b:c:d"),
        ("b:a + a * b", "1 a b b:a"),
        ("-1 + . - d - e + a:.", "a b c a:b a:c a:d a:e"),
        ("a + (b - 1)", "a b"),
        ("a - (b - 1)", "1 a"),
        ("(1 + a) * b", "1 a b a:b"),
        ("a + -1", "a"),
        ("(a + b + c) ** 2 - a:b", "1 a b c a:c b:c"),
        ("(a > 0):b + (a>0) + (a < 0 | b < 0) + c %% 2", "1|a > 0|a < 0 | b < 0|c %% 2|a > 0:b"),
    ],
)
def test_terms_expand(text, want):
    assert ("|" if "|" in want else " ").join(terms_of(text)) == want


def random_terms(random, depth):
    if not depth or random.random() < 0.2:
        return random.choice([*"abcde"] * 4 + ["1", "0", "-1", "."])
    left, right = (random_terms(random, depth - 1) for _ in range(2))
    if random.random() < 0.1:
        return f"({left} + {right} + {random.choice([*'abcde'])})^{random.integers(2, 5)}"
    text = f"{left} {random.choice([*'+++-:**/', '%in%'])} {right}"
    return f"({text})" if random.random() < 0.5 else text


@needs_r
@pytest.mark.parametrize("seed", seeds(1))
def test_terms_are_rs(seed):
    random = np.random.default_rng(seed)
    texts = [random_terms(random, 3) for _ in range(400)]
    answer = (
        "with(attributes(terms(as.formula(paste('y ~', gsub('.', '(a+b+c+d+e)', text, fixed = TRUE"
        "))))), c(rep('1', intercept), term.labels))"
    )
    refused = 0
    for text, words in ask_r(answer, texts):
        try:
            got = terms_of(text)
        except FormulaError:  # where R drops a variable in silence, as in 1 * a
            refused += 1
            continue
        assert [set(term.split(":")) for term in got] == [set(w.split(":")) for w in words], text
    assert refused < len(texts) / 2


def shape(node):
    parts = [shape(part) for part in node.parts]
    return node.text if not parts else parts[0] if node.kind == "group" else (node.text, *parts)


@pytest.mark.parametrize(
    ("text", "tree", "refusal"),
    [
        ("y ~ a; zero ~ b", (";", ("~", "y", "a"), ("~", "zero", "b")), "no parameter 'zero'"),
    ],
)
def test_other_packages_models_are_read_and_refused(text, tree, refusal):
    assert shape(Parser(text, tokenize(text), NAMES, in_expression=False).tree()) == tree
    with pytest.raises(FormulaError, match=refusal):
        parse(text, NAMES)


@pytest.mark.parametrize(
    ("old", "meaning"),
    [
        ("I(3 * k %% 2)", "I((3 * k) %% 2)"),
        ("I(10 * k %/% 3)", "I((10 * k) %/% 3)"),
        ("I(k + k%in%0:2)", "I((k + k) %in% 0:2)"),
        ("I(k %in% -1:2)", "I(k %in% -(1:2))"),
        ("cut(k, 1:3^2)", "cut(k, (1:3)^2)"),
        ("I(`a %% 1:2`.str[1:3] == '%in% 1:2')", "I(`a %% 1:2`.str[1:3] == '%in% 1:2')"),
    ],
)
def test_a_respelled_text_means_what_it_meant(old, meaning):
    assert Expression.read(respell(old), ["k"]) == Expression.read(meaning, ["k"])


def test_a_condition_names_only_columns_that_exist():
    with pytest.raises(FormulaError, match="Did you mean 'meals'"):
        parse_condition("`meal` > 40", ("meals",))
    with pytest.raises(FormulaError, match="write =="):
        parse_condition("meals = 40", ("meals",))


def test_a_long_sum_is_read_like_a_dot():
    names = ("y", *(f"x{j}" for j in range(5000)))
    typed, dotted = parse("y ~ " + " + ".join(names[1:]), names), parse("y ~ .", names)
    assert (typed.variables, typed.terms) == (dotted.variables, dotted.terms)
    assert len(typed.terms) == 5001
