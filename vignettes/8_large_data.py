# %% [markdown]
# # Large data: Parquet and Dask
#
# A fit is a sum over rows, so the rows need not be in one place. Real data of this size cannot ship
# with a package, so we simulate two million policies, in one file for each region. No file holds
# every level, which is the usual trap.

# %%
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds

import glmfit

scratch = tempfile.TemporaryDirectory()
folder, random, rows = Path(scratch.name, "policies"), np.random.default_rng(0), 500_000
folder.mkdir()
for region, effect in {"east": 0.0, "north": 0.3, "south": -0.2, "west": 0.1}.items():
    age, years = random.uniform(18, 80, rows), random.uniform(0.1, 1, rows)
    rate = np.exp(-2 + effect + ((age - 50) / 30) ** 2)
    policies = {"region": region, "age": age, "years": years, "power": random.normal(size=rows)}
    pd.DataFrame(policies).assign(claims=random.poisson(rate * years)).to_parquet(
        folder / f"{region}.parquet"
    )

# %% [markdown]
# ## One call, four ways to hold the data
#
# A Polars LazyFrame or an Arrow Dataset is streamed from disk in batches. A Dask DataFrame stays on
# Dask's workers. A first pass learns the levels and the spline's knots from all the files.

# %%
sources = {
    "pandas, in memory": pd.read_parquet(folder),
    "Polars LazyFrame": pl.scan_parquet(folder / "*.parquet"),
    "Arrow Dataset": ds.dataset(folder),
    "Dask DataFrame": dd.read_parquet(folder),
}
fits = {
    name: glmfit.glm("claims ~ ns(age, df=4) + power + region", data, "poisson", exposure="years")
    for name, data in sources.items()
}
for name, fit in fits.items():
    north = fit.tidy().loc["region[T.north]"]
    print(f"{name:18} north {north.estimate:.10f}, error {north.std_error:.10f}")

# %% [markdown]
# The numbers agree, and are close to the true 0.3. For a cluster, create a `distributed.Client`
# first, and change nothing else.
#
# ## Results for each row stay lazy

# %%
fit = fits["Polars LazyFrame"]
expected = fit.predict(sources["Polars LazyFrame"])
print(type(expected).__name__)
print(f"Claims expected: {expected.sum().collect().item():,.0f}")
print(f"Claims observed: {sources['pandas, in memory'].claims.sum():,}")

# %% [markdown]
# ## Save the model, not the data

# %%
path = Path(scratch.name, "model.json")
fit.save(path)
new = {"age": [20, 50], "power": 0, "region": "north", "years": 1}
print(f"{path.stat().st_size:,} bytes")
print(glmfit.load(path).predictions(new).round(4))
print("Same bits:", glmfit.load(path).predictions(new).equals(fit.predictions(new)))
scratch.cleanup()
