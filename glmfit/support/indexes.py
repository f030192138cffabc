"""The labels of results."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

import pandas as pd


def index_of(names: Iterable[str]) -> pd.Index[str]:
    """A view, whose own name is free to change. pandas is slow to build an index of text."""
    return _built(tuple(names)).view()


@lru_cache(16)
def _built(names: tuple[str, ...]) -> pd.Index[str]:
    return pd.Index(names)
