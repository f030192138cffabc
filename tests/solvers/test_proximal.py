"""The peak of a penalized quadratic."""

import numpy as np
import pytest

from glmfit.design import DenseInformation
from glmfit.solvers.proximal import penalized_peak
from tests.support import seeds


@pytest.mark.parametrize("seed", seeds(20))
def test_one_solve_for_a_ridge_agrees_with_descent(seed):
    random = np.random.default_rng(seed)
    size = random.integers(1, 30)
    x = random.normal(size=(40, size)) + 3 * random.normal(size=(40, 1))
    information = DenseInformation.of_square(x.T @ x)
    score, start = random.normal(size=(2, size))
    l2 = random.exponential(size=size) * random.integers(2)
    solved, descended = (
        penalized_peak(information, score, start, np.full(size, l1), l2, 1e-20, crawls=False)
        for l1 in (0.0, 1e-200)
    )
    np.testing.assert_allclose(solved, descended, atol=1e-9)
    np.testing.assert_allclose(solved[1], l2 * solved[0], atol=1e-9)
