"""`path`: elastic-net fits over a range of penalties."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from glmfit.api.call import caller_names
from glmfit.api.procedure import explaining_failure, fitting, given_roles, likelihood_of
from glmfit.data import Request, read
from glmfit.design import columns_of
from glmfit.errors import ModelError, explains_keywords, methods_explain_keywords
from glmfit.families import Link
from glmfit.fitting import Likelihood
from glmfit.inference.goodness import deviances
from glmfit.penalties import ElasticNet, PathSolver, PenaltyShape
from glmfit.penalties.elastic_net.settings import checked_alphas
from glmfit.plots import drawing
from glmfit.response_models import Family, response_model
from glmfit.solvers.objective import require_positive
from glmfit.support.arrays import Array, Label


@methods_explain_keywords
@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Fits along a path. To predict with one of them, pass its alpha to `ElasticNet`."""

    params: pd.DataFrame
    """The estimates on the original scale, a row for each alpha."""
    _likelihood: Likelihood
    _working: Array
    _spreads: Array  # of each coefficient's column; 0 for an intercept

    @property
    def alphas(self) -> Array:
        return self.params.index.to_numpy()

    @property
    def df(self) -> pd.Series:
        """The number of slopes that are not zero."""
        return (self.params.loc[:, self._spreads > 0] != 0).sum(axis=1)

    @cached_property
    def deviance(self) -> pd.Series:
        self._likelihood.data.check_unchanged()
        return pd.Series(deviances(self._likelihood, self._working), self.params.index)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The standardized slopes against alpha."""
        return drawing.paths(ax, (self.params * self._spreads).sort_index())

    def __repr__(self) -> str:
        return (
            f"<Path: {len(self.params)} alphas from {self.alphas[0]:.3g} to {self.alphas[-1]:.3g}>"
        )


@explains_keywords
def path(
    formula: str,
    data: object,
    family: Family = "gaussian",
    alphas: Sequence[float] | None = None,
    l1_ratio: float = 1.0,
    *,
    factors: Mapping[str, float] | None = None,
    standardize: bool = True,
    tol: float | None = None,
    link: str | Link | None = None,
    weights: object = None,
    freq_weights: object = None,
    offset: object = None,
    exposure: object = None,
    event: Label | None = None,
    missing: str = "drop",
    progress: bool | str = "auto",
) -> Path:
    """Fit an `ElasticNet` for many alphas, each with the last as its warm start.

    By default there are 100, evenly spaced in their logarithm. They fall from the least that makes
    every slope zero to 1e-4 of it, or to 1e-2 if there are no more rows than columns. `tol` bounds
    the Newton decrement per row before a last step: by default 1e-8, or 1e-6 for such wide data,
    where it also shrinks with any alpha below the default range. Problems of up to 200,000 rows
    times coefficients are solved exactly regardless. The other arguments are those of `ElasticNet`
    and `glm`.
    """
    if tol is not None:
        require_positive("tol", tol)
    penalty = ElasticNet(1.0, l1_ratio, factors=factors, standardize=standardize)
    response = response_model(family, link)
    if response.estimated:
        raise ModelError(
            "A path needs one theta for all its fits. Take it from a single fit, and pass "
            "family=glmfit.NegativeBinomial(theta)."
        )
    roles = given_roles(
        response, weights=weights, freq_weights=freq_weights, offset=offset, exposure=exposure
    )
    with fitting(progress) as history:
        training = read(data, Request(formula, caller_names(), roles, missing, event, response))
        training.spec.formula.grouped.refuse("path()")
        training.spec.refuse_smooths("path()")
        likelihood, spec = likelihood_of(training, response), training.spec
        with explaining_failure(likelihood.response, spec.names):
            solver = PathSolver(likelihood, PenaltyShape.of(penalty, spec.layout.size, spec))
            values = solver.default_alphas() if alphas is None else checked_alphas(alphas)
            working = np.zeros((len(values), solver.likelihood.design.size))
            for position, b in solver.path(values, tol):
                working[position] = b
                history.on_iteration(len(values))

    design, layout = solver.likelihood.design, spec.layout
    first, second = solver.moments / training.source.totals.weight
    spreads = np.sqrt(abs(second - first**2))[design.single.position] / design.single.column_scale
    spreads[np.arange(layout.size) == layout.intercept] = 0
    runs = likelihood.response.coefficients(layout)
    params = pd.DataFrame(
        (design.to_model @ working.T).T + 0.0,
        pd.Index(values, name="alpha"),
        likelihood.response.coefficient_names(spec.names),
    )
    return Path(params, solver.likelihood, working, spreads[columns_of(runs)])
