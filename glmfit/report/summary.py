"""The summary of a fit."""

import math

import numpy as np
import pandas as pd

from glmfit.errors import listing
from glmfit.formula.encoding.levels import Levels
from glmfit.inference.model import Model
from glmfit.report.document import Document, Facts, aligned, number, p_value

LONG_TERM, SHOWN_OF_LONG_TERM = 250, 10
TITLES = {
    ("binomial", "logit"): "Logistic regression",
    ("bernoulli", "logit"): "Logistic regression",
    ("binomial", "probit"): "Probit regression",
    ("gaussian", "identity"): "Linear regression",
    ("poisson", "log"): "Poisson regression",
    ("multinomial", "logit"): "Multinomial logistic regression",
    ("ordinal", "logit"): "Proportional odds regression",
}


def summarize(
    model: Model, table: pd.DataFrame, glance: dict[str, float], mean_response: float, alpha: float
) -> Document:
    family, link = model.response.name, model.response.link
    kind = TITLES.get((family, link.known_as or ""), "Generalized linear model")
    title = f"{kind} ({family} family, {link.name} link)"
    headers, rows = _coefficients(model, table, alpha)
    above = _description(model, mean_response)
    return Document(title, headers, rows, above, _measures(model, glance), troubles(model))


def _description(model: Model, mean_response: float) -> Facts:
    spec, response = model.spec, model.spec.response
    facts = [("Formula", " ".join(spec.formula.text.split()))]
    if response.kind == "binary":
        share = f"{100 * mean_response:.3g}%"
        if response.labels:
            other, event = response.labels
            facts.append(("Event", f"{response.name} = {event} ({share}), against {other}"))
        else:
            facts.append(("Event", f"a success in {response.name} ({share})"))
    elif response.kind == "ordered":
        facts.append(("Classes", " < ".join(map(str, response.labels or ()))))
    elif response.labels:
        facts.append(
            (
                "Classes",
                f"{', '.join(map(str, response.labels[1:]))}, each against {response.labels[0]}",
            )
        )
    facts.append(("Rows", f"{model.nobs:,} used, {model.dropped:,} dropped for missing values"))
    references = [
        f"{variable.name} = {levels.labels[levels.reference]}"
        for v, (variable, levels) in enumerate(
            zip(spec.recipe.variables, spec.encodings, strict=True)
        )
        if isinstance(levels, Levels)
        and v in spec.columns.reduced
        and not (levels.contrast or levels.is_logical)
    ]
    if references:
        facts.append(("Reference", "; ".join(references)))
    for role, name in spec.recipe.roles.items():
        if role != "groups":
            label = {"freq_weights": "Frequencies"}.get(role, role.capitalize())
            facts.append((label, "given as values" if name == f"({role})" else name))
    if model.penalty:
        facts.append(("Penalty", model.penalty))
    if model.uncertainty and model.uncertainty.description:
        facts.append(("Errors", model.uncertainty.description))
    return facts


def _coefficients(
    model: Model, table: pd.DataFrame, alpha: float
) -> tuple[list[str], list[list[str]]]:
    hidden = np.zeros(len(model.spec.names), dtype=bool)
    for columns in model.spec.columns.terms.values():
        if columns.stop - columns.start > LONG_TERM:
            hidden[columns.start + SHOWN_OF_LONG_TERM : columns.stop] = True
    hidden = hidden[model.column]
    z = "z" if np.isinf(model.df_inference).all() else "t"
    headers = ["", "coef", "std err", z, "p", f"[{50 * alpha:g}%", f"{100 - 50 * alpha:g}%]"]
    if model.uncertainty is None:
        headers = headers[:2]
        hidden = hidden | ((model.coefficients == 0) & (len(hidden) > LONG_TERM))

    shown = np.flatnonzero(~hidden)
    estimate, *rest = table.to_numpy()[shown].T
    cells = [np.where(model.is_aliased[shown], "aliased", aligned(estimate)).tolist()]
    if rest:
        error, statistic, p, low, high = rest
        spelled = [f"{z:.2f}" if abs(z) < 1e4 else number(z) for z in statistic]
        inference = aligned(error), spelled, list(map(p_value, p)), aligned(low), aligned(high)
        cells += [np.where(np.isfinite(error), column, "").tolist() for column in inference]
    rows = list(map(list, zip(table.index[shown], *cells, strict=True)))
    if hidden.any():
        rows.append([f"({hidden.sum():,} more in tidy())", *[""] * (len(headers) - 1)])
    return headers, rows


def _measures(model: Model, glance: dict[str, float]) -> Facts:
    def spelled(name: str) -> str:
        return f"{glance[name]:,.2f}" if 1 <= abs(glance[name]) < 1e12 else number(glance[name])

    df_null = model.df_resid + glance["df_model"]
    deviance = f"{spelled('deviance')} on {model.df_resid:,} df"
    null = f"{spelled('null_deviance')} on {df_null:,} df"
    if model.uncertainty is None:
        deviance, null = spelled("deviance"), spelled("null_deviance")
    facts = [("Deviance", f"{deviance} (null: {null})")]
    if math.isfinite(glance["aic"]):
        facts.append(("Log-lik.", f"{spelled('llf')} (AIC {spelled('aic')}, BIC {spelled('bic')})"))
    estimates_dispersion = model.response.estimates_dispersion
    explained = f"{glance['deviance_explained']:.4f} of deviance"
    if (
        not estimates_dispersion
        and abs(glance["mcfadden_rsquared"] - glance["deviance_explained"]) > 1e-9
    ):
        facts.append(("Pseudo R2", f"{glance['mcfadden_rsquared']:.4f} (McFadden), {explained}"))
    else:
        facts.append(
            (
                "Pseudo R2",
                explained
                if estimates_dispersion
                else f"{glance['mcfadden_rsquared']:.4f} (McFadden)",
            )
        )
    if estimates_dispersion:
        facts.append(("Dispersion", f"{number(model.scale)} (Pearson)"))
    for name, value in model.response.constants.items():
        origin = "estimated" if name in model.response.estimated else "fixed"
        facts.append((name.capitalize(), f"{number(value)} ({origin})"))
    plural = "s" * (model.n_iter != 1)
    facts.append(("Solver", f"{model.solver}, converged in {model.n_iter:,} iteration{plural}"))
    return facts


def aliasing_message(model: Model) -> str:
    names = model.names[model.is_aliased]
    return (
        f"Aliased: {listing(names)}. Each is empty or a combination of "
        "earlier columns, so it is left out and its estimate is NaN."
    )


def separation_message(model: Model) -> str:
    names = model.names[model.signs != 0]
    return (
        f"Separation: some rows are predicted perfectly, so there is no finite estimate for "
        f"{listing(names)}. Any others come from the remaining rows. "
        + model.response.separation_remedy
    )


def troubles(model: Model) -> list[str]:
    aliasing = [aliasing_message(model)] if model.is_aliased.any() else []
    separation = [separation_message(model)] if model.cone else []
    return [
        *aliasing,
        *separation,
        *blind_message(model),
        *filter(None, [model.boundary]),
        *model.notes,
    ]


def blind_message(model: Model) -> list[str]:
    names = model.names[model.is_finite & np.isnan(model.std_errors)]
    if not (model.uncertainty and model.uncertainty.blind and len(names)):
        return []
    return [
        f"No robust error for {listing(names)}: each rests on a single row or cluster, whose "
        "residuals cannot show how it varies."
    ]
