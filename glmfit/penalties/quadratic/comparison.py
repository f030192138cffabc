"""Likelihood-ratio tests between mixed models, each refitted if its likelihood is another kind."""

from collections.abc import Sequence
from itertools import pairwise

import pandas as pd

from glmfit.design import Design
from glmfit.errors import ModelError
from glmfit.fitting import History, likelihood_for
from glmfit.inference.goodness import Goodness
from glmfit.inference.hypotheses.integrated import by_likelihood, check_random_nested
from glmfit.inference.hypotheses.nesting import FitParts, check_nested
from glmfit.penalties.quadratic.estimator import MarginalLikelihood


def compare_mixed(fits: Sequence[FitParts]) -> pd.DataFrame:
    """Restricted likelihoods are comparable only if the fixed columns are the same, and an exact
    integral is not comparable with Laplace's.
    """
    models = [model for model, _, _ in fits]
    for model in models:
        model.require_trusted_likelihood("A likelihood-ratio test", "wald_test() on the larger fit")
        if model.spec.penalties or model.fixed_effects:
            raise ModelError(
                "Smooth terms, and absorbed effects against random ones, have no likelihood-ratio "
                "test. Use smooths() or anova() on the larger fit, or compare the fits' AIC, with "
                "method='ML' for any that has random terms and no smooth."
            )
    for small, large in pairwise(fits):
        check_nested(small, large)
        check_random_nested(small[0], large[0])
    methods = {model.random.method for model in models if model.random}
    is_restricted = all(model.random and model.names.equals(models[0].names) for model in models)
    is_scalar = all(sum(len(z.names) for z in model.spec.varying) < 2 for model in models)
    is_exact = fits[0][2].likelihood.is_quadratic or (is_scalar and "Laplace" not in methods)
    method = "REML" if is_restricted and methods == {"REML"} else "ML" if is_exact else "Laplace"
    return by_likelihood(models, [_llf(fitted, method) for fitted in fits])


def _llf(fitted: FitParts, method: str) -> float:
    model, training, estimate = fitted
    if model.random and model.random.method != method:
        source, spec = training.source, training.spec
        likelihood = likelihood_for(source, Design(spec.layout, source.extents), model.response)
        estimate = MarginalLikelihood(method).fit(likelihood, History(), spec)
    return Goodness(estimate).llf
