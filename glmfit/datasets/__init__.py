"""Small real datasets for the examples.

| Name | Rows | What | Credit |
|---|---|---|---|
| `birthwt` | 189 | Low birth weight | Hosmer and Lemeshow (1989), from R's MASS |
| `endometrial` | 79 | Tumour grade | Heinze and Schemper (2002), from R's brglm2 |
| `insurance` | 64 | Car insurance claims | Baxter, Coutts and Ross (1980), from MASS |
| `longley` | 16 | US employment | Longley (1967), in the units of NIST's reference datasets |
| `quine` | 146 | Days absent from school | Quine, in Aitkin (1978), from MASS |
| `randhie` | 4,451 | Medical costs | RAND Health Insurance Experiment, from R's sampleSelection |

Columns were selected and renamed, and some codes turned into labels. `randhie` holds the people who
had any cost in the first year. Those R packages are distributed under the GPL.
"""

from importlib.resources import files

import pandas as pd

from glmfit.errors import check_choice

NAMES = ("birthwt", "endometrial", "insurance", "longley", "quine", "randhie")


def load(name: str) -> pd.DataFrame:
    """One of the datasets, as a pandas frame.

    >>> load("birthwt").shape
    (189, 9)
    """
    check_choice("name", name, NAMES)
    with (files(__name__) / f"{name}.csv").open() as file:
        return pd.read_csv(file)
