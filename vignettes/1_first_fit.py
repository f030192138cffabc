# %% [markdown]
# # A first logistic regression
#
# Which mothers are likely to have a baby under 2.5 kg? The data are 189 births at Baystate Medical
# Center in 1986, from Hosmer and Lemeshow's *Applied Logistic Regression*. `low` is 1 for a low
# birth weight, and `lwt` is the mother's weight in pounds.

# %%
from importlib.util import find_spec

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
# statsmodels reads the same formula, and gives the same estimates and standard errors.

# %%
if find_spec("statsmodels"):
    import statsmodels.formula.api as smf

    fits = {"glmfit": fit, "statsmodels": smf.logit(fit.formula, births).fit(disp=False)}
    estimates = pd.DataFrame({name: each.params for name, each in fits.items()})
    errors = pd.DataFrame({name: each.bse for name, each in fits.items()})
    print(pd.concat({"estimate": estimates, "error": errors}, axis=1).round(6))
else:
    print("To run this comparison: pip install statsmodels")
