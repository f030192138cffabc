"""The steps from a(η) to the link, as closed-form algebra."""

from dataclasses import dataclass
from typing import Any

from glmfit.calculus import Expr, X
from glmfit.calculus.differentiation import Implicit
from glmfit.calculus.symbolic import to_sympy
from glmfit.support.optional import require

# What each step is called, and its left-hand side as text and as LaTeX.
STEPS = {
    "log_partition": ("log partition", "a(η)", r"a(\eta)"),
    "mean": ("mean", "μ = a'(η)", r"\mu = a'(\eta)"),
    "curvature": ("variance", "a''(η)", r"a''(\eta)"),
    "link": ("canonical link", "η", r"\eta"),
    "variance": ("variance function", "V(μ)", r"V(\mu)"),
}
NO_CLOSED_FORM = "no closed form; solved numerically"
GREEK = {"eta": "η", "mu": "μ"}


@dataclass(frozen=True, repr=False)
class Derivation:
    """SymPy expressions in `eta` and `mu`. The last two are None if a' has no closed inverse."""

    name: str
    log_partition: Any
    mean: Any
    curvature: Any
    link: Any
    variance: Any

    @classmethod
    def of(cls, name: str, partition: Expr, link: Expr) -> "Derivation":
        sympy = require("sympy", "derivation()")
        eta, mu = sympy.symbols("eta mu", real=True)
        a = to_sympy(partition, {X: eta})
        mean = _shortest(sympy, sympy.diff(a, eta))
        curvature = _shortest(sympy, sympy.diff(mean, eta))
        if isinstance(getattr(link, "function", None), Implicit):
            return cls(name, a, mean, curvature, None, None)
        inverse = sympy.logcombine(to_sympy(link, {X: mu}), force=True)
        # dμ/dη is the variance, and the reciprocal of dη/dμ.
        variance = _shortest(sympy, 1 / sympy.diff(inverse, mu))
        return cls(name, a, mean, curvature, inverse, variance)

    def __repr__(self) -> str:
        lines = [f"{self.name}: p(y; η) = b(y) exp(η T(y) - a(η))"]
        for step, (title, left, _) in STEPS.items():
            value = getattr(self, step)
            if value is None:
                lines.append(f"  {title:19}{NO_CLOSED_FORM}")
            else:
                text = str(value.subs({s: type(s)(GREEK[s.name]) for s in value.free_symbols}))
                lines.append(f"  {title:19}{left} = {text.replace('**', '^')}")
        return "\n".join(lines)

    def _repr_latex_(self) -> str:
        latex = require("sympy", "derivation()").latex
        lines = [
            rf"&\text{{{title}}} & {left} &"
            + (rf"\quad\text{{{NO_CLOSED_FORM}}}" if value is None else f"= {latex(value)}")
            for step, (title, _, left) in STEPS.items()
            for value in [getattr(self, step)]
        ]
        return "$$\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}$$"


def _shortest(sympy: Any, expr: Any) -> Any:
    """The plainest of a few spellings. `simplify` would turn exponentials into cosh."""
    spellings = [expr, sympy.factor(expr), sympy.powsimp(sympy.factor(expr))]
    shortest = min(spellings, key=lambda spelling: len(str(spelling)))
    factor, *rest = sympy.Mul.make_args(shortest)
    if factor.is_negative and rest and rest[-1].is_Add:  # μ (1 - μ), not -μ (μ - 1)
        return sympy.Mul(-factor, *rest[:-1], -rest[-1])
    return shortest
