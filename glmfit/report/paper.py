"""Fits and estimands side by side, as a table for a paper."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from glmfit.errors import ModelError, suggestion
from glmfit.inference.hypotheses.wald import alpha_of
from glmfit.inference.model import Model
from glmfit.inference.terms.labels import Renames, captions
from glmfit.report.cautions import cautions, is_unidentified
from glmfit.report.document import Document, index_text, number, spelled
from glmfit.report.sections import RESIDUAL, SECTIONS, Section

STARS = (0.05, 0.01, 0.001)
MEASURES = {
    "nobs": "Observations",
    "llf": "Log-likelihood",
    "restricted llf": "Log-likelihood (REML)",
    "deviance": "Deviance",
    "aic": "AIC",
    "restricted aic": "AIC (REML)",
}
MOST_DECIMALS = 6  # that are added to show a small number
RATIOS = {"logit": "odds ratios", "log": "ratios"}
REFERENCE = "ref."

type Cell = tuple[str, str]  # a number, and what hangs to the right of the column of numbers


class Entry(NamedTuple):
    """One estimate. Those of several columns share a row if they read alike before any renaming."""

    block: str
    term: str
    reads: str
    label: str
    aliases: tuple[str, ...]  # by which `terms=` may choose it
    value: Mapping[str, float] | str  # a row of a tidy frame, or why there is none
    is_basis: bool = False
    is_intercept: bool = False


@dataclass(frozen=True)
class Estimates:
    """A column of the table."""

    entries: list[Entry]
    holds: str
    interval: str  # such as "95% CI"
    measures: Mapping[str, float] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def has(self, name: str) -> bool:
        return any(isinstance(e.value, Mapping) and name in e.value for e in self.entries)


def interval_name(alpha: float | None, method: str = "wald") -> str:
    level = f"{100 * (1 - alpha):g}% " if alpha else ""
    return f"{level}{'profile ' * (method == 'profile')}CI"


def coefficient_entries(
    model: Model, frame: pd.DataFrame, labels: Renames, ratios: bool
) -> list[Entry]:
    """For a frame of some of the coefficients, with each reference level before its factor."""
    rows = dict(zip(frame.index, frame.to_dict("records"), strict=True))
    plain, formula = captions(model), model.spec.formula
    renamed = captions(model, labels) if labels else plain
    unidentified, is_intercept = is_unidentified(model), model.is_intercept
    entries: list[Entry] = []
    for j, (name, caption, shown) in enumerate(zip(model.names, plain, renamed, strict=True)):
        if name not in rows:
            continue
        block, term, variables = caption.block, caption.term, caption.variables
        if ratios and (link := model.response.links.get(block)):  # which need not be the mean's
            block += f" ({RATIOS.get(link.known_as or '', 'exponentiated')})"
        columns = formula.variables[variables[0]].columns if len(variables) == 1 else ()
        aliases = (term, formula.term_name(variables), *columns * (len(columns) == 1))
        if caption.reference and (not entries or entries[-1][:2] != (block, term)):
            label = labels.get(caption.reference, shown.reference)
            own = (caption.reference, *aliases)
            entries.append(Entry(block, term, caption.reference, label, own, REFERENCE))
        label = labels.get(name, labels.get(caption.text, shown.text))
        reason = "aliased" if model.is_aliased[j] else "not identified" if unidentified[j] else ""
        own, kinds = (name, caption.text, *aliases), (caption.is_basis, is_intercept[j])
        entries.append(Entry(block, term, caption.text, label, own, reason or rows[name], *kinds))
    return entries


def fit_measures(
    model: Model, glance: Mapping[str, float], is_one_family: bool
) -> dict[str, float]:
    """Only what can be compared shares a row. Each family's deviance has its own zero."""
    measures = {"nobs": float(model.nobs)}
    estimated = (*model.response.estimated, *model.response.further)
    measures |= {name.capitalize(): x for name, x in model.constants.items() if name in estimated}
    if model.has_sampling_weights:
        return measures
    kind = "restricted " * model.is_restricted
    measures |= {kind + name: glance[name] for name in ("llf", "aic")}
    return measures | ({"deviance": glance["deviance"]} if is_one_family else {})


def fit_notes(model: Model, alpha: float) -> list[str]:
    """What the summary says that the coefficients do not."""
    errors = model.uncertainty.description if model.uncertainty else ""
    facts = [fact for f in SECTIONS for section in f(model, alpha) for fact in _in_brief(section)]
    facts += model.response.meanings.items()
    facts += [("Penalty", model.penalty or ""), ("Errors", errors)]
    return [f"{name}: {text}." for name, text in facts if text] + cautions(model)


def _in_brief(section: Section) -> list[tuple[str, str]]:
    """Each row by its first column, in one line or in a line for each grouping."""
    if section.frame is None:
        return [(section.title, "; ".join(map(", ".join, section.facts)))]
    values = section.frame.iloc[:, 0]
    if values.index.nlevels == 1:
        rows = (f"{key}, {values.name} = {number(x, 3)}" for key, x in values.items())
        return [(section.title, "; ".join(rows)), *section.facts]
    by_group = [
        (
            group if own.index[0] == RESIDUAL else f"{section.title} of {group}",
            ", ".join(f"{term} = {number(x, 3)}" for (_, term), x in own.items()),
        )
        for group, own in values.groupby(level=0, sort=False)
    ]
    return [*by_group, *section.facts]


def frame_estimates(frame: pd.DataFrame, labels: Renames) -> Estimates:
    """A frame like `tidy()`'s. Its `attrs` may say what it holds, and how its rows read."""
    if "estimate" not in frame:
        raise ModelError(
            "A frame in table() needs a column 'estimate', as tidy() and marginal_effects() have."
        )
    holds = str(frame.attrs.get("holds") or frame.columns.name or "Estimate")
    captioned, pairs = frame.attrs.get("captions", {}), frame.attrs.get("pairs", {})
    frame = frame.loc[:, ~frame.columns.duplicated()]
    alpha = frame.attrs.get("alpha") or alpha_of(frame)  # pd.concat drops attrs that differ
    if holds == "Marginal mean":  # whose test is only against 0
        frame = frame.drop(columns="p_value", errors="ignore")
    entries = []
    for key, row in zip(frame.index, frame.to_dict("records"), strict=True):
        values = key if isinstance(frame.index, pd.MultiIndex) else [key]
        parts = list(zip(frame.index.names, map(str, values), strict=True))
        if key in captioned:
            parts = list(zip(("term", "contrast"), captioned[key], strict=True))
        # A difference and a ratio of the same levels share a row.
        parts = [(k, pairs.get(text, text) if k == "contrast" else text) for k, text in parts]
        name, reads = index_text(key), _row_text(parts, {})
        label = labels.get(name, labels.get(reads, _row_text(parts, labels)))
        aliases = (name, reads, *(text if level == "term" else str(level) for level, text in parts))
        entries.append(Entry("", reads, reads, label, aliases, row))
    return Estimates(entries, holds, interval_name(alpha))


def _row_text(parts: list[tuple[Hashable, str]], labels: Renames) -> str:
    """From the levels of an index, as in "age: 20, race: white - black"."""
    text = ""
    for level, value in parts:
        if level == "contrast":
            text += f": {value}"
        elif level in ("term", None):
            text += ", " + labels.get(value, value)
        else:
            text += f", {labels.get(str(level), level)}: {value}"
    return text[2:]


def matched(
    columns: Sequence[Sequence[Entry]], terms: Sequence[str] | None
) -> list[dict[int, Entry]]:
    """The rows, each with its entry in the columns that have one. A term's rows stay together."""
    rows: dict[tuple[str, str, int], dict[int, Entry]] = {}
    for k, entries in enumerate(columns):
        seen: Counter[tuple[str, str]] = Counter()
        for entry in entries:
            key = entry.block, entry.reads
            seen[key] += 1
            rows.setdefault((*key, seen[key]), {})[k] = entry
    everything = [entry for entries in columns for entry in entries]
    blocks = _ranks([entry.block for entry in everything])
    groups = _ranks([entry.term for entry in everything])
    asked = _ranks([terms] if isinstance(terms, str) else terms or [])
    known = {alias: None for entry in everything for alias in entry.aliases} if asked else {}
    for name in (name for name in asked if name not in known):
        raise ModelError(f"terms= has {name!r}, which is not there. {suggestion(name, known)}")

    def place(row: dict[int, Entry]) -> tuple[int, float, int]:
        entry = first(row)
        chosen = (asked[name] for own in row.values() for name in own.aliases if name in asked)
        rank = 0 if terms is None else min(chosen, default=math.inf)
        return blocks[entry.block], rank, groups[entry.term]

    return sorted((row for row in rows.values() if place(row)[1] < math.inf), key=place)


def first(row: dict[int, Entry]) -> Entry:
    return next(iter(row.values()))


def _ranks(names: Sequence[str]) -> dict[str, int]:
    return {name: k for k, name in enumerate(dict.fromkeys(names))}


@dataclass(frozen=True)
class Style:
    intervals: bool
    inline: bool
    stars: bool
    decimals: int
    references: bool

    def lines(self, value: Mapping[str, float] | str) -> tuple[Cell, Cell]:
        """An estimate's cell, and the one below it."""
        if isinstance(value, str):
            return (value, ""), ("", "")
        names = ("conf_low", "conf_high") if self.intervals else ("std_error",)
        estimate, spread = value["estimate"], [value.get(name, math.nan) for name in names]
        form = _form(estimate, spread, self.decimals)
        text = "undetermined" if math.isnan(estimate) else spelled(estimate, form)
        stars = "*" * sum(value.get("p_value", 1) < level for level in STARS) * self.stars
        if all(map(math.isnan, spread)):
            return (text, stars), ("", "")
        opened = "(" + ", ".join(spelled(x, form) for x in spread)
        if self.inline:
            return (f"{text} {opened}", ")" + stars), ("", "")
        return (text, stars), (opened, ")")

    def heading(self, column: Estimates) -> str:
        if not column.has("conf_low" if self.intervals else "std_error"):
            return column.holds
        return f"{column.holds} ({column.interval if self.intervals else 'SE'})"


def _form(estimate: float, spread: list[float], decimals: int) -> str:
    """One for all of a cell's numbers, with more decimals if its uncertainty would round away."""
    size = max(map(abs, filter(math.isfinite, [estimate, *spread])), default=0.0)
    width = spread[0] if len(spread) == 1 else spread[1] - spread[0]
    least = width if 1e-12 * size < width < math.inf else size
    needed = max(-math.floor(math.log10(least)), 0) if least else 0
    if needed > decimals:
        decimals = min(needed + 1, max(MOST_DECIMALS, decimals))
    return f".{decimals}f" if size == 0 or 10.0**-decimals <= size < 1e7 else ".2e"


def side_by_side(
    columns: Mapping[str, Estimates], terms: Sequence[str] | None, style: Style
) -> Document:
    listed = list(columns.values())
    rows = matched([column.entries for column in listed], terms)
    # Fits that differ in a reference level share rows that mean different things, so it is shown.
    bases = {(e.term, e.reads) for row in rows for e in row.values() if e.value == REFERENCE}
    disputed = {term for term, count in Counter(term for term, _ in bases).items() if count > 1}
    body: list[tuple[str, Sequence[Cell]]] = [("", [(style.heading(c), "") for c in listed])]
    block = ""
    for row in rows:
        entry = first(row)
        is_reference = all(own.value == REFERENCE for own in row.values())
        if is_reference and not style.references and entry.term not in disputed:
            continue
        if entry.block != block:
            body.append((block := entry.block, ()))
        cells = (style.lines(row[k].value if k in row else "") for k in range(len(listed)))
        above, below = zip(*cells, strict=True)
        body += [(entry.label, above), *[("", below)] * any(text for text, _ in below)]
    if block and any(column.measures for column in listed):
        body.append(("Whole model", ()))
    for name in {key: None for column in listed for key in column.measures if key not in MEASURES}:
        constants = (column.measures.get(name) for column in listed)
        body.append((name, [("" if x is None else number(x), "") for x in constants]))
    for name, title in MEASURES.items():
        values = [column.measures.get(name, math.nan) for column in listed]
        if any(map(math.isfinite, values)):
            form = ",.0f" if name == "nobs" else "z,.1f"
            body.append((title, [(format(v, form) * math.isfinite(v), "") for v in values]))

    hang = [max(len(cells[k][1]) for _, cells in body if cells) for k in range(len(listed))]
    printed = [
        [label, *(text + rest.ljust(hang[k]) for k, (text, rest) in enumerate(cells))]
        for label, cells in body
    ]
    headers = ["", *(heading + " " * hang[k] for k, heading in enumerate(columns))]
    if not any(columns):
        headers = printed.pop(0)
    legend = ", ".join(f"{'*' * k}p<{level}" for k, level in enumerate(STARS, 1)) + "."
    has_stars = style.stars and any(column.has("p_value") for column in listed)
    return Document("", headers, printed, notes=[legend] * has_stars + _notes(columns))


def _notes(columns: Mapping[str, Estimates]) -> list[str]:
    """Each once: first those that hold for all, and then others after their columns' headings."""
    owners: dict[str, list[str]] = {}
    for heading, column in columns.items():
        for note in column.notes:
            owners.setdefault(note, []).append(heading if heading[:1] == "(" else f"({heading})")
    return [
        note if len(headings) == len(columns) else f"{', '.join(headings)} {note}"
        for note, headings in sorted(owners.items(), key=lambda own: len(own[1]) < len(columns))
    ]
