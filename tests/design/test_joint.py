"""Factors that are looked up together give the products of the dense matrix."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmfit
from glmfit.design import Design
from tests.support import seeds


@pytest.mark.parametrize("seed", seeds(12))
def test_products(seed):
    """With uneven factors, codes of every width, slopes by level, and perhaps a diagonal block."""
    random = np.random.default_rng(seed)
    levels = [2, 3, *random.integers(2, 13, random.integers(1, 6)), *[70, 300][: seed % 3]]
    names, rows = [f"f{k}" for k in range(len(levels))], int(random.integers(22_000, 24_000))
    data = pd.DataFrame(random.normal(size=(rows, 10))).add_prefix("x")
    for name, count in zip(names, random.permutation(levels), strict=True):
        unused = int(random.choice([0, 200, 40_000]))
        codes = random.permutation(np.arange(rows) ** random.integers(1, 3) // 7 % count)
        data[name] = pd.Categorical.from_codes(codes, range(count + unused))
    terms = [*names, *data.columns[1 : random.integers(1, 10)], *["f0:x9"] * (seed % 2)]
    terms[1] = random.choice([terms[1], f"C({terms[1]}, contr.sum)"])
    data = data.sort_values(names) if seed % 4 == 0 else data
    fit = glmfit.glm("x0 ~ " + " + ".join(terms), data)

    source = fit._fitted[0].source
    design = Design(fit._model.spec.layout, source.extents)
    whole = source.rows.select(slice(0, rows))
    whole.is_large = True
    block = design.block(whole)
    assert seed % 3 == 2 or not block.joint.is_apart  # two large factors may leave no room
    x = fit.model_matrix().to_numpy() @ design.to_model
    b, v = random.normal(size=(2, design.size)), random.normal(size=(2, rows))
    assert_allclose(block.times(np.array(list(map(design.spread, b)))), b @ x.T, atol=1e-11)
    assert_allclose(list(map(design.collect, block.transposed(v))), v @ x, atol=1e-9)
    assert_allclose(design.information(block.gram(v[0])).to_dense(), x.T * v[0] @ x, atol=1e-9)
