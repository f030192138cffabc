# %% [markdown]
# # Counts and costs
#
# An insurer asks two questions: how often do claims come, and how large are they?
#
# ## Frequency, with exposure
#
# Baxter, Coutts and Ross counted car insurance claims in 1973, by district, engine size and
# driver's age. Cells with more policyholders have more claims, so we model the *rate*: `exposure=`
# multiplies the mean by that column.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import glmfit

cars = glmfit.datasets.load("insurance").astype({"district": "category"})
cars["group"] = pd.Categorical(cars.group, ["<1l", "1-1.5l", "1.5-2l", ">2l"])
cars["age"] = pd.Categorical(cars.age, ["<25", "25-29", "30-35", ">35"])

frequency = glmfit.glm("claims ~ district + group + age", cars, "poisson", exposure="holders")
print(frequency.drop1()[["df", "deviance", "p_value"]].round(4))
frequency.plot.rate_ratios()
plt.show()

# %% [markdown]
# Large engines and young drivers claim more often. Leaving the exposure out reverses the effect of
# age, because most policyholders are over 35.

# %%
careless = glmfit.glm("claims ~ district + group + age", cars, "poisson")
for name, fit in (("with exposure", frequency), ("without", careless)):
    ratio = fit.rate_ratios().loc["age[T.>35]", "estimate"]
    print(f"{name:14} over 35 against under 25: {ratio:.2f}")
over_35 = cars.holders[cars.age == ">35"].sum() / cars.holders.sum()
print(f"Share of policyholders over 35: {over_35:.0%}")

drivers = pd.DataFrame({"district": 1, "group": ">2l", "age": ["<25", ">35"], "holders": 1000})
print(drivers.join(frequency.predictions(drivers)).round(1))

# %% [markdown]
# ## Severity
#
# Those data have no amounts, so we turn to the RAND Health Insurance Experiment: the yearly medical
# costs of 4,451 people who had any. `coinsurance` is the percentage that they paid themselves.
# Costs are positive and skewed, with means far above their medians, which suggests the gamma
# family.

# %%
people = glmfit.datasets.load("randhie")
print(people.groupby("health").cost.agg(["median", "mean", "std"]).sort_values("mean").round())

formula = "cost ~ ns(age, df=4) + sex + health + I(coinsurance > 0)"
severity = glmfit.glm(formula, people, "gamma", link="log", cov_type="HC3")
print(severity.rate_ratios().iloc[5:][["estimate", "conf_low", "conf_high"]].round(2))
severity.plot.effect("age", by="sex")
plt.show()

# %% [markdown]
# These costs do not really follow a gamma distribution: the residuals below are far from the line.
# That is why the errors are robust. The estimates need only the mean to be right.
#
# A linear model of log cost is the usual alternative. But it estimates the geometric mean, so a
# budget made from it falls far short.

# %%
logged = glmfit.glm(formula.replace("cost", "log(cost)"), people)
print(f"Actual total:         {people.cost.sum():9,.0f}")
print(f"Gamma with log link:  {severity.fittedvalues.sum():9,.0f}")
print(f"Linear in log(cost):  {np.exp(logged.fittedvalues).sum():9,.0f}")
severity.plot.residuals("qq")
plt.show()

# %% [markdown]
# ## The tariff
#
# Back to the cars. A rating table is the frequency model as an underwriter uses it: a base rate,
# times one relativity for each factor. A driver over 35 with an engine over 2 litres in district 4
# makes 0.162 × 1.264 × 1.757 × 0.585 = 0.21 claims on average.

# %%
shown = ["exposure", "observed", "relativity", "conf_low", "conf_high"]
print(frequency.rating_table()[shown].round(3))

# %% [markdown]
# The lift chart sorts policyholders by predicted rate, and sets that against the rate observed.
# The riskiest bin claims nearly twice as often as the safest. The bins are uneven because a cell is
# never split. These are the rows of the fit, which flatters it: given later claims, pass them.

# %%
print(frequency.evaluate().lift(bins=5)[["exposure", "observed", "predicted", "lift"]].round(3))
frequency.plot.lift(bins=5)
plt.show()
