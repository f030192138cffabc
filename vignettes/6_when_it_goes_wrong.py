# %% [markdown]
# # When the fit goes wrong
#
# ## Separation
#
# In Heinze and Schemper's study of 79 endometrial cancers, every patient with neovasculation (`nv`)
# had a high-grade tumour (`hg`).

# %%
import warnings

import matplotlib.pyplot as plt
import pandas as pd

import glmfit

cancers = glmfit.datasets.load("endometrial")
print(pd.crosstab(cancers.nv, cancers.hg))

# %% [markdown]
# The likelihood then rises forever with the coefficient of `nv`. glmfit proves this, warns, and
# reports the estimate as infinite. The others come from the patients who are not predicted
# perfectly.

# %%
with warnings.catch_warnings(action="ignore", category=glmfit.SeparationWarning):
    fit = glmfit.logit("hg ~ nv + pul + eh", cancers)
print(fit.summary())

# %% [markdown]
# The data still set a lower bound, which the profile likelihood finds. Firth's penalty gives a
# finite estimate too. Use profile intervals with it: here the Wald interval includes 0, and the
# profile does not.

# %%
firth = glmfit.logit("hg ~ nv + pul + eh", cancers, penalty="firth")
rows = {
    "maximum likelihood, profile": fit.tidy(method="profile").loc["nv"],
    "Firth, Wald": firth.tidy().loc["nv"],
    "Firth, profile": firth.tidy(method="profile").loc["nv"],
}
print(pd.DataFrame(rows).T[["estimate", "conf_low", "conf_high"]].round(2))

# %% [markdown]
# ## Collinearity
#
# Longley's economic series for 1947 to 1962 nearly all rise with time. The fit is excellent, but it
# cannot tell their effects apart: `se_inflation` is how much wider each interval is because of
# that.

# %%
economy = glmfit.datasets.load("longley")
full = glmfit.glm("employed ~ .", economy)
print(full.vif().round(1))
print(glmfit.table({"all": full, "without year": glmfit.glm("employed ~ . - year", economy)}))

# %% [markdown]
# Dropping `year` reverses the sign of `gnp`. A column that is an *exact* combination of earlier
# ones has no estimate at all. As in R, the later one is left out.

# %%
with warnings.catch_warnings(action="ignore", category=glmfit.AliasingWarning):
    aliased = glmfit.glm("employed ~ unemployed + armed + I(unemployed + armed)", economy)
print(aliased.params.round(3))

# %% [markdown]
# ## Overdispersion
#
# A Poisson count's variance equals its mean. The days that Quine's 146 Australian children were
# absent from school vary about 13 times as much.

# %%
children, formula = glmfit.datasets.load("quine"), "days ~ eth + sex + age + lrn"
poisson = glmfit.glm(formula, children, "poisson")
print(poisson.overdispersion_test().round(2))

# %% [markdown]
# Its standard errors are therefore much too small. Three remedies widen them by similar amounts:
# scale them, make them robust, or use a family with room for the extra variance.

# %%
fits = {
    "Poisson": poisson,
    "quasi": glmfit.glm(formula, children, "quasipoisson"),
    "robust": glmfit.glm(formula, children, "poisson", cov_type="HC3"),
    "neg. binomial": glmfit.glm(formula, children, "negative_binomial"),
}
print(glmfit.table(fits, references=False))

figure, panels = plt.subplots(1, 2, figsize=(8, 3.6), layout="constrained")
for ax, name in zip(panels, ("Poisson", "neg. binomial"), strict=True):
    fits[name].plot.residuals("qq", ax).set_title(name)
plt.show()

# %% [markdown]
# Quantile residuals are standard normal when the family is right. Only the negative binomial's
# follow the line.
