"""Small real datasets for the examples.

| Name | Rows | What | Credit |
|---|---|---|---|
| `airquality` | 153 | Ozone in New York | Chambers and others (1983), from R's datasets |
| `birthwt` | 189 | Low birth weight | Hosmer and Lemeshow (1989), from R's MASS |
| `endometrial` | 79 | Tumour grade | Heinze and Schemper (2002), from R's brglm2 |
| `fatalities` | 336 | Road deaths by US state | Ruhm (1996); Stock and Watson (2007), from AER |
| `insurance` | 64 | Car insurance claims | Baxter, Coutts and Ross (1980), from MASS |
| `longley` | 16 | US employment | Longley (1967), in the units of NIST's reference datasets |
| `mcycle` | 133 | A simulated motorcycle crash | Silverman (1985), from MASS |
| `nhefs` | 1,629 | Smokers' deaths | NHANES I Follow-up, in Hernán and Robins, from causaldata |
| `nmes` | 4,406 | Visits to a doctor | Deb and Trivedi (1997), from AER |
| `quine` | 146 | Days absent from school | S. Quine, in Aitkin (1978), from MASS |
| `randhie` | 4,451 | Medical costs | RAND Health Insurance Experiment, from R's sampleSelection |

Columns were selected and renamed, and some codes turned into labels. `randhie` holds the people who
had any cost in the first year. `airquality` was measured by the New York State Department of
Conservation and the National Weather Service. `nmes` is from the US National Medical Expenditure
Survey of 1987 and 1988. `nhefs` is a survey by the US National Center for Health Statistics and
National Institute on Aging. The R packages that the others come from are distributed under the GPL.
"""

from importlib.resources import files

import pandas as pd

from glmfit.errors import check_choice

NAMES = sorted(file.name[:-4] for file in files(__name__).iterdir() if file.name.endswith(".csv"))


def load(name: str) -> pd.DataFrame:
    """One of the datasets, as a pandas frame.

    >>> load("birthwt").shape
    (189, 9)
    """
    check_choice("name", name, NAMES)
    with (files(__name__) / f"{name}.csv").open() as file:
        return pd.read_csv(file)
