"""Maximum likelihood over the slopes and the effects, reported as a model of the slopes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmfit.absorbed.connections import Span, span_of, stayers_of
from glmfit.absorbed.estimate import AbsorbedEstimate
from glmfit.absorbed.information import JointInformation
from glmfit.absorbed.joint import JointDesign, JointLikelihood
from glmfit.absorbed.levels import AbsorbedLevels
from glmfit.absorbed.notes import notes_on
from glmfit.absorbed.partialled import Flat, PartialledDesign, PartialledLikelihood
from glmfit.absorbed.separation import STILL, JointSearch, without_perfect_levels
from glmfit.chunks import Source
from glmfit.design import Design, Direction, GroupEffects, Layout
from glmfit.design.information import check_size
from glmfit.errors import ModelError
from glmfit.fitting import (
    Estimate,
    Estimator,
    History,
    Likelihood,
    MaximumLikelihood,
    Method,
    NotConvergedError,
)
from glmfit.fitting.separation.cone import Cone
from glmfit.fitting.start import begin
from glmfit.formula import Spec
from glmfit.formula.encoding.columns import ModelColumns
from glmfit.formula.parsing.groupings import Grouped
from glmfit.response_models import LinkedFamily, ResponseModel
from glmfit.solvers import IRLS, Solver
from glmfit.support.arrays import Array

MOST_SIGNED = 10  # separated slopes whose signs are looked for, at the cost of a fit each


class _Slopes(NamedTuple):
    estimate: AbsorbedEstimate
    aliased: Flat
    infinite: Flat  # flat only in the rows that separation leaves
    is_fitted: Array  # the levels that have any such row


@dataclass(frozen=True)
class Absorbing(Estimator):
    solver: Solver
    levels: AbsorbedLevels
    layout: Layout  # of an intercept and then the formula's columns

    @classmethod
    def of(cls, plain: Estimator, spec: Spec) -> Absorbing:
        """In place of the estimator that the model would have without the effects."""
        formula, grouped = spec.formula, spec.formula.grouped
        if not (
            type(plain) is MaximumLikelihood
            and isinstance(plain.solver, IRLS)
            and plain.start is None
        ):
            raise ModelError(
                "Absorbed effects take no penalty=, start= or gradient solver. Leave it out, or "
                f"add {grouped.name(grouped.absorbed[0])} as an ordinary factor."
            )
        levels = AbsorbedLevels({g: len(spec.groups[g]) for g in grouped.absorbed})
        check_size(levels.size, len(spec.names), "Taking the effects out of the other columns")
        whole = replace(formula, terms=((), *formula.terms), grouped=Grouped())
        layout = ModelColumns(whole, spec.encodings).layout
        return cls(plain.solver, levels, layout)

    def fit(self, likelihood: Likelihood, history: History, spec: Spec | None = None) -> Estimate:
        glm, data = likelihood.response, likelihood.data
        if not isinstance(glm, LinkedFamily):
            raise ModelError(
                f"Effects can be absorbed only with a single linear predictor, and this {glm.name} "
                "model has several. Add the groups as ordinary factors."
            )

        slopes = Design(self.layout, data.extents, centres_slopes=False)
        design = JointDesign(slopes, self.levels, stayers_of(self.levels, data))

        def refit(response: ResponseModel, last: Estimate | None) -> Estimate:
            if last is None:
                joint = without_perfect_levels(JointLikelihood(data, design, glm))
                return self._search(joint, history)
            nearby = last.likelihood.replace(response=response)
            return self._search(nearby, last.history, last.coefficients)

        estimate = self._reported(self._of_slopes(glm.fit(refit)))
        return estimate.replace(method=Method(self.solver.name))

    def _refit(self, full: JointLikelihood, kept: Array, data: Source) -> Estimate:
        return self._reported(self._of_slopes(self._submodel(full, kept, data)))

    def _submodel(self, full: JointLikelihood, kept: Array, data: Source) -> Estimate:
        design = full.design
        slopes = design.slopes.keeping(np.append(True, kept))
        joint = JointLikelihood(
            data, JointDesign(slopes, self.levels, design.stayers), full.response
        )
        return self._search(without_perfect_levels(joint), History())

    def _search(self, joint: Likelihood, history: History, start: Array | None = None) -> Estimate:
        point = begin(joint, None, pilot=False)[0] if start is None else joint(start, "expected")
        slopes = _SlopesHistory(history.on_iteration, history.steps.copy())
        try:
            return JointSearch(joint, self.solver, slopes).run_from(point)
        except NotConvergedError as error:
            raise NotConvergedError(str(error), History()) from None

    def _of_slopes(self, found: Estimate) -> _Slopes:
        joint, information = found.likelihood, _information(found)
        assert isinstance(joint, JointLikelihood)
        columns = PartialledDesign.of(joint.design, information)
        likelihood, b = PartialledLikelihood.at(joint, columns, found.coefficients)
        point = likelihood(b, "expected")

        aliased = infinite = Flat.none(columns)
        if not columns.is_clearly_independent(point.information.dense):
            aliased = Flat.of(joint.replace(drifts=()), columns.layout.kept)
            infinite = Flat.of(joint, aliased.kept) if joint.drifts else infinite
            if (pivots := np.append(aliased.pivots, infinite.pivots)).size:
                start = infinite.pinned(aliased.pinned(found.coefficients))
                found = self._search(joint.holding(pivots), found.history, start)
                columns = PartialledDesign.of(joint.design, _information(found))
            columns = columns.keeping(aliased.kept)
            likelihood, b = PartialledLikelihood.at(joint, columns, found.coefficients)
            if infinite.pivots.size:
                likelihood = likelihood.replace(fixed=~infinite.kept[columns.columns])
            likelihood, b = likelihood.reconditioned(b)
            point = likelihood(b, "expected")
        if not found.on_boundary:
            b = b + point.information.factorization.solve(point.score)

        history = History()
        under: dict[ResponseModel, Likelihood] = {likelihood.response: likelihood}
        for then, slopes, value in found.history.steps:
            # Values at different θ cannot be compared, so each step keeps its own.
            own = under.setdefault(then.response, likelihood.replace(response=then.response))
            slopes = infinite.pinned(aliased.pinned(slopes))[columns.among_slopes]
            history.record(own, likelihood.design.from_plain(slopes), value)
        history.conclude(likelihood, b, point.value)
        estimate = AbsorbedEstimate(
            likelihood,
            b,
            point,
            history,
            on_boundary=found.on_boundary,
            refit=partial(self._refit, joint),
            columns=columns,
            further=np.zeros((0, self.levels.size)),
        )
        return _Slopes(estimate, aliased, infinite, information.totals > 0)

    def _reported(self, slopes: _Slopes) -> Estimate:
        """With the effects, their rank, and what the data leave undetermined."""
        estimate, aliased, infinite, is_fitted = slopes
        likelihood, columns, levels = estimate.likelihood, estimate.columns, self.levels
        joint, design = likelihood.joint, columns.joint
        every = span_of(levels, joint.data, lambda rows: rows.weights)
        left = span_of(levels, joint.data, joint.weights) if joint.drifts else every
        end = likelihood.design.to_plain(estimate.coefficients) @ columns.in_joint[columns.columns]
        end[design.slopes.size :] += likelihood.held
        return estimate.replace(
            dependencies=aliased.basis if aliased.basis.shape[1] else None,
            cone=self._cone(joint, infinite) if infinite.basis.shape[1] else None,
            notes=notes_on(joint, is_fitted, left),
            degrees_of_freedom=every.rank + columns.size,
            effects=_effects(joint, end, is_fitted),
            finite_effects=left.rank,
            limits=(
                *_unseen(design, aliased, every, levels.size),
                *(design.in_model(drift)._replace(is_drift=True) for drift in joint.drifts),
                *(_unseen(design, infinite, left, is_fitted.sum()) if joint.drifts else ()),
            ),
        )

    def _cone(self, joint: JointLikelihood, infinite: Flat) -> Cone:
        """A slope has a sign only if fewer rows are separated without it."""
        basis, design = infinite.basis, joint.design
        signs = np.where(abs(basis).sum(axis=1) > 0, np.nan, 0)
        drifts = np.array([drift[design.slopes.position[1:]] for drift in joint.drifts])
        drifts[abs(drifts) < 0.01] = 0
        for j in np.flatnonzero(np.isnan(signs) & drifts.any(axis=0))[:MOST_SIGNED]:
            kept = design.layout.kept[1:] & (np.arange(len(signs)) != j)
            without = self._submodel(joint, kept, joint.data)
            if _rows_left(without.likelihood) > _rows_left(joint):
                signs[j] = np.sign(drifts[np.flatnonzero(drifts[:, j])[0], j])
        return Cone(basis, sparse.csr_array((0, basis.shape[1])), signs)


def _effects(joint: JointLikelihood, end: Array, is_fitted: Array) -> tuple[GroupEffects, ...]:
    """The first factor has the intercept, and each other's first finite effect is 0."""
    design, infinite = joint.design, np.full(len(is_fitted), np.nan)
    if joint.drifts and not joint.drifts[0][: design.slopes.size].any():
        infinite = joint.drifts[0][design.slopes.size :] * np.inf
    end = end + np.append(np.zeros(design.slopes.size), np.where(is_fitted, 0, infinite))
    first, *others = effects = design.in_model(end).effects
    for values in (part.values for part in others):
        base = np.nan_to_num(values[np.isfinite(values).argmax()], posinf=0, neginf=0)
        values -= base
        first.values[:] += base
    return effects


def _information(found: Estimate) -> JointInformation:
    """With no slope held."""
    joint, information = found.likelihood, found.point.information
    if joint.fixed is not None:
        information = joint.replace(fixed=None)(found.coefficients, "expected").information
    assert isinstance(information, JointInformation)
    return information


def _rows_left(likelihood: Likelihood) -> int:
    return likelihood.data.total(lambda rows: int(np.count_nonzero(likelihood.weights(rows))))


def _unseen(design: JointDesign, flat: Flat, span: Span, levels: int) -> list[Direction]:
    """Directions that some rows do not see, beyond those that no row ever could."""
    found = []
    if len(flat.in_joint):
        blend = np.random.default_rng(0).uniform(1, 2, len(flat.in_joint))
        found.append(design.in_model(blend @ flat.in_joint / STILL))
    if span.rank <= levels - len(design.levels.parts):
        found.append(design.in_model(np.append(np.zeros(design.slopes.size), span.null)))
    return found


class _SlopesHistory(History):
    """It does not keep the effects, of which there may be millions."""

    def record(self, likelihood: Likelihood, coefficients: Array, value: float) -> None:
        super().record(likelihood, coefficients[: likelihood.design.layout.size].copy(), value)

    def conclude(self, likelihood: Likelihood, coefficients: Array, value: float) -> None:
        super().conclude(likelihood, coefficients[: likelihood.design.layout.size].copy(), value)
