# %% [markdown]
# # A first logistic regression
#
# Which mothers are likely to have a baby under 2.5 kg? The data are 189 births at Baystate Medical
# Center in 1986, from Hosmer and Lemeshow's *Applied Logistic Regression*. `low` is 1 for a low
# birth weight, and `lwt` is the mother's weight in pounds.

# %%
import matplotlib.pyplot as plt
import pandas as pd

import glmfit

births = glmfit.datasets.load("birthwt")
fit = glmfit.logit("low ~ age + lwt + race + smoke", births)
print(fit.summary())

# %% [markdown]
# ## Read the odds ratios
#
# A coefficient adds to the log odds, so its exponential multiplies the odds. Each level of a factor
# is compared with the reference level that the summary names.

# %%
print(fit.odds_ratios().round(3))
fit.plot.odds_ratios()
plt.show()

# %% [markdown]
# Smokers have about 2.9 times the odds of non-smokers of the same age, weight and race. Odds are
# not probabilities, though. The marginal effects give the same comparison on that scale: smoking
# goes with a probability that is about 21 points higher, on average over these mothers.

# %%
print(fit.marginal_effects()[["estimate", "conf_low", "conf_high"]].round(3))

# %% [markdown]
# ## Predict

# %%
mothers = pd.DataFrame({"age": 25, "lwt": 120, "race": "white", "smoke": ["no", "yes"]})
print(mothers.join(fit.predictions(mothers)).round(3))
fit.plot.effect("lwt", by="smoke")
plt.show()

# %% [markdown]
# ## Evaluate
#
# The AUC is the chance that a low-weight birth gets a higher probability than another birth. These
# four predictors rank births better than chance, but at a threshold of 0.5 they miss most of the
# low weights. To judge a model on rows that it has not seen, pass them: `fit.evaluate(new)`.

# %%
print(fit.evaluate())
figure, (left, right) = plt.subplots(1, 2, figsize=(8, 4), layout="constrained")
fit.plot.roc(ax=left)
fit.plot.calibration(ax=right, bins=5)
plt.show()

# %% [markdown]
# ## Beside statsmodels
#
# `statsmodels.formula.api.logit(formula, births).fit()` gives the estimates and standard errors
# recorded here, so that this page runs without it. The tests check the record against statsmodels.

# %%
recorded = pd.DataFrame.from_dict(
    {
        "Intercept": (1.5641229450, 1.1670052218),
        "race[T.other]": (-0.2884087198, 0.5267565455),
        "race[T.white]": (-1.2316713731, 0.5171517877),
        "smoke[T.yes]": (1.0544386478, 0.3799998735),
        "age": (-0.0224782799, 0.0341704946),
        "lwt": (-0.0125256640, 0.0063858343),
    },
    orient="index",
    columns=["statsmodels estimate", "statsmodels error"],
)
both = pd.concat([fit.params.rename("estimate"), fit.bse.rename("error"), recorded], axis=1)
print(both.iloc[:, [0, 2, 1, 3]].to_string(float_format="{:.7f}".format))
