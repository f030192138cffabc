"""The steps from a(η) to the link, as closed-form algebra."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from glmfit.calculus import Expr, Symbol, X
from glmfit.calculus.symbolic import Symbolic, to_sympy
from glmfit.support.optional import require

# What each step is called, and its left-hand side as text and as LaTeX.
STEPS = {
    "log_partition": ("log partition", "a(η)", r"a(\eta)"),
    "mean": ("mean", "μ = a'(η)", r"\mu = a'(\eta)"),
    "curvature": ("variance", "a''(η)", r"a''(\eta)"),
    "link": ("canonical link", "η", r"\eta"),
    "variance": ("variance function", "V(μ)", r"V(\mu)"),
}
VECTOR_STEPS = STEPS | {
    "mean": ("mean", "μ = ∇a(η)", r"\mu = \nabla a(\eta)"),
    "curvature": ("covariance", "∇²a(η)", r"\nabla^2 a(\eta)"),
}
NO_CLOSED_FORM = "no closed form; solved numerically"
GREEK = {"eta": "η", "mu": "μ"}


@dataclass(frozen=True, repr=False)
class Derivation:
    """SymPy expressions in `eta` and `mu`. The last two are None if a' has no closed inverse.

    With several parameters they are matrices, in the parameters' names and `mu1`, `mu2`, ...
    """

    name: str
    log_partition: Symbolic
    mean: Symbolic
    curvature: Symbolic
    link: Symbolic | None
    variance: Symbolic | None

    @classmethod
    def of(cls, name: str, partition: Expr, link: Expr | None) -> Self:
        sympy = require("sympy", "derivation()")
        eta, mu = sympy.symbols("eta mu", real=True)
        a = _in_one_piece(to_sympy(partition, {X: eta}))
        mean = _shortest(sympy.diff(a, eta))
        curvature = _shortest(sympy.diff(mean, eta))
        if link is None:
            return cls(name, a, mean, curvature, None, None)
        inverse = sympy.logcombine(to_sympy(link, {X: mu}), force=True)
        # dμ/dη is the variance, and the reciprocal of dη/dμ.
        return cls(name, a, mean, curvature, inverse, _shortest(1 / sympy.diff(inverse, mu)))

    @classmethod
    def of_several(cls, name: str, partition: Expr, parameters: Sequence[Symbol]) -> Self:
        sympy = require("sympy", "derivation()")
        eta = [sympy.Symbol(parameter.name, real=True) for parameter in parameters]
        mu = [sympy.Dummy(f"mu{k + 1}", real=True) for k in range(len(eta))]
        a = _in_one_piece(to_sympy(partition, dict(zip(parameters, eta, strict=True))))
        mean = sympy.Matrix([a]).jacobian(eta).T.applyfunc(_shortest)
        curvature = mean.jacobian(eta).applyfunc(_shortest)
        solution = _solved(mean, eta, mu)
        if solution is None:
            return cls(name, a, mean, curvature, None, None)
        named = {dummy: sympy.Symbol(dummy.name, real=True) for dummy in mu}
        link = sympy.Matrix([solution[parameter] for parameter in eta]).xreplace(named)
        variance = curvature.xreplace(solution).xreplace(named).applyfunc(_shortest)
        return cls(name, a, mean, curvature, link, variance)

    @property
    def _steps(self) -> dict[str, tuple[str, str, str]]:
        return VECTOR_STEPS if self.mean.is_Matrix else STEPS

    def __repr__(self) -> str:
        lines = [f"{self.name}: p(y; η) = b(y) exp(η{' ·' * self.mean.is_Matrix} T(y) - a(η))"]
        for step, (title, left, _) in self._steps.items():
            value = getattr(self, step)
            if value is None:
                lines.append(f"  {title:19}{NO_CLOSED_FORM}")
            else:
                start = f"  {title:19}{left} = "
                lines.append(start + f"\n{' ' * len(start)}".join(_lines(value)))
        return "\n".join(lines)

    def _repr_latex_(self) -> str:
        latex = require("sympy", "derivation()").latex
        lines = [
            rf"&\text{{{title}}} & {left} &"
            + (rf"\quad\text{{{NO_CLOSED_FORM}}}" if value is None else f"= {latex(value)}")
            for step, (title, _, left) in self._steps.items()
            for value in [getattr(self, step)]
        ]
        return "$$\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}$$"


def _lines(value: Symbolic) -> list[str]:
    """As text, with a line for each row of a matrix."""
    for symbol in value.free_symbols:
        stem = symbol.name.rstrip("0123456789")
        value = value.subs(symbol, type(symbol)(GREEK.get(stem, stem) + symbol.name[len(stem) :]))
    return [str(row).replace("**", "^") for row in (value.tolist() if value.is_Matrix else [value])]


def _in_one_piece(formula: Symbolic) -> Symbolic:
    """Undo a split that was made only to keep digits, such as that of I₀(η) into e^|η| and more."""
    sympy = require("sympy", "derivation()")
    if not formula.has(sympy.Abs, sympy.Piecewise):
        return formula
    pieces = sympy.piecewise_fold(formula.rewrite(sympy.Abs, sympy.Piecewise))
    return pieces.replace(
        sympy.Piecewise,
        lambda *pairs: sympy.Piecewise(
            *((sympy.expand_log(piece, force=True), test) for piece, test in pairs)
        ),
    )


def _solved(
    mean: Symbolic, eta: list[Symbolic], mu: list[Symbolic]
) -> dict[Symbolic, Symbolic] | None:
    """η in terms of μ, if the mean is rational in each η or e^η, and there is one solution."""
    sympy = require("sympy", "derivation()")
    unknowns, meanings = sympy.symbols(f"u:{len(eta)}", cls=sympy.Dummy), {}
    for parameter, u in zip(eta, unknowns, strict=True):
        is_exponent = any(call.has(parameter) for call in mean.atoms(sympy.exp))
        meanings[parameter] = sympy.log(u) if is_exponent else u
    equations = list(mean.subs(meanings) - sympy.Matrix(mu))
    if not all(equation.is_rational_function(*unknowns) for equation in equations):
        return None
    numerators = [sympy.together(equation).as_numer_denom()[0] for equation in equations]
    if any(sympy.Poly(each, *unknowns).total_degree() > 2 for each in numerators):
        return None  # SymPy might never finish
    solutions = sympy.solve(equations, unknowns, dict=True)
    if len(solutions) != 1 or len(solutions[0]) < len(eta):
        return None
    plain = {u: _shortest(value) for u, value in solutions[0].items()}
    return {parameter: meaning.subs(plain) for parameter, meaning in meanings.items()}


def _shortest(expr: Symbolic) -> Symbolic:
    """The plainest of a few spellings. `simplify` would turn exponentials into cosh."""
    sympy = require("sympy", "derivation()")
    spellings = [expr, sympy.factor(expr), sympy.powsimp(sympy.factor(expr))]
    shortest = min(spellings, key=lambda spelling: len(str(spelling)))
    factor, *rest = sympy.Mul.make_args(shortest)
    if factor.is_negative and rest and rest[-1].is_Add:  # μ (1 - μ), not -μ (μ - 1)
        return sympy.Mul(-factor, *rest[:-1], -rest[-1])
    above, below = sympy.fraction(shortest)
    if factor.is_negative and below.is_Add:
        return -above / -below
    return shortest
