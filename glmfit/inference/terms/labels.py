"""What people read for a coefficient, as in "race: white". Programs index by `Model.names`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

from glmfit.formula import Spec
from glmfit.formula.encoding.levels import Levels
from glmfit.formula.parsing.syntax import RELABELLERS
from glmfit.inference.model import Model

TIMES = " × "
FACTOR_MAKERS = (*RELABELLERS, "cut", "qcut", "addNA")  # whose levels speak for their column
TRENDS = {".L": "linear", ".Q": "quadratic", ".C": "cubic"}
type Renames = Mapping[str, str]
NO_RENAMES: Renames = frozendict()


class Caption(NamedTuple):
    text: str  # "race: white × age"
    term: str  # "race × age"
    variables: tuple[int, ...] = ()  # of the term
    block: str = ""  # the class or the parameter, if the model has several
    reference: str = ""  # the level that a main effect is compared with, as in "race: black"
    is_basis: bool = False  # a column of a spline or polynomial, which means nothing by itself

    def __str__(self) -> str:
        return f"{self.text} ({self.block})" if self.block else self.text


def captions(model: Model, renames: Renames = NO_RENAMES) -> list[Caption]:
    """One for each coefficient. `renames` are of variables, as typed or as they read."""
    columns = column_captions(model.spec, renames)
    headed = model.response.headed([column.text for column in columns])
    return [
        own._replace(text=text, block=block) if block or text != own.text else own
        for own, (block, text) in zip(map(columns.__getitem__, model.column), headed, strict=True)
    ]


def column_captions(spec: Spec, renames: Renames = NO_RENAMES) -> list[Caption]:
    names = variable_names(spec, renames)
    own = {j: Caption("Intercept", "Intercept") for j in spec.layout.intercepts.tolist()}
    for term, at in spec.columns.terms.items():
        if len(term) == 1 and spec.encodings[term[0]] == ():
            own[at.start] = Caption(names[term[0]], names[term[0]], term)
    for start, term, is_reduced in spec.columns.subterms:
        own.update(enumerate(_subterm(spec, names, term, is_reduced), start))
    found = [own.get(j) or Caption(name, name) for j, name in enumerate(spec.names)]
    for submodel, section in zip(spec.formula.submodels, spec.layout.sections[1:], strict=True):
        for j in section:
            found[j] = found[j]._replace(block=submodel.parameter)
    return found


def parameters_of(spec: Spec) -> dict[int, str]:
    """For each variable outside the mean's formula, the parameter whose formula has it."""
    submodels = spec.formula.submodels
    return {v: own.parameter for own in submodels for term in own.terms for v in term}


def variable_names(spec: Spec, renames: Renames = NO_RENAMES) -> list[str]:
    """A factor made from one column goes by that column, unless another factor does too."""
    expressions = spec.formula.variables
    columns = {
        v: expression.columns[0]
        for v, expression in enumerate(expressions)
        if isinstance(spec.encodings[v], Levels)
        and len(expression.columns) == 1
        and (expression.is_column or any(map(expression.calls, FACTOR_MAKERS)))
    }
    parameters = parameters_of(spec)
    uses = Counter((parameters.get(v), column) for v, column in columns.items())
    names = [expression.text for expression in expressions]
    for v, column in columns.items():
        if uses[parameters.get(v), column] == 1:
            names[v] = column
    pairs = zip(expressions, names, strict=True)
    return [renames.get(expression.text, renames.get(name, name)) for expression, name in pairs]


def _subterm(
    spec: Spec, names: list[str], term: tuple[int, ...], is_reduced: dict[int, bool]
) -> Iterator[Caption]:
    slowest_first = sorted(is_reduced, reverse=True)
    parts = [_parts(spec, v, names[v], is_reduced[v]) for v in slowest_first]
    as_typed = [slowest_first.index(v) for v in term if v in is_reduced]
    encodings = [spec.encodings[v] for v in slowest_first]
    is_basis = any(isinstance(labels, tuple) and len(labels) > 1 for labels in encodings)
    title, reference, levels = TIMES.join(names[v] for v in term), "", encodings[0]
    is_main_effect = len(term) == 1 and is_reduced[term[0]]
    if is_main_effect and isinstance(levels, Levels) and not (levels.contrast or levels.is_logical):
        reference = f"{title}: {levels.labels[levels.reference]}"
    for cell in product(*parts):
        yield Caption(TIMES.join([cell[k] for k in as_typed]), title, term, "", reference, is_basis)


def _parts(spec: Spec, v: int, name: str, is_reduced: bool) -> list[str]:
    """What a variable adds to the caption of each of its columns."""
    encoding = spec.encodings[v]
    if not isinstance(encoding, Levels):
        return [f"{name}[{label}]" for label in encoding] or [name]
    if is_reduced and encoding.is_logical:
        return [name]
    if is_reduced and encoding.contrast:
        contrasts = (suffix.strip("[]") for suffix in encoding.contrast.suffixes)
        return [f"{name}: {TRENDS.get(text, text)} contrast" for text in contrasts]
    left_out = encoding.reference if is_reduced else None
    return [f"{name}: {level}" for k, level in enumerate(encoding.labels) if k != left_out]
