"""Which factors of a term are coded by contrasts, so that the columns have full rank.

This is patsy's rule, which formulaic follows too. A term spans one subterm for each subset of its
factors. Those that earlier terms span are left out, and the rest are merged where they can be.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import product

from glmfit.errors import FormulaError
from glmfit.formula.parsing.groupings import Term

MOST_FACTORS_IN_TERM = 8
MOST_SUBTERMS = 500_000

type Subterm = frozenset[tuple[int, bool]]  # each variable, and whether it is coded by contrasts


@lru_cache(maxsize=128)
def subterms(terms: tuple[Term, ...], factors: frozenset[int]) -> dict[Term, list[Subterm]]:
    """The blocks of columns that a term adds to those before it, unless it is just its product."""
    # Terms of numbers alone matter only as the margins of terms with factors.
    margins = {frozenset(term) - factors for term in terms if not factors.isdisjoint(term)}
    involved = [term for term in terms if margins and frozenset(term) - factors in margins]
    orders = [len(factors.intersection(term)) for term in involved]
    if max(orders, default=0) > MOST_FACTORS_IN_TERM:
        raise FormulaError(
            f"A term crosses more than {MOST_FACTORS_IN_TERM} factors. Cross fewer of them."
        )
    if sum(2**order for order in orders) > MOST_SUBTERMS:
        raise FormulaError(
            f"The terms have more than {MOST_SUBTERMS:,} margins in all. Cross fewer factors."
        )
    added: dict[Term, list[Subterm]] = {}
    spanned: set[Subterm] = set()
    for term in involved:
        choices = [((v, True), None) if v in factors else ((v, False),) for v in term]
        span = (frozenset(filter(None, chosen)) for chosen in product(*choices))
        new = [subterm for subterm in span if subterm not in spanned]
        spanned.update(new)
        added[term] = _merged(new)
    return added


def _merged(pieces: Iterable[Subterm]) -> list[Subterm]:
    """S and S:(a factor's contrasts) together are S:(all of its levels)."""
    merged: list[Subterm] = []
    for piece in sorted(pieces, key=len):
        without = {piece - {(v, True)}: v for v, reduced in piece if reduced}
        margin = next((other for other in merged if other in without), None)
        if margin is None:
            merged.append(piece)
        else:
            merged.remove(margin)
            merged = _merged([*merged, margin | {(without[margin], False)}])
    return merged
