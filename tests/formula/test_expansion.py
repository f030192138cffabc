import numpy as np
import pytest

from glmfit.formula.parsing.expansion import _terms, expand


def random_algebra(random, names, depth=2):
    def operand():
        if depth and random.random() < 0.15:
            return f"( {random_algebra(random, names, depth - 1)} )" + " ^ 2" * (
                random.random() < 0.3 and depth == 1
            )
        return f"v{random.integers(12) if random.random() < 0.1 else next(names)}"

    operators = random.choice(
        ["+", "-", "- +", ":", "*", "/"], random.integers(1, 9), p=[0.75, *[0.05] * 5]
    )
    return " ".join([operand(), *(f"{operator} {operand()}" for operator in operators)])


@pytest.mark.parametrize("seed", range(4))
def test_standing_in_for_long_sums_changes_no_term(seed):
    random = np.random.default_rng(seed)
    for _ in range(60):
        algebra = random_algebra(random, iter(range(10_000)))
        assert expand(algebra, algebra) == _terms(algebra, algebra), algebra
