"""Changing a column's dtype or library leaves every result as it was."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import glmfit
from tests.support import assert_close, assert_same_fit, seeds

ROWS, ZONE, GRADES = 150, "America/New_York", ["low", "mid", "high"]
TERMS = {
    "k": ["k", "log(k)", "factor(k %% 3)", "I(k^9 / 1e9)", "I(k %in% c(1, 2, 3))", "k.astype(int)"],
    "dose": [
        "factor(dose)",
        "I(dose > 0.2)",
        "I(dose == 0.7)",
        "I(dose %in% c(0.1, 0.7))",
        "cut(dose, c(0, 0.1, 0.3, 1))",
        "floor(dose * 10)",
        "dose.between(0.2, 0.3)",
        "dose.astype(str)",
    ],
    "key": [
        "factor(key)",
        "I(key == 4611686018427387905)",
        "I(key %in% c(4611686018427387905, 4611686018427387906))",
        "I(key %% 2)",
        "I(key - 4611686018427387900)",
        "key.astype(str)",
    ],
    "g": [
        "g",
        "I(g == 'b')",
        "g.str.upper()",
        "g.fillna('z')",
        "g.where(x > 0, 'z')",
        "g.map({'a': 1, 'b': 2, 'c': 4})",
        "g.replace('a', 'b')",
        "is.na(g) + x:g",
    ],
    "grade": ["grade", "I(grade >= 'mid')", "ordered(grade)", "grade.replace('low', 'mid')"],
    "flag": ["flag", "I(!flag)", "ifelse(flag, x, 0)", "flag.fillna(TRUE)"],
    "day": [
        "factor(day)",
        "day.dt.day",
        "I(day %in% c('2024-03-02', '2024-03-03'))",
        "I((day - pd.Timestamp('2024-01-01')).dt.days)",
    ],
    "time": ["time.dt.hour", "factor(time.dt.day)", "factor(time)"],
    "span": ["span.dt.total_seconds()", "factor(span)"],
}
NARROW = [pa.int8(), pa.uint8(), pa.int64(), pa.uint64(), pa.float32(), pa.float64()]
UNITS = ["s", "ms", "us", "ns"]
TYPES = {
    "k": NARROW,
    "dose": [pa.float32(), pa.float64()],
    "key": [pa.int64(), pa.uint64(), pa.decimal128(38, 0)],
    "g": [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())],
    "day": [pa.date32(), pa.date64(), *map(pa.timestamp, UNITS)],
    "time": [pa.timestamp(unit, ZONE) for unit in UNITS],
    "span": list(map(pa.duration, UNITS)),
}
NULLABLE = {
    pa.int8(): pd.Int8Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.uint64(): pd.UInt64Dtype(),
    pa.float32(): pd.Float32Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.string(): pd.StringDtype(),
}


def with_enum(table):
    return pl.from_arrow(table).cast({"grade": pl.Enum(GRADES)})


def as_lists(table):
    lists = table.to_pydict()
    return lists | {"grade": table["grade"], "dose": table["dose"].to_numpy()}


HOLDERS = {
    "arrow": lambda t: t,
    "arrow in pieces": lambda t: pa.concat_tables([t[:40], t[40:]]),
    "arrow arrays": lambda t: {name: t[name].combine_chunks() for name in t.column_names},
    "pandas": lambda t: t.to_pandas(integer_object_nulls=True),
    "nullable": lambda t: t.to_pandas(types_mapper=NULLABLE.get, date_as_object=False),
    "arrow-backed": lambda t: t.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": with_enum,
    "polars series": lambda t: with_enum(t).to_dict(),
    "lists": as_lists,
}


def logical_table(random):
    hours = pd.to_timedelta(5 * random.integers(6, size=ROWS), "h")
    columns = {
        "k": random.integers(1, 10, ROWS),
        "dose": random.choice([0.1, 0.2, 0.3, 0.7], ROWS),
        "key": 2**62 + random.integers(5, size=ROWS),
        "g": random.choice(["a", "b", "c"], ROWS),
        "grade": pd.Categorical.from_codes(random.integers(3, size=ROWS), GRADES, ordered=True),
        "flag": random.random(ROWS) < 0.5,
        "day": pd.Timestamp("2024-03-01") + pd.to_timedelta(random.integers(4, size=ROWS), "D"),
        "time": pd.Timestamp("2024-03-09 12:00", tz=ZONE) + hours,
        "span": hours[::-1],
    }
    gaps = random.random((len(columns), ROWS)) < random.choice([0, 0.04])
    # A dictionary is in order of appearance, which as a pandas category is a declared order.
    columns["g"][:3], gaps[:, :3] = ["a", "b", "c"], False
    arrays = {
        name: pa.array(x).take(pa.array(range(ROWS), mask=gap))
        for (name, x), gap in zip(columns.items(), gaps, strict=True)
    }
    return pa.table({**arrays, "x": random.normal(size=ROWS), "y": random.poisson(3, ROWS)})


@pytest.mark.parametrize("seed", seeds(6))
@pytest.mark.filterwarnings("ignore::glmfit.AliasingWarning")
def test_storage_changes_no_result(seed):
    random = np.random.default_rng(seed)
    table = logical_table(random)
    terms = [random.choice(TERMS[name]) for name in random.choice(list(TERMS), 4, replace=False)]
    formula = f"y ~ x + {' + '.join(terms)}"
    options = {"cov_type": "cluster", "groups": str(random.choice(list(TERMS)))}
    plain = HOLDERS["nullable"](table)
    want = glmfit.glm(formula, plain, "poisson", **options)
    for name, holder in HOLDERS.items():
        stored = table
        for column, types in TYPES.items():
            cast = table[column].cast(types[random.integers(len(types))])
            stored = stored.set_column(table.column_names.index(column), column, cast)
        held = holder(stored)
        print(formula, "from", name, stored.schema.types)  # shown on a failure
        got = glmfit.glm(formula, held, "poisson", **options)
        assert_same_fit(got, want, 1e-8)
        assert_close(got.resid_deviance, want.resid_deviance, 1e-8, 1e-10)
        assert_close(want.predict(held, unseen="nan"), want.predict(plain, unseen="nan"), 1e-12)
