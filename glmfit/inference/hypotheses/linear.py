"""Wald tests and intervals for smooth functions of the coefficients, by the delta method."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from glmfit.errors import ModelError, listing
from glmfit.inference.covariance.uncertainty import BLIND_COEFFICIENT
from glmfit.inference.hypotheses import equations, wald
from glmfit.inference.model import Model
from glmfit.inference.prediction.estimable import is_flat
from glmfit.support.arrays import Array

type Hypotheses = Iterable[str] | ArrayLike


def combinations(model: Model, hypotheses: Hypotheses, alpha: float) -> pd.DataFrame:
    """One row for each: its left side less its right, tested against zero."""
    uncertainty = model.require_uncertainty("A Wald test")
    names, estimates, forms = _estimates(model, hypotheses)
    errors, df = uncertainty.std_errors_of(forms, BLIND_COEFFICIENT), uncertainty.df_of(forms)
    return wald.table(estimates, errors, names, df, alpha)


def joint_test(model: Model, hypotheses: Hypotheses) -> pd.DataFrame:
    uncertainty = model.require_uncertainty("A Wald test")
    names, estimates, forms = _estimates(model, hypotheses)
    statistic, p_value = wald.joint(uncertainty, estimates, forms)
    if np.isnan(statistic):
        raise ModelError(
            "Some of these hypotheses follow from the others or contradict them, or there are too "
            "few clusters to test them. Leave some out."
        )
    row = {"statistic": statistic, "df": len(names), "p_value": p_value}
    is_term = isinstance(hypotheses, str) and hypotheses in _terms(model).keys() - set(model.names)
    name = hypotheses if is_term else ", ".join(names)
    return pd.DataFrame([row], pd.Index([name], name="hypothesis"))


def _terms(model: Model) -> equations.NamesByTerm:
    """A term goes by its name, or by its column's if it is the only term in that column alone."""
    formula, names = model.spec.formula, model.names.to_numpy()
    terms, by_column = {}, defaultdict(list)
    for term in model.spec.parametric:
        own = model.in_term(term)
        estimated = own & ~model.is_aliased
        terms[formula.term_name(term)] = names[estimated if estimated.any() else own].tolist()
        if len(term) == 1:
            by_column[formula.variables[term[0]].columns].append(formula.term_name(term))
    return {c[0]: terms[t[0]] for c, t in by_column.items() if len(c) == len(t) == 1} | terms


def _estimates(model: Model, hypotheses: Hypotheses) -> tuple[list[str], Array, Array]:
    names, values, slopes = equations.evaluate(
        hypotheses, model.listed.tolist(), model.coefficients[model.is_listed], _terms(model)
    )
    forms = np.zeros((len(slopes), len(model.names)))
    forms[:, model.is_listed] = slopes
    # A combination may have an estimate, though the coefficients in it have none.
    unusable = forms[~is_flat(forms, model.dependencies)].any(axis=0) & model.is_aliased
    if model.cone:
        unusable |= forms[~is_flat(forms, model.cone.basis)].any(axis=0) & (model.signs != 0)
    if unusable.any():
        raise ModelError(
            f"{listing(model.names[unusable])} cannot be tested, having no finite estimate. "
            "Use drop1() or conf_int(method='profile')."
        )
    if not forms.any(axis=1).all():
        raise ModelError("A hypothesis involves no coefficient. Write it as in 'a = b' or 'a = 0'.")
    return names, values, forms
