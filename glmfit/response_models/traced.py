"""Response models written as a log-density in plain NumPy, whose derivatives are derived."""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, lru_cache
from typing import Self

import numpy as np

from glmfit.calculus import (
    Constant,
    Expr,
    Program,
    Symbol,
    X,
    closed_inverse,
    compose,
    derivative,
    gradient,
    interior_points,
    substitute,
    terms_in,
    trace,
)
from glmfit.design import Coefficients, Layout, Rows
from glmfit.errors import ModelError
from glmfit.families.links import LINKS, POSITIVE, REALS, Link
from glmfit.families.measures import Interval, Lattice, LogDensity, Measure
from glmfit.response_models.interface import Curvature, Signs
from glmfit.response_models.linked import named_link
from glmfit.response_models.several import SeveralPredictors
from glmfit.support.arrays import Array, Label, Matrix

Y = Symbol("the response")
FAR = 50.0  # stands in for an infinite η, to the last digit
FLAT = 1e-4  # the slope and curvature below which a row is all but at its limit
MOST_STEPS = 300  # to a single row's best fit

# Where to start some predictors, by their numbers: at a constant, or at a function of y, which is
# NaN for the rows that should have no say.
type Guess = Mapping[int, float | Callable[[Array], Array]]


class TracedModel(SeveralPredictors):
    """A response model of your own: subclass this, and pass an instance as `family=`.

    Attributes:
        name: What summaries call it.
        parameters: The link of each parameter. The first takes the formula, and each other is a
            constant unless it has one too, as in `"y ~ x; scale ~ z"`.
        support: The least and greatest y.
        is_discrete: Whether y is a whole number.

    Write `log_density` and `expectation` in plain NumPy, and `variance` for Pearson residuals.
    They take the parameters in order.

    >>> import glmfit
    >>> class Exponential(glmfit.TracedModel):
    ...     name, parameters, support = "exponential", {"rate": "log"}, (0, np.inf)
    ...     def log_density(self, y, rate):
    ...         return np.log(rate) - rate * y
    ...     def expectation(self, rate):
    ...         return 1 / rate
    >>> glmfit.glm("y ~ 1", {"y": [1, 2, 9]}, Exponential()).params.round(3).to_dict()
    {'Intercept': -1.386}
    """

    parameters: Mapping[str, str | Link]
    support = REALS
    is_discrete = False
    log_density: Callable[..., Array]
    expectation: Callable[..., Array]
    variance: Callable[..., Array]

    is_canonical = can_separate = True  # no information is used but the observed
    is_concave = False
    divides_dispersion = False  # whether prior weights do so, as in a GLM. Then η[1] is log φ
    separation_cause = "Separation: the likelihood is highest with a parameter at its limit"
    separation_remedy = "Merge rare levels, or take terms out of that parameter's formula."

    @property
    def title(self) -> str:
        return "Distributional regression"

    def remedy_at(self, limits: Mapping[str, int]) -> str:
        own = [self.limit_advice(name, sign) for name, sign in limits.items()]
        has_terms = not (all(limits.values()) and any(own))
        return " ".join(filter(None, [*own, self.separation_remedy * has_terms]))

    def limit_advice(self, parameter: str, sign: int) -> str:
        """What it means that one parameter is at its limit, if there is more to say."""
        return ""

    # The declaration, as expressions in y and the predictors

    @cached_property
    def links(self) -> dict[str, Link]:  # type: ignore[override]
        parameters = getattr(self, "parameters", None)
        is_named = isinstance(getattr(self, "name", None), str) and isinstance(parameters, Mapping)
        if not (is_named and parameters and all(str(name).isidentifier() for name in parameters)):
            raise ModelError(
                f"{type(self).__name__} needs a name, and a link for each parameter, as in "
                "parameters = {'location': 'identity', 'scale': 'log'}."
            )
        return {name: named_link(link or "") for name, link in parameters.items()}  # type: ignore[misc]

    @cached_property
    def link(self) -> Link:  # type: ignore[override]
        return next(iter(self.links.values()))

    @cached_property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (len(self.links),)

    @cached_property
    def further(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.links)[1:]

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        """Each parameter's η."""
        return tuple(map(Symbol, self.links))

    @cached_property
    def domains(self) -> list[tuple[float, float]]:
        """The open interval of each η."""
        return [link.predictor_domain for link in self.links.values()]

    @cached_property
    def log_density_expr(self) -> Expr:
        return self._traced("log_density", Y)

    @cached_property
    def mean_exprs(self) -> tuple[Expr, ...]:
        """One for each outcome."""
        return (self._traced("expectation"),)

    @cached_property
    def variance_expr(self) -> Expr:
        return self._traced("variance")

    def _traced(self, method: str, *data: Symbol) -> Expr:
        if not hasattr(self, method):
            arguments = ", ".join(["self", *["y"] * len(data), *self.links])
            raise ModelError(f"This needs the {self.name} family's {method}({arguments}). Add it.")
        subject = f"The {method}() of {self.name!r}"
        expr = trace(getattr(self, method), subject, (*data, *self.symbols))
        pairs = zip(self.symbols, self.links.values(), strict=True)
        return substitute(expr, {eta: compose(link.mean_expr, eta) for eta, link in pairs})

    def evaluate(self, exprs: tuple[Expr, ...], eta: Array, y: Array | float = 0.0) -> list[Array]:
        """Each in every row. A predictor that is the same in all is worked on once."""
        if np.isinf(eta).any():
            eta = self.finite(eta)
        inputs = [
            row[0] if row.size and row[0] == row[-1] and not np.ptp(row) else row for row in eta
        ]
        with np.errstate(all="ignore"):
            values = _program(exprs, self.symbols).run(y, *inputs)
        return [value if np.ndim(value) else np.full(eta.shape[1], value) for value in values]

    def finite(self, eta: Array) -> Array:
        return np.where(np.isinf(eta), FAR * np.sign(eta), eta)

    def derivatives(self, y: Array, eta: Array, *wanted: tuple[int, ...]) -> list[Array]:
        """Of each row's log-density: (0,) is its score in the first η, and () its value.

        That leaves out terms in y alone. Any order will do, such as (0, 0, 1).
        """
        exprs = _derivatives(self.log_density_expr, self.symbols, wanted)
        return self.evaluate(exprs, eta, y)

    # The likelihood

    def coefficients(self, layout: Layout) -> list[Coefficients]:
        sections = (np.array(own, np.intp) for own in layout.sections)
        return list(map(Coefficients, sections, np.eye(self.predictors), strict=True))

    def penalized_coefficients(self, layout: Layout) -> list[Coefficients]:
        raise self.lacks("An elastic net", "a concave likelihood")

    def coefficient_names(self, columns: list[str]) -> list[str]:
        return columns

    def add_offset(self, eta: Array, offset: Array) -> None:
        eta[0] += offset

    def statistic(self, y: Array) -> Array:
        return y if not self.is_discrete or (y == np.rint(y)).all() else np.where(y % 1, np.nan, y)

    def allows(self, y: Array, t: Array) -> Array:
        (value,) = self.evaluate((self.log_density_expr,), self._ordinary(len(y)), y)
        return (t >= self.support[0]) & (t <= self.support[1]) & np.isfinite(value)

    def describe_support(self) -> str:
        what, (low, high) = "whole y" if self.is_discrete else "y", self.support
        return f"It needs {what} from {low:g} to {high:g}, at which its log-density is finite."

    def doubt(self, whole_responses: bool, whole_weights: bool | None) -> str | None:
        is_doubtful = whole_weights is False and not self.divides_dispersion
        return "the weights are not counts of rows" if is_doubtful else None

    def weighted(self, rows: Rows, eta: Array) -> tuple[Array, Array | None]:
        if not self.divides_dispersion or rows.weight is rows.frequency:
            return eta, rows.weight
        eta, repeats = eta.copy(), rows.repeats
        eta[1] -= np.log(np.where(repeats > 0, rows.priors, 1))
        return eta, repeats

    def with_sampling_weights(self) -> Self:
        model = copy.copy(self)
        model.divides_dispersion = False
        return model

    def row_terms(
        self, t: Array, eta: Array, escaped: Array | None
    ) -> tuple[Array, Array, Curvature]:
        eta = eta if escaped is None else self.at_limit(t, eta, escaped)
        count, pairs = self.predictors, self.pairs
        value, *rest = self.derivatives(t, eta, (), *zip(range(count)), *pairs)
        for row, (low, high) in zip(eta, self.domains, strict=True):
            if (low, high) != REALS:
                value = np.where((low < row) & (row <= high), value, -np.inf)
        hessian = dict(zip(pairs, rest[count:], strict=True))
        return value, np.array(rest[:count]), lambda a, b: -hessian[a, b]

    def unit_deviance(self, t: Array, eta: Array, escaped: Array | None = None) -> Array:
        """With no finite saturated likelihood to measure from, it is -2 times the log-density."""
        eta = eta if escaped is None else self.at_limit(t, eta, escaped)
        return -2 * self.evaluate((self.log_density_expr,), eta, t)[0]

    def risks(self, t: Array, eta: Array, change: Array) -> tuple[Array, Array]:
        """A predictor in the units of y may move any distance."""
        in_units = ("identity", "inverse", "sqrt", "inverse_squared")
        is_bare = [[link.known_as not in in_units] for link in self.links.values()]
        return abs(self.margins(t, change * is_bare)), abs(self.margins(t, eta))

    def guesses(self, average: float, sample: Array) -> list[Guess]:
        """Starts, likeliest first, given the mean of y and some of its values.

        A predictor that one leaves out starts at its best constant.
        """
        others = dict(zip(self.symbols[1:], map(Constant, self._ordinary(1)[1:, 0]), strict=True))
        mean = substitute(self.mean_exprs[0], {self.symbols[0]: X, **others})
        if (inverse := closed_inverse(mean, self.domains[0])) is None:
            return [{}]
        eta_of = Program(inverse)
        centre = float(np.nan_to_num(eta_of(average), posinf=0, neginf=0))
        return [{0: lambda y: np.nan_to_num(eta_of(y), False, centre, centre, centre)}, {0: centre}]

    def _ordinary(self, rows: int) -> Array:
        """Predictors that are nowhere near a limit."""
        return np.outer([interior_points(domain, 0.3) for domain in self.domains], np.ones(rows))

    # The mean, and the distribution

    def mean(self, eta: Array) -> Array:
        means = self._exactly(self.mean_exprs, eta)
        return means if self.outcomes[1:] else means[0]

    def _exactly(self, exprs: tuple[Expr, ...], eta: Array) -> Array:
        """With no stand-in for an infinite η, unless the limit is of the form 0 × ∞."""
        values = np.array(self.evaluate(exprs, eta))
        if not np.isinf(eta).any():
            return values
        exact = _program(exprs, self.symbols).stacked(0.0, *eta)
        return np.where(np.isnan(exact), values, exact)

    @cached_property
    def mean_link(self) -> Link:
        if self.mean_exprs == (compose(self.link.mean_expr, self.symbols[0]),):
            return self.link
        low, high = self.support
        keeps_range = {(0, 1): "logit", POSITIVE: "log"}.get((low, high), "identity")
        return LINKS["identity" if self.outcomes[1:] else keeps_range]

    def mean_gradient(self, eta: Array, outcome: int = 0) -> Array:
        slopes = self._exactly(_gradient(self.mean_exprs[outcome], self.symbols), eta)
        return np.where(np.isinf(eta), 0.0, slopes)

    def response_variance(self, eta: Array) -> Array:
        return self.evaluate((self.variance_expr,), eta)[0]

    def deviance_residuals(self, t: Array, eta: Array) -> Array:
        """With the other parameters held, as in Ferrari and Cribari-Neto (2004)."""
        if self.outcomes[1:]:
            return super().deviance_residuals(t, eta)
        if not self.mean_gradient(self._ordinary(1))[0].any():
            raise self.lacks("A deviance residual", "a first parameter that moves the mean")
        eta = self.finite(eta)
        best = self.saturated_eta(t, eta)
        gain = self.derivatives(t, best, ())[0] - self.derivatives(t, eta, ())[0]
        return np.copysign(np.sqrt(2 * np.maximum(gain, 0)), self.mean(best) - self.mean(eta))

    def saturated_eta(self, t: Array, eta: Array) -> Array:
        """With each row's first predictor at its best, by Newton's method. NaN if there is none."""
        eta, (low, high) = eta.copy(), self.domains[0]
        value, score, curvature = self.derivatives(t, eta, (), (0,), (0, 0))
        at, longest = np.arange(len(t)), np.full(len(t), np.inf)
        for _ in range(MOST_STEPS):
            # Where the likelihood is nearly straight, a step is to gain at most what there is.
            bend = np.maximum(abs(curvature), score**2 / (4 + 4 * abs(value)))
            step = np.clip(score / np.maximum(bend, 1e-300), -longest, longest)
            is_open = score * step > 1e-15
            at, step, value, score, curvature = (
                each[is_open] for each in (at, step, value, score, curvature)
            )
            if not at.size:
                break
            tried = eta[:, at]
            tried[0] += step
            found = np.array(self.derivatives(t[at], tried, (), (0,), (0, 0)))
            is_inside = (low < tried[0]) & (tried[0] < high) & np.isfinite(found).all(axis=0)
            is_better = is_inside & (found[0] > value)
            eta[:, at[is_better]] = tried[:, is_better]
            value, score, curvature = np.where(is_better, found, [value, score, curvature])
            longest = abs(step) * np.where(is_better, 4, 0.25)
        eta[0, at] = np.nan
        return eta

    def link_scale(self, eta: Array) -> dict[Label, Array]:
        return dict(zip(self.links, eta, strict=True))

    def information_slopes(
        self, t: Array, eta: Array, weight: Array | None, escaped: Array | None = None
    ) -> Iterator[Array | Curvature]:
        eta = eta if escaped is None else self.at_limit(t, eta, escaped)
        weight = np.ones(len(t)) if weight is None else weight

        def slope(k: int) -> Curvature:
            @cache
            def entry(a: int, b: int) -> Array:
                (third,) = self.derivatives(t, eta, tuple(sorted((a, b, k))))
                return -np.where(weight > 0, third, 0) * weight

            return entry

        return map(slope, range(self.predictors))

    def values(self, eta: Array) -> list[Array]:
        """Of each parameter, with finite stand-ins for limits."""
        pairs = zip(self.links.values(), self.finite(eta), strict=True)
        return [link.inverse(row) for link, row in pairs]

    @property
    def has_best_fit(self) -> bool:
        return self.is_discrete

    @cached_property
    def is_of_counts(self) -> bool:
        y = np.array([0.0, 1.0, 2.0, 0.5])
        is_allowed = self.allows(y, self.statistic(y)).tolist()
        return is_allowed == [True, True, True, False] and self.support[0] <= 0

    @property
    def measure(self) -> Measure:
        return (Lattice if self.is_discrete else Interval)(*self.support)

    def tail(self, y: Array, eta: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        """A weight multiplies a row's log-likelihood, and leaves its distribution as it is."""
        return self.measure.tail(self._density(eta), y, upper, strictly)

    def sample(self, eta: Array, precision: Array, random: np.random.Generator) -> Array:
        return self.measure.sample(self._density(eta), eta.shape[1], random)

    def probability(self, count: float, eta: Array) -> Array:
        if not self.is_of_counts:
            return super().probability(count, eta)
        return np.exp(self.evaluate((self.log_density_expr,), eta, np.full(eta.shape[1], count))[0])

    def _density(self, eta: Array) -> LogDensity:
        program, eta = _program((self.log_density_expr,), self.symbols), self.finite(eta)
        return lambda y, rows: np.nan_to_num(program(y, *eta[:, rows]), False, *[-np.inf] * 3)

    # Limits. Each η may tend to either infinity, in the rows whose likelihood levels off there.
    # Unlike those of a GLM, such rows need not all gain: it is their sum that does.

    def margins(self, t: Array, eta: Array) -> Array:
        return np.concatenate([eta, -eta])

    def drifting(self, t: Array, eta: Array, change: Array, escaped: Array | None) -> Array:
        """Those that are far out, where the likelihood is level, and are not on their way back."""
        is_level = self._flatness(t, eta, abs(eta)) < FLAT
        is_out = (abs(eta) > 3) & ((np.sign(eta) * change > -0.1) | (abs(eta) > FAR / 2))
        signs = np.sign(eta) * (is_level & is_out)
        if escaped is not None:
            signs = np.where(_signs(escaped), _signs(escaped), signs)
        for k in np.flatnonzero(signs.any(axis=1)):  # another's limit may leave it undetermined
            others = signs * (np.arange(len(signs)) != k)[:, None]
            signs[k] *= self._matters(t, others)[k]
        return self.margins(t, signs) > 0

    def anchors(self, t: Array, escaping: Array) -> Curvature:
        signs = _signs(escaping)
        held = self._matters(t, signs) & (signs == 0)
        return lambda a, b: held[a] * float(a == b)

    def _matters(self, t: Array, signs: Array) -> Array:
        """Which predictors still bear on each row, once some have gone to infinity."""
        return ~(self._flatness(t, self.pushed(self._ordinary(len(t)), signs), 1.0) < 1e-14)

    def _flatness(self, t: Array, eta: Array, reach: Array | float) -> Array:
        """The most that a quadratic would let ℓ change, if one η moved by this much."""
        _, score, information = self.row_terms(t, eta, None)
        curvature = np.array([information(k, k) for k in range(len(eta))])
        return abs(score) * reach + abs(curvature) * reach**2 / 2

    def pushed(self, eta: Array, signs: Array) -> Array:
        """With the predictors that have a sign at their limits. An unknown sign is NaN."""
        return np.where(signs == 0, eta, np.where(signs == 0, 1, signs) * np.inf)

    def at_limit(self, t: Array, eta: Array, escaped: Array) -> Array:
        return self.pushed(eta, _signs(escaped))

    def in_the_limit(self, eta: Array, rows: Array, forms: list[Matrix], signs: Signs) -> Array:
        eta[:, rows] = self.pushed(eta[:, rows], np.array(list(map(signs, forms))))
        return eta

    def probe(self, eta: Array | None = None) -> tuple[Array, Array]:
        eta = self._ordinary(3) * [1, 0.5, 1.5] if eta is None else eta
        if eta.size != 3 * self.predictors:
            return eta, np.zeros(0)
        eta, y = eta.reshape(-1, 3), interior_points(self.support, [-0.5, 0.4, 1.3])
        exprs = (self.log_density_expr, *self.mean_exprs)
        return eta, np.ravel(self.evaluate(exprs, eta, y.round() if self.is_discrete else y))


def _signs(escaping: Array) -> Array:
    up, down = np.split(escaping, 2)
    return 1.0 * up - down


@lru_cache(maxsize=256)
def _program(exprs: tuple[Expr, ...], symbols: tuple[Symbol, ...]) -> Program:
    return Program(*exprs, inputs=(Y, *symbols))


@lru_cache(maxsize=256)
def _gradient(expr: Expr, symbols: tuple[Symbol, ...]) -> tuple[Expr, ...]:
    return tuple(gradient(expr, symbols))


@lru_cache(maxsize=256)
def _derivatives(
    expr: Expr, symbols: tuple[Symbol, ...], wanted: tuple[tuple[int, ...], ...]
) -> tuple[Expr, ...]:
    @cache
    def by(order: tuple[int, ...]) -> Expr:
        return derivative(by(order[:-1]), symbols[order[-1]]) if order else terms_in(expr, symbols)

    return tuple(map(by, wanted))
