"""Links, each declared by one function."""

from collections.abc import Callable
from functools import cached_property
from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from glmfit.calculus import (
    Expr,
    Program,
    X,
    derivative,
    functions,
    interior_points,
    invert,
    limit,
    trace,
)
from glmfit.errors import ModelError
from glmfit.support.arrays import Array

REALS = (-np.inf, np.inf)
POSITIVE = (0.0, np.inf)


class Link:
    """A link, declared by `function` (mean to linear predictor) or by `inverse`, not both.

    The other direction and all derivatives are derived. The function must be plain NumPy and
    strictly monotone on `domain`, the interval of its argument, which by default is the widest of
    all reals, the positive reals and (0, 1) on which it is.

    >>> loglog = Link("loglog", lambda mu: -np.log(-np.log(mu)))
    >>> float(loglog.inverse(0.0).round(4))
    0.3679
    """

    def __init__(
        self,
        name: str,
        function: Callable[[Array], ArrayLike] | None = None,
        *,
        inverse: Callable[[Array], ArrayLike] | None = None,
        domain: tuple[float, float] | None = None,
    ) -> None:
        declared = function or inverse
        if not isinstance(name, str) or declared is None or (function and inverse):
            raise ModelError(
                "A Link takes a name and one function: Link('log', np.log), or "
                "Link('log', inverse=np.exp)."
            )
        self._declare(name, trace(declared, f"The link {name!r}"), function is None, domain)

    @classmethod
    def from_mean(cls, name: str, mean: Expr, domain: tuple[float, float] = REALS) -> Link:
        """The link whose inverse is an expression that is known to be monotone."""
        link = cls.__new__(cls)
        link._declare(name, mean, True, domain)
        return link

    def _declare(
        self, name: str, expr: Expr, is_inverse: bool, domain: tuple[float, float] | None
    ) -> None:
        self.name, self._declared, self._is_inverse = name, expr, is_inverse
        self._domain = domain or self._monotone_domain()

    def _monotone_domain(self) -> tuple[float, float]:
        for domain in (REALS, POSITIVE, (0.0, 1.0), (-np.inf, 0.0), (-1.0, 1.0)):
            values = Program(self._declared)(interior_points(domain))
            if np.isfinite(values).all() and values[0] != values[-1]:
                steps = np.diff(values)
                if (steps >= 0).all() or (steps <= 0).all():
                    return domain
        raise ModelError(
            f"The link {self.name!r} is not monotone, so it has no inverse. "
            "Give the interval on which it is, as domain=(low, high)."
        )

    @cached_property
    def mean_expr(self) -> Expr:
        if self._is_inverse:
            return self._declared
        # Newton's method finds μ, and so loses 1 - μ in the tail, which a closed form keeps.
        known = LINKS.get(self.known_as or "", self)
        if known is not self and known.predictor_domain == self.predictor_domain:
            return known.mean_expr
        return invert(self._declared, self._domain)

    @cached_property
    def link_expr(self) -> Expr:
        return invert(self._declared, self._domain) if self._is_inverse else self._declared

    @cached_property
    def predictor_domain(self) -> tuple[float, float]:
        """The values that the linear predictor may take."""
        if self._is_inverse:
            return self._domain
        low, high = sorted(limit(self._declared, self._domain, side) for side in (0, 1))
        return low, high

    @cached_property
    def known_as(self) -> str | None:
        """The name of the built-in link that this one equals, however it is named or spelled.

        >>> Link("mine", lambda p: -np.log(1 / p - 1)).known_as
        'logit'
        """
        if LINKS.get(self.name) is self:
            return self.name
        return next((name for name, link in LINKS.items() if self.agrees_with(link)), None)

    def agrees_with(self, other: Link) -> bool:
        """Whether the other link does the same as this one, wherever this one is defined."""
        if self._is_inverse and self._declared == other.mean_expr and other._domain == REALS:
            return True
        x = interior_points(self._domain, np.linspace(-9.03, 8.97, 37))
        ours = Program(self._declared)(x)
        eta, theirs = (x, other.inverse(x)) if self._is_inverse else (ours, other(x))
        low, high = other.predictor_domain
        return bool(
            low <= eta.min() <= eta.max() <= high and np.allclose(ours, theirs, 1e-9, 1e-14)
        )

    @cached_property
    def _programs(self) -> tuple[Program, Program]:
        return Program(self.link_expr), Program(self.mean_expr)

    def __call__(self, mu: ArrayLike) -> Array:
        """The linear predictor at a mean."""
        return self._programs[0](mu)

    def at_edge(self, mu: ArrayLike) -> Array:
        """The same, but infinite at a pole that rounding keeps finite, as it does the tangent's."""
        eta = self(mu)
        return np.where(abs(eta) > 1e15, np.copysign(np.inf, eta), eta)

    def inverse(self, eta: ArrayLike) -> Array:
        """The mean at a linear predictor."""
        return self._programs[1](eta)

    @cached_property
    def inverse_slope(self) -> Program:
        """dμ/dη, as a function of η."""
        return Program(derivative(self.mean_expr))

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        """A built-in link stays the one object that it is."""
        if LINKS.get(self.name) is self:
            return _built_in, (self.name,)
        return super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"Link({self.name!r})"


def _built_in(name: str) -> Link:
    return LINKS[name]


LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        Link.from_mean("logit", functions.sigmoid(X)),
        Link.from_mean("probit", functions.normal_cdf(X)),
        Link.from_mean("cloglog", 1 - functions.exp(-functions.exp(X))),
        Link.from_mean("cauchit", functions.cauchy_cdf(X)),
        Link.from_mean("log", functions.exp(X)),
        Link.from_mean("identity", X),
        Link.from_mean("inverse", 1 / X),
        Link.from_mean("sqrt", X**2, POSITIVE),
        Link.from_mean("inverse_squared", X**-0.5, POSITIVE),
    )
}
