"""Keys in the names of folders, such as year=2024. Each library has its own idea of their type.

Here they are what Polars makes of them: numbers, booleans or dates if all are, and otherwise text.
"""

from contextlib import suppress

import pyarrow as pa

TYPES = (pa.int64(), pa.float64(), pa.bool_(), pa.date32(), pa.timestamp("us"))


def key_type(values: pa.Array) -> pa.DataType:
    """From all the values that a key takes."""
    for kind in TYPES:
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.string()).cast(kind).type
    return pa.string()
