"""The Laplace approximation to the marginal likelihood, and its exact gradient.

With b = Λu, G the observed information in b, and H = Λ'GΛ + I at the conditional modes û,

    log L = (ℓ(Λû) - |û|² / 2) / φ - log |H| / 2

as in Bates, Mächler, Bolker and Walker (2015). The modes move with the parameters, and H with the
modes. One solve, for the adjoint, accounts for that in every parameter.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmfit.fitting.likelihood import LONGEST_MOVE
from glmfit.penalties.quadratic.elimination import Elimination, Placement
from glmfit.penalties.quadratic.parameters import STEP, Parameters
from glmfit.penalties.quadratic.pattern import (
    Blocks,
    Vector,
    both_ways,
    congruent,
    dot,
    inner,
    mapped,
    plus,
    pseudoinverse,
    right_times,
    transposed,
)
from glmfit.penalties.quadratic.search import Height
from glmfit.penalties.quadratic.sums import TaylorExpansion
from glmfit.support.arrays import Array

MOST_STEPS, MOST_HALVINGS = 200, 30
SETTLED = 1e-16  # the Newton decrement of the modes
ROUNDING = 1e-14


class Modes(NamedTuple):
    u: Vector
    expansion: TaylorExpansion  # whose information is that of a point next to them
    curvature: Elimination
    last_step: Vector  # from that point
    decrement: float


@dataclass(frozen=True, eq=False)
class Laplace:
    parameters: Parameters
    is_working: bool = False  # whether it takes the likelihood to be its quadratic expansion
    _last: list[tuple[Blocks, Elimination]] = field(default_factory=list, init=False)

    @cached_property
    def placement(self) -> Placement:
        sums = self.parameters.sums
        widths = [*(each.width for each in sums.groupings), len(self.parameters.penalty.inner)]
        return Placement(sums.pattern, widths)

    def __call__(self, x: Array, near: Height, tolerance: float) -> Height:
        parameters, pattern = self.parameters, self.placement.pattern
        if (modes := self.modes(x, near.expansion, tolerance)) is None:
            return near._replace(x=x, value=-np.inf)
        u, at, curvature = modes[:3]
        factors, phi, sums = curvature.factors, parameters.dispersion(x), parameters.sums_at(x)
        integrated = self.integrated(curvature, at.gram)
        covariance = congruent(integrated.inverse, transposed(integrated.factors))
        if self.is_working or sums.likelihood.is_quadratic:
            slope = [np.zeros(part.shape) for part in at.effects]
            adjoint = [np.zeros(part.shape) for part in u]
        else:
            slope = sums.determinant_slope(plus(at.effects, modes.last_step, -1), covariance)
            adjoint = curvature.solve(mapped(transposed(factors), slope))
        shift = mapped(factors, adjoint)
        pull = plus(plus(slope, at.score, 1 / phi), pattern.times(at.gram, shift), -1)

        in_factors = [pull[j] @ u[j].T + at.score[j] @ adjoint[j].T for j in range(len(u))]
        inverse = dict(both_ways(integrated.inverse))
        for (j, k), block in both_ways(at.gram):
            half = right_times(block, integrated.factors[k])
            in_factors[j] -= np.einsum("abn,cbn->ac", half, inverse[j, k])

        for j, own in enumerate(u[:-1]):
            moments = (own / phi + adjoint[j]) @ own.T + own @ adjoint[j].T
            moments += (inverse[j, j] - np.eye(len(own))[..., None]).sum(axis=2)
            in_factors[j] = self.steadied(j, factors[j], in_factors[j], moments)

        def first_order(x: Array) -> float:
            """All that a constant of the family changes, with the effects held."""
            other = parameters.sums_at(x).expand(at.effects)
            value = other.value / phi + parameters.saturated(x)[0]
            return value - inner(other.gram, covariance) / 2 + dot(shift, other.score)

        in_constants = [
            first_order(x + step) - first_order(x - step) for step in parameters.nudges(x)
        ]
        saturated, in_dispersion = parameters.saturated(x)
        penalized, flat = self._penalized(at, u) / phi, parameters.penalty.flat / 2
        value = penalized + saturated + flat * np.log(2 * np.pi * phi)
        value += dot(slope, modes.last_step) - integrated.log_determinant / 2
        gradient = parameters.gradient(
            x,
            pull[-1][:, 0],
            in_factors,
            np.divide(in_constants, 2 * STEP),
            in_dispersion + flat - penalized,
        )
        rounding = ROUNDING * (at.magnitude / phi + abs(saturated) + integrated.cancellation / 10)
        noise = rounding + modes.decrement + 1e-10
        is_usable = np.isfinite(value + gradient.sum())
        return Height(
            x,
            value if is_usable else -np.inf,
            gradient,
            noise,
            at,
            modes.decrement < SETTLED,
            rounding,
        )

    def steadied(self, j: int, factor: Array, direct: Array, spherical: Array) -> Array:
        """D, from itself and from Λ'D. The first loses its digits where Λ is large, and the second
        says nothing where Λ is 0.
        """
        units = np.diag(self.parameters.units[j] ** 2)
        return np.linalg.solve(factor @ factor.T + units, factor @ spherical + units @ direct)

    def curvature(self, gram: Blocks, factors: list[Array]) -> Elimination:
        """The last is kept, since a change in φ or in the coefficients leaves it as it is."""
        for known, found in self._last:
            if known is gram and all(map(np.array_equal, factors, found.factors, strict=True)):
                return found
        self._last.clear()
        found = Elimination(self.placement, gram, factors, self.parameters.penalty.prior)
        self._last.append((gram, found))
        return found

    def integrated(self, curvature: Elimination, gram: Blocks) -> Elimination:
        """The curvature in those of the inner effects that are integrated out."""
        penalty = self.parameters.penalty
        if penalty.is_restricted or penalty.prior.all():
            return curvature
        factors = [*curvature.factors[:-1], curvature.factors[-1] * penalty.prior]
        return Elimination(self.placement, gram, factors, np.ones(len(penalty.inner)))

    def modes(self, x: Array, near: TaylorExpansion, tolerance: float) -> Modes | None:
        """By Newton's method (PIRLS), from where a nearby expansion puts them."""
        parameters, pattern = self.parameters, self.placement.pattern
        factors, phi, sums = parameters.factors(x), parameters.dispersion(x), parameters.sums_at(x)
        likelihood = sums.likelihood
        zero = [np.zeros(part.shape) for part in near.effects[:-1]]
        zero.append(parameters.coefficients(x)[:, None])

        def effects(u: Vector) -> Vector:
            return plus(zero, mapped(factors, u))

        def share(change: Vector) -> float:
            if likelihood.is_quadratic or likelihood.response.is_bounded:
                return 1.0
            return min(1.0, LONGEST_MOVE / max(abs(part).max(initial=1.0) for part in change))

        curvature = self.curvature(near.gram, factors)
        u = curvature.solve(mapped(transposed(factors), near.moved(pattern, zero).score))
        if self.is_working or likelihood.is_quadratic:
            at = near.moved(pattern, effects(u))
            if not curvature.is_definite:
                return None
            for _ in range(2 if curvature.cancellation > 1e4 else 0):  # iterative refinement
                u = plus(u, curvature.solve(self._score(at, u, factors)))
                at = near.moved(pattern, effects(u))
            if self.is_working or abs(at.value) > 1e-2 * near.height:  # or rounding would show
                return Modes(u, at, curvature, [0 * part for part in zero], 0.0)
        is_near = curvature.is_definite and share(plus(effects(u), near.effects, -1)) == 1
        if not (is_near and np.isfinite((at := sums.expand(effects(u))).value)):
            u = mapped(list(map(pseudoinverse, factors)), plus(near.effects, zero, -1))
            at = sums.expand(effects(u))

        previous = np.inf
        for _ in range(MOST_STEPS if np.isfinite(at.value) else 0):
            if not likelihood.is_quadratic:
                curvature = self.curvature(at.gram, factors)
            guide = curvature
            if not curvature.is_definite:
                guide = self._definite(sums.expand(at.effects, "concave").gram, factors)
            score = self._score(at, u, factors)
            step = guide.solve(score)
            decrement, change = dot(score, step) / phi, mapped(factors, step)
            has_stalled = previous / 4 <= decrement < 1e-8
            if decrement < max(tolerance, SETTLED) or has_stalled or likelihood.is_quadratic:
                if curvature.is_definite:
                    u = plus(u, step)
                    return Modes(
                        u, at.moved(pattern, effects(u)), curvature, change, abs(decrement)
                    )
                if has_stalled:
                    return None
            floor, previous = self._penalized(at, u) - 10 * ROUNDING * at.magnitude, decrement
            for halving in range(MOST_HALVINGS):
                tried = plus(u, step, share(change) / 2**halving)
                if self._penalized(reached := sums.expand(effects(tried)), tried) >= floor:
                    u, at = tried, reached
                    break
            else:
                return None
        return None

    def _definite(self, gram: Blocks, factors: list[Array]) -> Elimination:
        """With more of the prior, if the likelihood curves the wrong way (Levenberg's step)."""
        for ridge in (0.0, *4.0 ** np.arange(30)):
            found = Elimination(self.placement, gram, factors, self.parameters.penalty.prior, ridge)
            if found.is_definite:
                break
        return found

    def _weighted(self, u: Vector) -> Vector:
        return [*u[:-1], self.parameters.penalty.prior[:, None] * u[-1]]

    def _score(self, at: TaylorExpansion, u: Vector, factors: list[Array]) -> Vector:
        return plus(mapped(transposed(factors), at.score), self._weighted(u), -1)

    def _penalized(self, at: TaylorExpansion, u: Vector) -> float:
        return at.value - dot(u, self._weighted(u)) / 2
