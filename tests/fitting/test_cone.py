import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import glmfit
from glmfit.fitting.separation import cone
from tests.support import seeds


@pytest.mark.parametrize("seed", seeds(6))
def test_membership_agrees_with_linear_programming(seed):
    random = np.random.default_rng(seed)
    size = random.integers(2, 9)
    x = random.normal(size=(random.integers(size, 150) + 40, size))
    x = np.round(2 * x) if seed % 2 else x  # then many forms lie on faces
    x[:, 0] *= seed % 3 > 0 or size == 2  # then the recession cone holds a line
    margins = x @ random.normal(size=size)
    x, margins = x[margins != 0], margins[margins != 0]
    generators = (x * np.sign(margins)[:, None])[: max(len(x) - 40, 2)]
    forms = np.vstack([x[-40:], generators[:5], generators[:2].sum(axis=0)])

    def is_inside(form):
        return linprog(form, -generators, np.zeros(len(generators)), bounds=(-1, 1)).fun > -1e-9

    assert cone.DualCone(generators).contains(forms).tolist() == list(map(is_inside, forms))


def test_few_rows_of_a_wide_separated_fit_need_a_problem_of_their_own(monkeypatch):
    x = np.random.default_rng(0).normal(size=(4000, 30))
    data = pd.DataFrame(x).add_prefix("x").assign(y=x @ np.linspace(-1, 2, 30) > 0.3)
    with pytest.warns(glmfit.SeparationWarning):
        fit = glmfit.logit("y ~ .", data[:2000])
    solved, nnls = [], cone.nnls
    monkeypatch.setattr(cone, "nnls", lambda *problem: solved.append(1) or nnls(*problem))
    known = fit.predict(data).dropna()
    assert known.index[:2000].equals(data.index[:2000])
    assert len(known) > 3600
    assert (known == data.y[known.index]).all()
    assert len(solved) < 400
