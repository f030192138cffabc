"""Coordinate descent on a quadratic with an elastic-net penalty, by soft thresholding.

These are the "covariance updates" of Friedman, Hastie and Tibshirani (2010).
"""

from glmfit.support.arrays import Array
from glmfit.support.jit import kernel


@kernel
def descend(
    square: Array,
    cross: Array,
    diagonal: Array,
    l1: Array,
    l2: Array,
    b: Array,
    score: Array,
    order: Array,
    accuracy: float,
    sweeps: int,
) -> float:
    """Update b, and the quadratic's score at b, until a sweep gains less than `accuracy`.

    The first three arguments are an `Information`. Returns the gain of the last sweep.
    """
    size, state, gain = len(square), 1, accuracy
    for _ in range(sweeps):
        # Moving a coefficient reads a whole row, so one with little to gain waits its turn.
        slight = gain / len(order)
        gain = 0.0
        # In a fixed order, columns that share a common factor converge far more slowly.
        for place in range(len(order)):
            state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
            other = place + (state * (len(order) - place) >> 32)
            j, order[other] = order[other], order[place]
            order[place] = j
            curvature = square[j, j] if j < size else diagonal[j - size]
            pull = score[j] + curvature * b[j]
            excess = abs(pull) - l1[j]
            new = 0.0
            if excess > 0 and curvature + l2[j] > 0:
                new = (excess if pull > 0 else -excess) / (curvature + l2[j])
            change = new - b[j]
            own = (curvature + l2[j]) * change * change
            gain += own
            if change == 0 or (own < slight and new * b[j] > 0):
                continue
            b[j] = new
            if j < size:
                for k in range(size):
                    score[k] -= change * square[j, k]
                for k in range(len(diagonal)):
                    score[size + k] -= change * cross[k, j]
            else:
                for k in range(size):
                    score[k] -= change * cross[j - size, k]
                score[j] -= change * curvature
        if gain <= accuracy:
            break
    return gain
