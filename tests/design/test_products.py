"""Each way of holding the cells gives the products of the dense matrix."""

import tracemalloc

import formulaic
import numpy as np
import pytest

import glmfit
from glmfit.design import Design
from glmfit.support.arrays import to_dense
from tests.support import assert_close, assert_same_fit, simulated


@pytest.mark.parametrize("is_large", [False, True], ids=["matrix", "kernels"])
@pytest.mark.parametrize("levels", [4, 150])
@pytest.mark.parametrize(
    "terms", ["x + z + k", "g + h * x + C(w, contr.sum):z", "0 + g + bs(z, df=5) + x"]
)
def test_products(terms, levels, is_large):
    data, random = simulated(3001, levels=levels), np.random.default_rng(0)
    fit = glmfit.glm(f"value ~ {terms}", data)
    source = fit._fitted[0].source
    design = Design(fit._model.spec.layout, source.extents)
    rows = source.rows.select(slice(0, len(data)))
    rows.is_large = is_large
    x = formulaic.model_matrix(terms, data)[fit.params.index].to_numpy() @ to_dense(design.to_model)
    b, v, block = random.normal(size=design.size), random.normal(size=len(data)), design.block(rows)
    assert_close(block.times(design.spread(b)), x @ b, atol=1e-12)
    assert_close(design.collect(block.transposed(v)), v @ x, atol=1e-10)
    bs, vs = random.normal(size=(6, design.size)), random.normal(size=(6, len(data)))
    assert_close(block.times(np.array([design.spread(b) for b in bs])), bs @ x.T, atol=1e-12)
    assert_close([design.collect(sums) for sums in block.transposed(vs)], vs @ x, atol=1e-10)
    empty = design.block(rows.select(np.arange(0)))
    assert not empty.times(design.spread(b)).size
    assert not empty.transposed(v[:0]).any()
    assert_close(design.information(block.gram(v)).to_dense(), x.T * v @ x, atol=1e-10)
    assert_close(design.collect_squares(block.squares(v)), v @ x**2, atol=1e-10)
    left, right = random.normal(size=(2, design.size, 3))
    forms = design.quadratic(rows, np.zeros(1), design.on_cells(left), design.on_cells(right))
    assert_close(forms, (x @ left * (x @ right)).sum(axis=1), atol=1e-10)
    assert_close(to_dense(design.sparse(rows)), x, atol=1e-12)
    assert_close(
        fit.cov_params(),
        fit.scale
        * to_dense(design.to_model)
        @ np.linalg.inv(x.T @ x)
        @ to_dense(design.to_model).T,
        atol=1e-12,
    )


def test_large_data_keep_their_digits_far_from_zero():
    data = simulated(100_000).assign(x=lambda frame: (frame.x * 64).round() / 64)
    near, far = (glmfit.logit("y ~ h * x", frame) for frame in (data, data.assign(x=data.x + 1e9)))
    assert_close(far.params[3:], near.params[3:], 1e-8)
    assert_close(far.bse[3:], near.bse[3:], 1e-7)


def test_rows_picked_on_each_pass_equal_rows_copied(monkeypatch):
    data = simulated(80_000)
    data.loc[::7, "x"] = np.nan
    monkeypatch.setattr("glmfit.formula.encoding.spec.MOST_COPIED", 0)
    assert_same_fit(
        glmfit.logit("y ~ x * g + k", data), glmfit.logit("y ~ x * g + k", data.dropna()), 1e-10
    )


def test_no_dummy_matrix_is_built():
    data = simulated(200_000, levels=2000).astype({"g": "category"})
    tracemalloc.start()
    glmfit.logit("y ~ x + g", data).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000 * 2000 * 8 / 50
