"""What a reader of a fit with absorbed effects must be told."""

import numpy as np

from glmfit.absorbed.connections import Span
from glmfit.absorbed.joint import JointLikelihood
from glmfit.design import Rows
from glmfit.errors import warn
from glmfit.formula import Spec
from glmfit.formula.encoding.levels import Levels
from glmfit.support.arrays import Array

# With T trials to an effect, slopes are too large by about 1 / (T - 1) (Neyman and Scott, 1948).
FEW_TRIALS, MANY_GROUPS = 20, 10
COSTLY_LEVELS = 1500  # in a second factor: from here, its dense block takes seconds


def suggest_absorbing(spec: Spec) -> None:
    """Warns before a fit that has several large ordinary factors."""
    if len(spec.names) < 2 * COSTLY_LEVELS:
        return
    large = [
        spec.formula.term_name(term)
        for term, at in spec.columns.terms.items()
        if at.stop - at.start >= COSTLY_LEVELS
        and all(isinstance(spec.encodings[v], Levels) for v in term)
    ]
    if len(large) > 1 and not spec.formula.submodels:
        warn(
            "Several large factors take much time and memory as ordinary terms. If you need no "
            f"errors for their levels, absorb them: write y ~ x | {' + '.join(large)}.",
            UserWarning,
        )


def notes_on(joint: JointLikelihood, is_fitted: Array, left: Span) -> tuple[str, ...]:
    """`left` is the span of the effects in the rows that are not set aside."""

    def sums(rows: Rows) -> tuple[float, float]:
        weights = joint.weights(rows)
        trials = rows.repeats * (1 if rows.trials is None else rows.trials)
        return rows.repeats[weights == 0].sum(), trials[weights > 0].sum()

    notes, is_binary = [], joint.response.kind == "binary"
    aside, trials = joint.data.total(sums) if joint.drifts or is_binary else (0, 0)
    if aside:
        notes.append(
            f"Set aside: {aside:,.0f} of the rows are predicted perfectly, as where a group's "
            f"responses are all 0, and say nothing of the slopes. {np.sum(~is_fitted):,} of the "
            "groups have no other rows, and so no finite effect."
        )
    if left.rank <= is_fitted.sum() - len(joint.design.levels.parts):
        notes.append(
            "The absorbed factors are nested, or fall into sets that no row connects, so some "
            "differences between their effects are arbitrary. The slopes are not affected."
        )
    is_linear = joint.response.link.known_as == "identity"
    if is_binary and not is_linear and left.rank >= MANY_GROUPS and trials < FEW_TRIALS * left.rank:
        notes.append(
            f"With only {trials / left.rank:.1f} trials to each absorbed effect, the slopes are "
            "biased away from 0, and more groups would not help (the incidental-parameter "
            "problem). A conditional logit has no such bias: write y ~ x + strata(group)."
        )
    return tuple(notes)
