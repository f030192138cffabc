"""A value for each row and each column of the model."""

from collections.abc import Callable

import numpy as np

from glmfit.chunks import Source
from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.inference.covariance import Covariance
from glmfit.inference.diagnostics.leverage import leverage
from glmfit.inference.diagnostics.residuals import RowValues
from glmfit.inference.model import Model
from glmfit.inference.prediction.predictor import Predictor
from glmfit.support.arrays import Array, to_dense

MOST_NUMBERS = 500_000_000  # held at once


def model_columns(model: Model) -> Callable[[Rows], dict[str, Array]]:
    design, names = model.design, model.spec.names

    def columns(rows: Rows) -> dict[str, Array]:
        return dict(zip(names, to_dense(design.to_model @ design.sparse(rows).T), strict=True))

    return columns


def deletion_changes(
    estimate: Estimate, predictor: Predictor
) -> Callable[[Rows], dict[str, Array]]:
    """R's dfbeta: (X'WX)⁻¹ x √w r / (1 - h), with r the deviance residual."""
    model, design = predictor.model, estimate.likelihood.design.single
    model.require_uncertainty("dfbeta()")
    model.require_no_groups("dfbeta()")
    hat = leverage(estimate, "dfbeta()")
    inverse = Covariance.inverse_information(estimate)

    def changes(rows: Rows) -> dict[str, Array]:
        chunk = RowValues(rows, estimate, predictor, hat)
        weight = estimate.terms(rows, "expected").information / np.maximum(rows.repeats, 1)
        pull = np.where(chunk.hat < 1, np.sqrt(weight) * chunk.resid_deviance, np.nan)
        moves = design.to_model @ (inverse @ to_dense(design.sparse(rows).T))
        moves[~model.is_finite] = np.nan
        return dict(zip(model.listed, moves[model.is_listed] * pull / (1 - chunk.hat), strict=True))

    return changes


def check_table_size(source: Source, columns: int, purpose: str) -> None:
    if source.in_memory and source.count * columns > MOST_NUMBERS:
        raise ModelError(
            f"{purpose} would hold {source.count:,} rows of {columns:,} numbers, and the limit is "
            f"{MOST_NUMBERS:,} in all. Ask for less, or fit to lazy data."
        )
