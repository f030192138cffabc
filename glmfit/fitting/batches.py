"""Shuffled batches of rows, for stochastic gradient ascent."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from glmfit.chunks import Memory, Source
from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.solvers.objective import Minibatch
from glmfit.support.arrays import Array


def shuffled_batches(
    data: Source, score: Callable[[Rows, Array], Array], size: int, random: np.random.Generator
) -> Iterator[Minibatch]:
    if not isinstance(data, Memory):
        raise ModelError("batch_size needs data in memory. Leave it out, or use solver='irls'.")
    order = random.permutation(data.count)
    for first in range(0, len(order), size):
        rows = data.rows.select(order[first : first + size])
        rows.is_large = False
        yield rows.count / len(order), partial(score, rows)
