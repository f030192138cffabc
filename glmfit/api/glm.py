"""`glm` and `logit`."""

from typing import TypedDict, Unpack

from glmfit.api.call import caller_names, remembered
from glmfit.api.fit import Fit
from glmfit.api.procedure import (
    PenaltyLike,
    errors_for,
    estimator_for,
    explaining_failure,
    fitting,
    given_roles,
    likelihood_of,
    suited_to_formula,
    survey_roles,
)
from glmfit.data import Request, read
from glmfit.families import Link
from glmfit.fitting.estimator import Start
from glmfit.formula.parsing.terms import parameters_in
from glmfit.inference.covariance import default_for
from glmfit.inference.covariance.survey import Linearized, Survey
from glmfit.inference.goodness import Goodness
from glmfit.inference.model import Model
from glmfit.report.cautions import warn_about
from glmfit.response_models import Family, response_model
from glmfit.solvers import Solver
from glmfit.support.arrays import Label


@remembered
def glm(
    formula: str,
    data: object,
    family: Family = "gaussian",
    *,
    link: str | Link | None = None,
    weights: object = None,
    freq_weights: object = None,
    offset: object = None,
    exposure: object = None,
    event: Label | None = None,
    subset: object = None,
    missing: str = "drop",
    solver: str | Solver = "irls",
    start: Start | None = None,
    penalty: PenaltyLike | None = None,
    cov_type: str | None = None,
    groups: object = None,
    survey: Survey | None = None,
    method: str | None = None,
    progress: bool | str = "auto",
) -> Fit:
    """Fit a generalized linear model.

    Args:
        formula: An R formula, such as `"low ~ age + race * smoke"`.
        data: A pandas, Polars or Arrow table, or a dict of columns. Beyond memory: a Polars
            LazyFrame, a pyarrow Dataset or a Dask DataFrame.
        family: "binomial", "gaussian", "poisson", "gamma", "inverse_gaussian", "quasibinomial",
            "quasipoisson", "negative_binomial", "tweedie", "beta", "multinomial" or "ordinal"; or a
            `NegativeBinomial`, `Tweedie`, `ZeroInflated` or `Hurdle`; or any `ExponentialFamily` or
            `TracedModel`. A further parameter may have a formula, as in `"y ~ x; zero ~ z"`.
        link: "logit", "probit", "cloglog", "cauchit", "log", "identity", "inverse", "sqrt",
            "inverse_squared", or a `Link`. By default, R's for the family.
        weights: R's prior weights. This and the next three take a column's name, or one value for
            each row.
        freq_weights: How many times each row occurs.
        offset: Added to the linear predictor.
        exposure: Its logarithm is added to the linear predictor, under a log or cloglog link.
        event: The response label that counts as 1. By default True, 1, or the second level.
        subset: The rows to use: a condition such as `"age > 40"`, or a mask.
        missing: "drop" the rows with missing values, or "raise" an error.
        solver: "irls", "newton" or "gradient"; or an `IRLS`, `Newton` or `GradientAscent`.
        start: Starting coefficients, in the order of `params`. No model needs them.
        penalty: "firth", an `ElasticNet` or an `ElasticNetCV`.
        cov_type: "classical", "HC0", "HC1", "HC2", "HC3", "cluster" or "CR2", or with smooths,
            "unconditional". By default classical, or HC0 where the weights or the responses of a
            family of counts are not counts.
        groups: The clusters, for "cluster" and "CR2", or to keep whole in `ElasticNetCV`'s folds.
            A list of columns clusters in several ways.
        survey: How the rows were sampled, which sets the weights and the errors.
        method: How random and smooth terms are integrated out. "REML" is the default for a linear
            model and for any smooth. Otherwise it is "ML": by adaptive quadrature for a single
            scalar random term, and else by Laplace's approximation, which "Laplace" always uses.
        progress: Show a progress bar. "auto" shows one for long fits in terminals and notebooks.

    Raises:
        FormulaError: The formula cannot be read, or names what does not exist.
        DataError: The data do not suit the model.
        ModelError: An argument is invalid.
        ConvergenceError: The solver stopped short of the optimum.

    >>> import glmfit
    >>> data = {"dose": [1, 2, 3, 4], "count": [2, 3, 7, 12]}
    >>> glmfit.glm("count ~ dose", data, "poisson").params.round(3).to_dict()
    {'Intercept': -0.011, 'dose': 0.628}
    """
    response = response_model(family, link, bool(parameters_in(formula)))
    estimator = estimator_for(penalty, solver, start)
    errors = errors_for(cov_type, estimator, groups is not None)
    roles = given_roles(
        response,
        weights=weights,
        freq_weights=freq_weights,
        offset=offset,
        exposure=exposure,
        groups=groups,
        subset=subset,
    )
    if survey is not None:
        response = response.with_sampling_weights()
        weighting = {"weights": weights, "freq_weights": freq_weights}
        roles |= survey_roles(survey, **weighting, cov_type=cov_type, penalty=penalty)
    with fitting(progress) as history:
        training = read(data, Request(formula, caller_names(), roles, missing, event, response))
        errors = Linearized.of(survey, training) if survey else errors
        estimator, errors = suited_to_formula(estimator, errors, training.spec, method)
        likelihood = likelihood_of(training, response)
        with explaining_failure(likelihood.response, training.spec.names):
            estimate = estimator.fit(likelihood, history, training.spec)
        errors = (errors or default_for(likelihood)) if estimator.has_errors else None
        model = Model.of(training, estimate, errors)
    warn_about(model)
    return Fit(model, Goodness(estimate), (training, estimate), estimate.method.validation)


class Options(TypedDict, total=False):
    """The keywords of `glm`."""

    link: str | Link | None
    weights: object
    freq_weights: object
    offset: object
    exposure: object
    event: Label | None
    subset: object
    missing: str
    solver: str | Solver
    start: Start | None
    penalty: PenaltyLike | None
    cov_type: str | None
    groups: object
    survey: Survey | None
    method: str | None
    progress: bool | str


def logit(formula: str, data: object, **options: Unpack[Options]) -> Fit:
    """Fit a logistic regression: `glm` with `family="binomial"`, and all its other options.

    >>> import glmfit
    >>> data = {"x": range(1, 11), "y": [0, 0, 1, 0, 0, 1, 0, 1, 1, 1]}
    >>> float(glmfit.logit("y ~ x", data).params["x"].round(4))
    0.5437
    """
    return glm(formula, data, "binomial", **options)
