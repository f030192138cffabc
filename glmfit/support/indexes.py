"""The labels of results."""

from collections.abc import Sequence
from functools import lru_cache

import pandas as pd

MOST_REMEMBERED = 200


def index_of(labels: Sequence[object], name: str | None = None) -> pd.Index:
    """pandas is slow to build an index of text, so a short one is a view of one built before."""
    is_short_list = isinstance(labels, list) and len(labels) <= MOST_REMEMBERED
    if is_short_list and set(map(type, labels)) == {str}:
        return _built(tuple(labels), name).view()
    return pd.Index(labels, name=name)


@lru_cache(32)
def _built(labels: tuple[str, ...], name: str | None) -> pd.Index:
    return pd.Index(labels, name=name)
