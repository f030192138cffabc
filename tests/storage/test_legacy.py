"""Terms whose meaning has changed since 0.1.1 still predict what they did.

That release wrote `version-1-terms.json`, by running this file: each model, and its predictions.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import glmfit

FIXTURE = Path(__file__).with_name("version-1-terms.json")
HOLDERS = {"pandas": pa.Table.to_pandas, "polars": pl.from_arrow, "arrow": lambda table: table}
TERMS = [
    ("pandas", "I(time.astype(int) / 1e15)"),
    ("arrow", "scale(day.astype('int64'))"),
    ("polars", "span.astype(int)"),
    ("pandas", "I(dose > 0.2)"),
    ("polars", "cut(dose, c(0, 0.1, 0.3, 1))"),
    ("arrow", "floor(dose * 10)"),
    ("pandas", "dose.astype(str)"),
    ("pandas", "cut(k, c(0, 3, 6), dig.lab=0)"),
    ("polars", "factor(time.dt.hour)"),
    ("arrow", "factor(time)"),
    ("pandas", "I(time.dt.hour)"),
    ("pandas", "I(key %% 3)"),
    ("pandas", "factor(key)"),
    ("polars", "flag.fillna(True)"),
    ("pandas", "I(day.astype('datetime64[s]') %in% c('2024-03-02') | k > 5)"),
    ("pandas", "k.astype('U1')"),
    ("pandas", 'I(k.astype(str) == \'\' """3""")'),
    ("pandas", "I(k * 1e3L # grams\n)"),
]


def table():
    i = np.arange(24)
    hours = pd.to_timedelta(5 * (i % 5), "h").as_unit("us")
    start = pd.Timestamp("2024-03-09 14:00", tz="America/New_York").as_unit("us")
    return pa.table(
        {
            "y": np.sin(i),
            "k": i % 7 + 1,
            "dose": np.float32([0.1, 0.2, 0.3, 0.7])[i % 4],
            "key": 2**62 + 701 * (i % 5),
            "flag": pa.array(i % 2 == 0, mask=i % 5 == 0),
            "day": np.datetime64("2024-03-01") + i % 3,
            "time": start + hours,
            "span": hours,
        }
    )


@pytest.mark.parametrize(("holder", "term"), TERMS)
def test_a_version_1_term_predicts_what_it_did(tmp_path, holder, term):
    saved, path = json.loads(FIXTURE.read_text())[term], tmp_path / "model.json"
    path.write_text(json.dumps(saved["file"]))
    for _ in ("as written", "saved again"):
        loaded = glmfit.load(path)
        got = np.asarray(loaded.predict(HOLDERS[holder](table())))
        np.testing.assert_allclose(got, saved["predictions"], 1e-9)
        loaded.save(path)


def test_a_new_fit_takes_the_spellings_that_0_1_1_took():
    data = table().to_pandas(date_as_object=False)
    days = [f"2024-03-0{day} 00:00:00" for day in (3, 1, 2)]
    old = f"k.astype(float, copy=False) + factor(day, levels={days}) + I(dose * 1e3L)"
    new = "k + relevel(day, '2024-03-03') + I(dose * 1000)"
    np.testing.assert_allclose(*(glmfit.glm(f"y ~ {terms}", data).params for terms in (old, new)))


if __name__ == "__main__":
    assert glmfit.__version__ == "0.1.1"
    written = {}
    for holder, term in TERMS:
        data, path = HOLDERS[holder](table()), Path(tempfile.mkdtemp(), "model.json")
        fit = glmfit.glm(f"y ~ {term}", data)
        fit.save(path)
        predictions = np.asarray(fit.predict(data)).tolist()
        written[term] = {"file": json.loads(path.read_text()), "predictions": predictions}
    with FIXTURE.open("x") as file:
        json.dump(written, file, separators=(",", ":"))
