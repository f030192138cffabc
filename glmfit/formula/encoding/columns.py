"""The model's columns: their names, and the numbers and codes that they are made from."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import prod

import numpy as np

from glmfit.design import CONSTANT, Coding, Layout, Part
from glmfit.errors import FormulaError
from glmfit.formula.encoding.levels import MOST_LEVELS, Levels
from glmfit.formula.parsing.marginality import Subterm, subterms
from glmfit.formula.parsing.terms import Formula
from glmfit.support.arrays import Array

MOST_COLUMNS = 250_000

# A factor's levels, or the labels of a basis; () for a number.
type Encoding = Levels | tuple[str, ...]


class ModelColumns:
    """Within a term, the variable that appears first in the formula varies fastest, as in R.

    Rows carry every variable's own numeric columns and then `products` of them, and one array of
    codes for each tuple of factors in `crossings`.
    """

    def __init__(
        self, formula: Formula, encodings: Sequence[Encoding], differences: Collection[int] = ()
    ) -> None:
        """`differences` are the variables that their factor's first level has no copy of."""
        self._differences = differences
        self._formula, self._encodings = formula, encodings
        self.names: list[str] = []
        self.reduced: set[int] = set()  # the factors that are coded by contrasts somewhere
        # Each block of columns: its start, its term, and which variables are coded by contrasts.
        self.subterms: list[tuple[int, tuple[int, ...], dict[int, bool]]] = []
        self.crossings: dict[tuple[int, ...], int] = {}
        self.products: dict[tuple[int, ...], int] = {}
        self._first_number: dict[int, int] = {}
        self.own_numbers = 0
        for v, encoding in enumerate(encodings):
            if not isinstance(encoding, Levels):
                self._first_number[v] = self.own_numbers
                self.own_numbers += len(encoding) or 1
        self._plain: dict[int, int] = {}
        self._slots: list[Part] = []
        self._bases: dict[tuple[tuple[int, bool], ...], Array] = {}
        self.terms: dict[tuple[int, ...], slice] = {}  # their columns; () is the first intercept

        self._add_terms(formula.terms, formula.grouped.spans_intercept)
        first_terms, starts = dict(self.terms), [0]
        for submodel in formula.submodels:
            start = len(self.names)
            starts.append(start)
            self._add_terms(submodel.terms)
            self.names[start:] = [f"{submodel.parameter}:{name}" for name in self.names[start:]]
            self.terms = first_terms | {term: at for term, at in self.terms.items() if term}
        self.layout = Layout(self._plain, self._slots, len(self.names), starts)

    def _add_terms(self, terms: tuple[tuple[int, ...], ...], spans_intercept: bool = False) -> None:
        factors = frozenset(range(len(self._encodings))).difference(self._first_number)
        added = subterms(((),) * spans_intercept + terms, factors)
        first = len(self.names)
        for term in terms:
            start = len(self.names)
            if len(term) == 1 and self._encodings[term[0]] == ():  # a wide formula has thousands
                self._plain[start] = self._first_number[term[0]]
                self.names.append(self._formula.variables[term[0]].text)
            elif term and term[0] in self._differences:
                self._add(term, frozenset([(term[0], False), (term[1], True)]))
            else:
                for subterm in added.get(term, [frozenset((v, False) for v in term)]):
                    self._add(term, subterm)
            self.terms[term] = slice(start, len(self.names))
        if len(set(self.names[first:])) < len(self.names) - first:
            self._rename_clashes(terms, Counter(self.names[first:]))

    def _rename_clashes(self, terms: tuple[tuple[int, ...], ...], counts: Counter[str]) -> None:
        """A column that is called Intercept, or a:b beside that product, goes by I(its name)."""
        for (v,) in (term for term in terms if len(term) == 1):
            variable, at = self._formula.variables[v], self.terms[v,]
            name = variable.text
            if variable.is_column and self.names[at] == [name] and counts[name] > 1:
                self.names[at] = [f"I({name})" if name.isidentifier() else f"I(`{name}`)"]

    def _add(self, term: tuple[int, ...], subterm: Subterm) -> None:
        start, variables = len(self.names), self._formula.variables
        if not subterm:
            self._plain[start] = CONSTANT
            self.names.append("Intercept")
            return

        ordered = sorted(subterm)
        self.subterms.append((start, term, dict(ordered)))
        factors = tuple((v, reduced) for v, reduced in ordered if v not in self._first_number)
        self._check_size(term, ordered)
        self.reduced |= {v for v, reduced in factors if reduced}
        coding, names = None, {}
        for v, reduced in ordered:
            encoding = self._encodings[v]
            if isinstance(encoding, Levels):
                plain = (
                    replace(encoding, contrast=None) if term[0] in self._differences else encoding
                )
                own, suffixes = plain.coding(reduced)
                coding = own if coding is None else _crossed(coding, own)
            else:
                suffixes = [f"[{text}]" for text in encoding] or [""]
            names[v] = [variables[v].text + suffix for suffix in suffixes]
        shape = [len(listed) for listed in names.values()]
        if len(names) == 1:
            self.names += names[ordered[0][0]]
        else:
            cells = np.indices(shape).reshape(len(shape), -1, order="F")
            spelled = {v: [names[v][k] for k in ks] for v, ks in zip(names, cells, strict=True)}
            self.names += map(":".join, zip(*(spelled[v] for v in term if v in names), strict=True))

        columns = np.arange(start, len(self.names)).reshape(shape, order="F")
        numeric = [axis for axis, v in enumerate(names) if v in self._first_number]

        def place(number: int | None, own: Array) -> None:
            if coding is None:
                assert number is not None
                self._plain[own.item()] = number
                return
            code = self.crossings.setdefault(tuple(v for v, _ in factors), len(self.crossings))
            base = None if number is None else self._bases.get(factors)
            self._slots.append(Part(code, number, coding, own, base))

        if not numeric:
            self._bases[factors] = columns.ravel("F")
            place(None, self._bases[factors])
            return
        columns = np.moveaxis(columns, numeric, range(len(numeric)))
        firsts = [self._first_number[ordered[axis][0]] for axis in numeric]
        for choice in np.ndindex(columns.shape[: len(numeric)]):
            numbers = tuple(first + k for first, k in zip(firsts, choice, strict=True))
            number = numbers[0]
            if len(numbers) > 1:
                number = self.products.setdefault(numbers, self.own_numbers + len(self.products))
            place(number, np.ravel(columns[choice], "F"))

    def _check_size(self, term: tuple[int, ...], subterm: list[tuple[int, bool]]) -> None:
        encodings = [self._encodings[v] for v, _ in subterm]
        levels = prod(len(e.labels) for e in encodings if isinstance(e, Levels))
        cells = levels * prod(len(e) or 1 for e in encodings if not isinstance(e, Levels))
        if levels > MOST_LEVELS or len(self.names) + cells > MOST_COLUMNS:
            raise FormulaError(
                f"{self._formula.term_name(term)} expands to {cells:,} columns. The limits are "
                f"{MOST_LEVELS:,} combinations of levels in a term and {MOST_COLUMNS:,} columns in "
                "all. Cross fewer factors, or merge their levels."
            )


@dataclass(frozen=True)
class _Request:
    """Equal for equal columns. Labels count by their spelling, since 1 == True."""

    formula: Formula
    spelling: tuple[Hashable, ...]
    differences: tuple[int, ...]
    encodings: tuple[Encoding, ...] = field(compare=False)


def columns_for(
    formula: Formula, encodings: Sequence[Encoding], differences: Collection[int]
) -> ModelColumns:
    """Shared by the fits of one formula to the same levels, so never to be changed."""
    keys = [each.key if isinstance(each, Levels) else each for each in encodings]
    if None in keys:
        return ModelColumns(formula, encodings, differences)
    spelling = (*keys, *[variable.text for variable in formula.variables])
    return _remembered(_Request(formula, spelling, tuple(differences), tuple(encodings)))


@lru_cache(16)
def _remembered(request: _Request) -> ModelColumns:
    return ModelColumns(request.formula, request.encodings, request.differences)


def _crossed(fast: Coding, slow: Coding) -> Coding:
    return Coding(
        fast.levels * slow.levels,
        fast.width * slow.width,
        np.add.outer(slow.level * fast.levels, fast.level).ravel(),
        np.add.outer(slow.column * fast.width, fast.column).ravel(),
        np.multiply.outer(slow.value, fast.value).ravel(),
    )
