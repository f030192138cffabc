"""In 0.1.1, `%in%` matched times with text under pandas 2, and not under pandas 3.

That release wrote `version-1-pandas-2.json` and `version-1-pandas-3.json`, by running this file.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmfit

HOLIDAYS = ["2024-03-02", "2024-03-04"]
TERMS = [
    "I(day %in% HOLIDAYS) + x",
    "x * day.isin(['2024-03-02'])",
    "ifelse(day %in% HOLIDAYS, 1, 0)",
    "I(day not in HOLIDAYS)",
    "I(span %in% c('5h', '10h'))",
    "I(day.astype(str) %in% HOLIDAYS)",
]


def fixture(pandas):
    return Path(__file__).with_name(f"version-1-pandas-{pandas}.json")


def table():
    i = np.arange(24)
    day = pd.Timestamp("2024-03-01") + pd.to_timedelta(i % 5, "D")
    span = pd.to_timedelta(5 * (i % 4), "h")
    return pd.DataFrame({"y": np.sin(i), "x": np.cos(2 * i), "day": day, "span": span})


@pytest.mark.parametrize("pandas", [2, 3])
@pytest.mark.parametrize("terms", TERMS)
def test_a_test_of_times_predicts_what_it_did(tmp_path, pandas, terms):
    saved, path = json.loads(fixture(pandas).read_text())[terms], tmp_path / "model.json"
    path.write_text(json.dumps(saved["file"]))
    for _ in ("as written", "saved again"):
        loaded = glmfit.load(path)
        np.testing.assert_allclose(loaded.predict(table()), saved["predictions"], 1e-9)
        loaded.save(path)


if __name__ == "__main__":
    assert glmfit.__version__ == "0.1.1"
    written = {}
    for terms in TERMS:
        fit, path = glmfit.glm(f"y ~ {terms}", table()), Path(tempfile.mkdtemp(), "model.json")
        fit.save(path)
        predictions = fit.predict(table()).tolist()
        written[terms] = {"file": json.loads(path.read_text()), "predictions": predictions}
    with fixture(pd.__version__[0]).open("x") as file:
        json.dump(written, file, separators=(",", ":"))
