"""The summary of a fit."""

import math

import numpy as np
import pandas as pd

from glmfit.formula import Response, Spec
from glmfit.formula.encoding.frame import loose_name
from glmfit.formula.encoding.levels import Levels
from glmfit.inference.goodness import cox_snell
from glmfit.inference.model import Model
from glmfit.inference.terms.labels import captions, parameters_of, variable_names
from glmfit.report.cautions import cautions, is_unidentified, overdispersion_caution
from glmfit.report.document import Document, Facts, aligned, index_text, number, p_value
from glmfit.report.sections import SECTIONS, Section
from glmfit.support.arrays import Array

LONG_TERM, SHOWN_OF_LONG_TERM = 250, 10


def summarize(
    model: Model, table: pd.DataFrame, glance: dict[str, float], mean_response: float, alpha: float
) -> Document:
    response = model.response
    return Document(
        f"{response.title} ({response.name} family, {response.link.name} link)",
        *_coefficients(model, table, alpha),
        _description(model, mean_response),
        _measures(model, glance),
        cautions(model) + overdispersion_caution(model, glance["deviance"]),
        [_printed(section, alpha) for sections in SECTIONS for section in sections(model, alpha)],
    )


def _description(model: Model, mean_response: float) -> Facts:
    spec = model.spec
    facts = [
        ("Formula", " ".join(spec.formula.text.split())),
        *_outcomes(spec.response, mean_response),
        ("Rows", f"{model.nobs:,} used, {model.dropped:,} dropped for missing values"),
    ]
    if references := _references(spec):
        facts.append(("Reference", "; ".join(references)))
    for role, name in spec.recipe.roles.items():
        if not role.startswith("groups"):
            label = {"freq_weights": "Frequencies"}.get(role, role.capitalize())
            facts.append((label, "given as values" if name == loose_name(role) else name))
    if model.penalty:
        facts.append(("Penalty", model.penalty))
    if model.uncertainty and model.uncertainty.description:
        facts.append(("Errors", model.uncertainty.description))
    return facts


def _outcomes(response: Response, mean: float) -> Facts:
    labels = list(map(str, response.labels or ()))
    if response.kind == "binary":
        against = f", against {labels[0]}" if labels else ""
        return [("Event", f"{response.event} ({100 * mean:.3g}%){against}")]
    if response.kind == "ordered":
        return [("Classes", " < ".join(labels))]
    return [("Classes", f"{', '.join(labels[1:])}, each against {labels[0]}")] if labels else []


def _references(spec: Spec) -> list[str]:
    """The level that each factor's others are compared with."""
    owners = parameters_of(spec)
    bases = {
        v: f"{name} = {levels.labels[levels.reference]}"
        for v, (name, levels) in enumerate(zip(variable_names(spec), spec.encodings, strict=True))
        if isinstance(levels, Levels)
        and v in spec.columns.reduced
        and not (levels.contrast or levels.is_logical)
    }
    references = [base for v, base in bases.items() if v not in owners]
    references += [f"{base} ({owners[v]})" for v, base in bases.items() if base not in references]
    return references


def _coefficients(
    model: Model, table: pd.DataFrame, alpha: float
) -> tuple[list[str], list[list[str]]]:
    hidden = np.zeros(len(model.spec.names), dtype=bool)
    for columns in model.spec.columns.terms.values():
        if columns.stop - columns.start > LONG_TERM:
            hidden[columns.start + SHOWN_OF_LONG_TERM : columns.stop] = True
    hidden = hidden[model.column]
    if model.uncertainty is None:
        hidden = hidden | ((model.coefficients == 0) & (len(hidden) > LONG_TERM))
    shown, unidentified = np.flatnonzero(~hidden & model.is_listed), is_unidentified(model)
    hidden = hidden[model.is_listed]
    values = table.to_numpy()[~hidden]
    is_tested = np.isfinite(model.std_errors[shown]) & ~unidentified[shown]
    values[~is_tested, 1:] = np.nan
    z = "z" if np.isinf(model.df_inference).all() else "t"
    headers, cells = _cells(dict(zip(table.columns, values.T, strict=True)), alpha, z)

    rows, block, named = [], "", captions(model)
    for j, (estimate, *inference) in zip(shown, cells, strict=True):
        if named[j].block != block:
            rows.append([block := named[j].block])
        if unidentified[j] and inference:
            inference[0] = "not identified"
        rows.append([named[j].text, "aliased" if model.is_aliased[j] else estimate, *inference])
    if hidden.any():
        rows.append([f"({hidden.sum():,} more in tidy())", *[""] * len(headers)])
    return ["", *headers], rows


def _printed(section: Section, alpha: float) -> Document:
    if section.frame is None:
        return Document(section.title, (), (), section.facts)
    columns = {str(name): column.to_numpy() for name, column in section.frame.items()}
    headers, cells = _cells(columns, alpha, "statistic", estimate="estimate")
    rows = [[index_text(key), *row] for key, row in zip(section.frame.index, cells, strict=True)]
    return Document("", [section.title, *headers], rows, below=section.facts)


def _cells(
    columns: dict[str, Array], alpha: float, statistic: str, estimate: str = "coef"
) -> tuple[list[str], list[tuple[str, ...]]]:
    """The headers, and the cells of each row. Only an estimate is ever printed as NaN."""
    headers = {"estimate": estimate, "std_error": "std err", "statistic": statistic, "p_value": "p"}
    headers |= {"conf_low": f"[{50 * alpha:g}%", "conf_high": f"{100 - 50 * alpha:g}%]"}
    cells = []
    for name, values in columns.items():
        if values.dtype.kind != "f":
            texts = list(map(str, values))
        elif name == "p_value":
            texts = list(map(p_value, values))
        elif name in ("statistic", "edf"):
            texts = [f"{z:z.2f}" if abs(z) < 1e4 else number(z) for z in values]
        elif name in ("conf_low", "conf_high"):
            texts = aligned(columns["conf_low"], columns["conf_high"])[name == "conf_high"]
        else:
            (texts,) = aligned(values)
        cells.append(texts if name == "estimate" else [text * (text != "NaN") for text in texts])
    return [headers.get(name, name) for name in columns], list(zip(*cells, strict=True))


def _measures(model: Model, glance: dict[str, float]) -> Facts:
    def spelled(name: str) -> str:
        return f"{glance[name]:,.2f}" if 1 <= abs(glance[name]) < 1e12 else number(glance[name])

    df_null = model.df_resid + glance["df_model"]
    deviance = f"{spelled('deviance')} on {round(model.df_resid, 2):,} df"
    null = f"{spelled('null_deviance')} on {round(df_null):,} df"
    if model.uncertainty is None:
        deviance, null = spelled("deviance"), spelled("null_deviance")
    facts = [("Deviance", f"{deviance} (null: {null})")]
    if model.has_sampling_weights:  # its size is that of the weights
        facts = []
    if math.isfinite(glance["aic"]):
        facts.append(("Log-lik.", f"{spelled('llf')} (AIC {spelled('aic')}, BIC {spelled('bic')})"))
    facts.append(("Pseudo R2", _pseudo_rsquared(model, glance)))
    if model.response.estimates_dispersion:
        facts.append(("Dispersion", f"{number(model.scale)} ({model.scale_origin})"))
    for name, value in model.constants.items():
        is_estimated = name in (*model.response.estimated, *model.response.further)
        origin = "estimated" if is_estimated else "fixed"
        facts.append((name.capitalize(), f"{number(value)} ({origin})"))
    plural = "s" * (model.n_iter != 1)
    facts.append(("Solver", f"{model.solver}, converged in {model.n_iter:,} iteration{plural}"))
    return facts


def _pseudo_rsquared(model: Model, glance: dict[str, float]) -> str:
    if not model.response.has_best_fit:
        return f"{cox_snell(glance['llf'], glance['llnull'], model.nobs):z.4f} (Cox and Snell)"
    mcfadden, explained = glance["mcfadden_rsquared"], glance["deviance_explained"]
    if model.response.estimates_dispersion or not math.isfinite(mcfadden):
        return f"{explained:z.4f} of deviance"
    if abs(mcfadden - explained) > 1e-9:
        return f"{mcfadden:z.4f} (McFadden), {explained:z.4f} of deviance"
    return f"{mcfadden:z.4f} (McFadden)"
