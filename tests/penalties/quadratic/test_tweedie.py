import glmfit
from tests.support import assert_close, dataset


def test_the_power_is_estimated_beside_a_random_effect():
    """The numbers are glmmTMB's."""
    data = dataset("quine").assign(g=lambda d: d.index // 5)
    fit = glmfit.glm("days ~ eth + (1 | g)", data, "tweedie", method="Laplace")
    found = fit.llf, fit.power, fit.variance_components().estimate.item()
    assert_close(found, [-549.60188, 1.420452, 0.469859], 1e-5)
