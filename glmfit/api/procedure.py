"""The way from the arguments of a call to a fit: data, likelihood, estimator, covariance."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from glmfit.absorbed import Absorbing, suggest_absorbing
from glmfit.chunks import serial_blas
from glmfit.data import Training
from glmfit.design import Design
from glmfit.errors import ConvergenceError, ModelError, check_choice
from glmfit.fitting import (
    Estimator,
    History,
    Likelihood,
    MaximumLikelihood,
    NotConvergedError,
    likelihood_for,
)
from glmfit.fitting.conditional.estimator import ConditionalMaximum
from glmfit.fitting.estimator import Start
from glmfit.fitting.textbook import TextbookAscent
from glmfit.formula import Spec
from glmfit.inference.covariance import COV_TYPES, CovarianceEstimator
from glmfit.inference.covariance.mixed import Mixed
from glmfit.inference.covariance.survey import Survey
from glmfit.inference.goodness import history_frame
from glmfit.penalties import ElasticNet, ElasticNetCV
from glmfit.penalties.elastic_net.estimator import CrossValidated, Penalized
from glmfit.penalties.firth import Firth
from glmfit.penalties.quadratic import METHODS, MarginalLikelihood
from glmfit.response_models import ResponseModel
from glmfit.solvers import SOLVERS, GradientAscent, Solver
from glmfit.support.progress import progress_bar

type PenaltyLike = str | ElasticNet | ElasticNetCV


def estimator_for(
    penalty: PenaltyLike | None, solver: str | Solver = "irls", start: Start | None = None
) -> Estimator:
    if not isinstance(solver, Solver):
        check_choice("solver", solver, SOLVERS)
        solver = SOLVERS[solver]
    is_textbook = isinstance(solver, GradientAscent) and solver.learning_rate is not None
    if penalty is None or (isinstance(penalty, ElasticNet) and penalty.alpha == 0):
        return (TextbookAscent if is_textbook else MaximumLikelihood)(solver, start)
    if isinstance(penalty, ElasticNet | ElasticNetCV):
        if solver != SOLVERS["irls"] or start is not None:
            raise ModelError("An elastic net has its own solver. Leave out solver= and start=.")
        return Penalized(penalty) if isinstance(penalty, ElasticNet) else CrossValidated(penalty)
    if penalty != "firth":
        raise ModelError(
            f"penalty={penalty!r} is not known. Use 'firth', glmfit.ElasticNet(alpha, l1_ratio) "
            "or glmfit.ElasticNetCV()."
        )
    if is_textbook or getattr(solver, "batch_size", None):
        raise ModelError(
            "penalty='firth' takes neither learning_rate nor batch_size. Leave it out."
        )
    return Firth(solver, start)


def errors_for(
    cov_type: str | None, estimator: Estimator, has_groups: bool
) -> CovarianceEstimator | None:
    """None if the choice is left to the data."""
    if cov_type is not None:
        check_choice("cov_type", cov_type, COV_TYPES)
    if not estimator.has_errors and cov_type not in (None, "classical"):
        raise ModelError("An elastic net has no standard errors. Leave out cov_type=.")
    errors = COV_TYPES[cov_type] if cov_type else None
    if has_groups != bool(errors and errors.needs_groups) and not estimator.takes_groups:
        raise ModelError(
            "groups= and cov_type='cluster' or 'CR2' go together. Pass both, or neither. Alone, "
            "groups= serves only the folds of an ElasticNetCV."
        )
    return errors


def suited_to_formula(
    estimator: Estimator, errors: CovarianceEstimator | None, spec: Spec, method: str | None
) -> tuple[Estimator, CovarianceEstimator | None]:
    """The same two, unless the formula has random, smooth or absorbed terms, or strata()."""
    grouped = spec.formula.grouped
    if grouped.random or spec.smooths:
        return _integrating(estimator, errors, spec, method)
    if method is not None:
        raise ModelError("method= is for random and smooth terms, and the formula has none.")
    if grouped.absorbed and grouped.strata is None:
        return Absorbing.of(estimator, spec), errors
    if grouped.strata is not None and not grouped.absorbed:
        return ConditionalMaximum(estimator, grouped.strata), errors
    grouped.refuse("glmfit")
    if type(estimator) is MaximumLikelihood:
        suggest_absorbing(spec)
    return estimator, errors


def _integrating(
    estimator: Estimator, errors: CovarianceEstimator | None, spec: Spec, method: str | None
) -> tuple[Estimator, CovarianceEstimator | None]:
    grouped = spec.formula.grouped
    if grouped.spans_intercept:
        raise ModelError(
            "Random and smooth terms do not go with absorbed effects or strata(). Write "
            "absorbed groups as (1 | g). With strata(), use a fixed spline such as ns(x, 4)."
        )
    if estimator != MaximumLikelihood():
        raise ModelError(
            "Random and smooth terms have their own penalty and solver. Leave out penalty=, "
            "solver= and start=."
        )
    if method is not None:
        check_choice("method", method, METHODS)
    if grouped.random and errors not in (None, COV_TYPES["classical"]):
        raise ModelError(
            "A model with random effects takes only classical errors. Leave out cov_type= and "
            "survey=, or cluster by the groups in place of the random terms."
        )
    return MarginalLikelihood(method), Mixed() if grouped.random else errors


def survey_roles(survey: Survey, **others: object) -> dict[str, str]:
    """`others` are the arguments that a survey's design leaves no room for."""
    if not isinstance(survey, Survey):
        raise ModelError("survey= takes a glmfit.Survey, such as Survey('weight', strata='area').")
    for name in (name for name, value in others.items() if value is not None):
        raise ModelError(
            f"survey= sets the weights and the errors, so it cannot go with {name}=. Leave one "
            "out. Give any binomial trials as cbind(successes, failures)."
        )
    return survey.roles


def given_roles(response: ResponseModel, **roles: object) -> dict[str, object]:
    if roles["exposure"] is not None and response.link.known_as not in ("log", "cloglog"):
        raise ModelError(
            f"exposure= multiplies the mean, which takes a log link, not {response.link.name}. "
            "Pass link='log', or use offset=."
        )
    return {role: value for role, value in roles.items() if value is not None}


def likelihood_of(training: Training, response: ResponseModel) -> Likelihood:
    spec, source = training.spec, training.source
    response = response.with_labels(spec.response.labels)
    return likelihood_for(source, Design(spec.layout, source.extents), response)


@contextmanager
def fitting(progress: bool | str = False) -> Iterator[History]:
    """Around any fit, from the reading of its data on."""
    with progress_bar(progress) as advance, serial_blas, np.errstate(all="ignore"):
        yield History(advance)


@contextmanager
def explaining_failure(response: ResponseModel, columns: Iterable[object]) -> Iterator[None]:
    """Gives a failure the history of its iterations, by the coefficients' names."""
    try:
        yield
    except NotConvergedError as error:
        names = response.coefficient_names(list(map(str, columns)))
        raise ConvergenceError(str(error), history_frame(error.history, names)) from None
