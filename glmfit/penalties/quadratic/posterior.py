"""What is known at the optimum: the estimate, its covariance, and that of the random effects."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

import numpy as np

from glmfit.design import GroupEffects, Rows
from glmfit.design.dense_information import DenseInformation
from glmfit.fitting import Estimate, Likelihood
from glmfit.fitting.estimate import Method
from glmfit.fitting.marginal import Integration, Marginal, RandomEffects, VarianceComponent
from glmfit.fitting.refit import positions
from glmfit.inference.goodness import log_likelihood
from glmfit.penalties.quadratic.elimination import Elimination, Placement
from glmfit.penalties.quadratic.estimate import IntegratedEstimate
from glmfit.penalties.quadratic.groupings import GroupedTerm
from glmfit.penalties.quadratic.laplace import Laplace
from glmfit.penalties.quadratic.parameters import Parameters
from glmfit.penalties.quadratic.pattern import (
    congruent,
    dot,
    mapped,
    plus,
    pseudoinverse,
    transposed,
)
from glmfit.penalties.quadratic.search import Height, inverse_root
from glmfit.penalties.quadratic.sums import Sums, TaylorExpansion
from glmfit.support.arrays import Array, to_dense

TRACE = 1e-5


@dataclass(frozen=True, eq=False)
class Posterior:
    laplace: Laplace
    at: Height
    hessian: Array
    nodes: int

    def estimate(self, plain: Estimate) -> Estimate:
        """`plain` has the likelihood of the rows as they came, and what is aliased or separated."""
        likelihood = plain.likelihood.replace(response=self._sums.likelihood.response)
        b, history, (edf, edf1) = self._expansion.effects[-1][:, 0], plain.history, self._edf
        random = self._random_effects() if self._sums.groupings else None
        effects = tuple(self._modes(j, term) for j, term in self._terms)
        given = likelihood.replace(effects=effects)
        point = given(b)
        point.information, point.kind = self._information, "expected"
        shift = self._llf - self.at.value
        history.conclude(plain.likelihood, b, self.at.value)
        history.measures[-1:] = [(self.at.value, -2 * self._expansion.value)]
        history.measures[:] = [(llf + shift, deviance) for llf, deviance in history.measures]
        own = self._sums.pattern.own
        information = DenseInformation.of_square(self._expansion.gram[own, own][..., 0])
        marginal = Marginal(
            self._method,
            self._llf,
            information,
            edf,
            edf1,
            self._std_errors,
            *self._parameters.smoothing(self.at.x),
        )
        inherited = {field.name: getattr(plain, field.name) for field in fields(plain)}
        return IntegratedEstimate(**inherited).replace(
            variance=self._variance(likelihood) if random else None,
            likelihood=given,
            coefficients=b,
            point=point,
            method=Method("BFGS"),
            degrees_of_freedom=float(edf.sum()) if self._precision.any() else None,
            effects=effects,
            marginal=marginal,
            random=random,
        )

    def _modes(self, j: int, term: GroupedTerm) -> GroupEffects:
        modes = (term.to_model @ self._expansion.effects[j][term.columns]).T
        modes = modes.reshape(len(modes), -1, *self._sums.likelihood.response.effect_shape)
        return GroupEffects(self._sums.groupings[j].code, modes, term.varying, 0.0)

    def _variance(self, likelihood: Likelihood) -> Callable[[Rows], Array]:
        covariance = congruent(self._joint.inverse, transposed(self._joint.factors))
        return partial(replace(self._sums, likelihood=likelihood).variances, covariance)

    @property
    def _parameters(self) -> Parameters:
        return self.laplace.parameters

    @property
    def _method(self) -> Integration:
        if self._parameters.penalty.is_restricted:
            return "REML"
        return "ML" if self.nodes > 1 or self._sums.likelihood.is_quadratic else "Laplace"

    @cached_property
    def _sums(self) -> Sums:
        """Under the whole response model, of which the search needed only the likelihood."""
        sums = self._parameters.sums_at(self.at.x)
        response = sums.likelihood.response
        return (
            sums.under(response.with_constants(response.constants)) if response.estimated else sums
        )

    @property
    def _terms(self) -> list[tuple[int, GroupedTerm]]:
        """In the formula's order, each with its grouping's place."""
        terms = [(j, term) for j, each in enumerate(self._sums.groupings) for term in each.terms]
        return sorted(terms, key=lambda pair: pair[1].varying)

    @cached_property
    def _expansion(self) -> TaylorExpansion:
        modes = self.laplace.modes(self.at.x, self.at.expansion, 1e-8)
        found = modes.expansion if modes else self.at.expansion
        # As in any GLM, and in mgcv, the covariance of a smooth has the expected information.
        is_observed = self._sums.groupings or self._sums.likelihood.is_canonical
        return found if is_observed else self._sums.expand(found.effects, "expected")

    @property
    def _is_free(self) -> Array:
        return self._sums.likelihood.is_free

    @cached_property
    def _precision(self) -> Array:
        penalty, scales = self._parameters.penalty, self._parameters.factors(self.at.x)[-1].sum(0)
        precision = np.zeros(len(self._is_free))
        precision[penalty.inner] = penalty.prior / scales**2
        return precision

    @cached_property
    def _joint(self) -> Elimination:
        """The curvature in the random effects and all the coefficients, given the weights."""
        precision = self._precision
        own = np.diag(np.where(precision > 0, precision, 1) ** -0.5)[:, self._is_free]
        # A variance of 0 is given a trace, so that the data's resolution of it shows.
        random = zip(self._parameters.factors(self.at.x), self._parameters.units, strict=False)
        factors = [*(f + np.diag(TRACE * unit * (f.diagonal() == 0)) for f, unit in random), own]
        if len(self._parameters.penalty.inner) == own.shape[1] > 0:
            return self.laplace.curvature(self._expansion.gram, factors)
        return self._curvature(factors, 1.0 * (precision[self._is_free] > 0))

    def _curvature(self, factors: list[Array], prior: Array) -> Elimination:
        placement = Placement(self._sums.pattern, [factor.shape[1] for factor in factors])
        return Elimination(placement, self._expansion.gram, factors, prior)

    @cached_property
    def _given_weights(self) -> Array:
        """The covariance of the last set's spherical effects."""
        own = self._sums.pattern.own
        return self._joint.inverse[own, own][..., 0]

    @cached_property
    def _edf(self) -> Array:
        shrinkage = self._given_weights * (self._precision[self._is_free] > 0)  # I - F
        edf = np.zeros((2, len(self._to_model)))
        edf[:, self._model_places] = 1
        edf[:, self._model_places[self._is_free]] -= (
            shrinkage.diagonal(),
            (shrinkage * shrinkage.T).sum(axis=1),
        )
        return edf

    @cached_property
    def _model_places(self) -> Array:
        """The model coefficient that each working one stands for."""
        design, response = self._sums.likelihood.design, self._sums.likelihood.response
        size = design.layout.size
        runs = response.coefficients(design.layout)
        return positions(
            np.concatenate([k * size + run.columns for k, run in enumerate(runs)]), design.ids
        )

    @cached_property
    def _covariance(self) -> Array:
        """Of the parameters."""
        root = inverse_root(self.hessian)
        return np.asarray(root @ root.T)

    @property
    def _information(self) -> DenseInformation:
        """The inverse of the coefficients' covariance, for a dispersion of 1.

        Beside random effects, the outer ones vary as the marginal likelihood says, and the inner
        ones as the joint does once those are given.
        """
        parameters, free = self._parameters, np.flatnonzero(self._is_free)
        inner, square = parameters.penalty.inner, np.eye(len(self._is_free))
        outer, count = np.setdiff1d(free, inner), parameters.axes.shape[1]

        def precision(axes: Array, spread: Array) -> Array:
            back = np.linalg.inv(axes)
            return back.T @ np.linalg.solve(spread, back)

        if inner.size:
            joint = precision(self._joint.factors[-1][free], self._given_weights)
            square[np.ix_(free, free)] = joint
        if count and self._sums.groupings:
            spread = self._covariance[:count, :count] / parameters.dispersion(self.at.x)
            cross, own = square[np.ix_(inner, outer)], square[np.ix_(inner, inner)]
            explained = cross.T @ np.linalg.solve(own, cross)
            square[np.ix_(outer, outer)] = precision(parameters.axes[outer], spread) + explained
        return DenseInformation.of_square(square)

    @cached_property
    def _llf(self) -> float:
        penalty, value = self._parameters.penalty, self.at.value
        if penalty.prior.any() and self._sums.groupings:
            return self._llf_given_smooths()
        if penalty.is_restricted:  # the flat prior is on the model's coefficients
            flat = penalty.inner[penalty.prior == 0]
            value += np.linalg.slogdet(self._to_model[np.ix_(self._model_places[flat], flat)])[1]
        return float(value)

    def _llf_given_smooths(self) -> float:
        """With only the random effects integrated out, so that it compares with the likelihood of
        a fit that lacks either those or the smooths.
        """
        *factors, own = self._parameters.factors(self.at.x)
        u = mapped(list(map(pseudoinverse, factors)), self._expansion.effects[:-1])
        penalized = dot(u, u) - 2 * self._expansion.value
        spread = self._curvature([*factors, own[:, :0]], np.zeros(0)).log_determinant
        return float(log_likelihood(self._sums.likelihood, penalized) - spread / 2)

    @cached_property
    def _to_model(self) -> Array:
        return to_dense(self._sums.likelihood.design.to_model)

    @cached_property
    def _shifts(self) -> Array:
        """Independent errors of the variance parameters, and what each does to the others."""
        count = self._parameters.axes.shape[1]
        root = np.linalg.cholesky(self._covariance[count:, count:])
        return np.linalg.solve(root, self._covariance[count:])

    def _slopes(self, function: Callable[[Array], Array | float]) -> Array:
        """Along each of those errors, by a complex step."""
        return np.array(
            [function(self.at.x + 1e-30j * shift).imag * 1e30 for shift in self._shifts]
        )

    @property
    def _std_errors(self) -> dict[str, float]:
        errors = np.linalg.norm(self._slopes(self._parameters.constants), axis=0)
        return dict(zip(self._sums.likelihood.response.estimated, errors.tolist(), strict=True))

    def _random_effects(self) -> RandomEffects:
        parameters, likelihood = self._parameters, self._sums.likelihood
        variances = sum(int(each.entries.sum()) for each in self._sums.groupings)
        edf = float(self._edf[0].sum())
        return RandomEffects(
            components=tuple(self._component(j, term) for j, term in self._terms),
            method=self._method,
            nodes=self.nodes,
            dispersion=float(parameters.dispersion(self.at.x)),
            dispersion_errors=self._slopes(lambda x: np.log(parameters.dispersion(x))),
            parameters=variances + (edf if self._precision.any() else round(edf)),
            coefficient_errors=self._slopes(parameters.coefficients) @ self._to_model.T,
            covariance_errors=self._covariance_errors() if likelihood.is_quadratic else None,
        )

    def _component(self, j: int, term: GroupedTerm) -> VarianceComponent:
        parameters, own, joint = self._parameters, self._sums.pattern.own, self._joint

        def root(x: Array) -> Array:
            """In the orthonormal columns."""
            return parameters.factors(x)[j][term.columns] * np.sqrt(parameters.dispersion(x))

        # How the spherical modes follow the coefficients, and how they vary once those are given.
        cross, spread = joint.inverse[j, own], joint.inverse[j, j]
        following = np.linalg.inv(self._given_weights) @ cross
        given = spread - np.einsum("apl,bpl->abl", following, cross)
        following *= (
            self._counts[j] > self._sums.groupings[j].width + 1
        )  # or a file would show rows
        sensitivities = self._to_spherical.T @ following

        phi, factor = parameters.dispersion(self.at.x), term.to_model @ root(self.at.x)
        reliability = np.sqrt(((1 - np.einsum("aal->al", spread)) ** 2).mean(axis=1))
        resolution = (phi * joint.factors[j].diagonal() ** 2 / reliability)[term.columns]
        mean_errors = self._slopes(lambda x: (root(x) ** 2).sum())
        return VarianceComponent(
            root=factor,
            errors=term.to_model @ self._slopes(lambda x: root(x) @ root(x).T) @ term.to_model.T,
            resolution=term.to_model**2 @ resolution,
            mean_variance=np.r_[(root(self.at.x) ** 2).sum(), resolution.sum(), mean_errors],
            conditional_roots=factor @ np.linalg.cholesky(given.transpose(2, 0, 1)),
            sensitivities=np.einsum("ab,bpl->lap", factor / np.sqrt(phi), sensitivities),
        )

    @cached_property
    def _counts(self) -> list[Array]:
        """The rows in each level."""
        sums = self._sums
        found = sums.total(
            lambda rows: tuple(
                bins.sum(1.0 * (rows.weights > 0)) for bins in sums.chunk(rows).levels
            )
        )
        return [counts.whole() for counts in found]

    @cached_property
    def _to_spherical(self) -> Array:
        """From the model's coefficients."""
        places = self._model_places[self._is_free]
        matrix = np.zeros((len(places), len(self._to_model)))
        matrix[:, places] = np.linalg.inv(self._to_model[places] @ self._joint.factors[-1])
        return matrix

    def _covariance_errors(self) -> Array:
        """What each error does to the coefficients' covariance V: dV = N' dΣ N, with N = I - GV."""
        parameters, joint, pattern = self._parameters, self._joint, self._sums.pattern
        columns = []
        for unit in np.eye(len(self._is_free)):
            right = [*(np.zeros(b.shape) for b in self._expansion.effects[:-1]), unit[:, None]]
            solved = joint.solve(mapped(transposed(joint.factors), right))
            n = plus(right, pattern.times(self._expansion.gram, mapped(joint.factors, solved)), -1)
            steadied = map(
                self.laplace.steadied, range(pattern.own), joint.factors, n, solved, strict=False
            )
            columns.append([*steadied, n[-1]])
        phi, own = parameters.dispersion(self.at.x), joint.factors[-1]
        changes = np.multiply.outer(
            self._slopes(parameters.dispersion), own @ self._given_weights @ own.T
        )

        def prior(j: int, x: Array) -> Array:
            factor = parameters.factors(x)[j]
            return np.asarray(factor @ factor.T)

        for j, parts in enumerate(zip(*columns, strict=True)):
            stacked = np.array(parts)
            for change, slope in zip(changes, self._slopes(partial(prior, j)), strict=True):
                change += phi * np.tensordot(slope @ stacked, stacked, ((1, 2), (1, 2)))
        return np.asarray(self._to_model @ changes @ self._to_model.T)
