# %% [markdown]
# # Too many zeros
#
# Does private insurance bring older people to the doctor? Deb and Trivedi took 4,406 Americans over
# 65 from the National Medical Expenditure Survey of 1987 and 1988. All had Medicare, and `insured`
# marks those with private cover too. `visits` counts their visits to a doctor's office.

# %%
import matplotlib.pyplot as plt
import pandas as pd

import glmfit

people = glmfit.datasets.load("nmes")
people["chronic"] = pd.cut(people.chronic, [-1, 0, 1, 2, 8], labels=["0", "1", "2", "3+"])
terms = "insured + health + chronic + sex + school"

poisson = glmfit.glm(f"visits ~ {terms}", people, "poisson")
print("Zeros observed:", (people.visits == 0).sum())
print("Zeros expected:", round(poisson.predict(kind="probability", count=0).sum()))

# %% [markdown]
# ## Three remedies
#
# Many zeros are often just a sign of much spread, so try the negative binomial first. The other two
# give the zeros a formula of their own, after a semicolon:
#
# - A **hurdle** has two steps: whether to go at all, and then how often. `zero` is the chance of
#   any zero.
# - **Zero inflation** mixes in people who never go. The rest can have zeros too, and `zero` is the
#   chance of an extra one.

# %%
both = f"visits ~ {terms}; zero ~ {terms}"
fits = {
    "Poisson": poisson,
    "Negative binomial": glmfit.glm(f"visits ~ {terms}", people, "negative_binomial"),
    "Inflated Poisson": glmfit.glm(both, people, glmfit.ZeroInflated("poisson")),
    "Inflated neg. binomial": glmfit.glm(both, people, glmfit.ZeroInflated("negative_binomial")),
    "Hurdle neg. binomial": glmfit.glm(both, people, glmfit.Hurdle("negative_binomial")),
}
for name, fit in fits.items():
    zeros = fit.predict(kind="probability", count=0).sum()
    print(f"{name:23}{zeros:4.0f} zeros, AIC {fit.aic:,.0f}")

# %% [markdown]
# Getting the zeros right is not enough: the inflated Poisson does, and is far worse than the plain
# negative binomial. A rootogram shows why. Each count's bar hangs from the frequency that the model
# expects, so it ends on the axis where the model is right.

# %%
figure, panels = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
names = "Inflated Poisson", "Negative binomial", "Hurdle neg. binomial"
for ax, name in zip(panels, names, strict=True):
    fits[name].plot.rootogram(ax, most=25).set_title(name)
plt.show()

# %% [markdown]
# The inflated Poisson expects too few small and large counts. The negative binomial expects too few
# zeros and too many ones. The hurdle fits well, has the lowest AIC, and makes sense: the patient
# decides on the first visit, and the doctor has a say in the rest.
#
# ## For the paper
#
# The first block multiplies the rate of the counts, before their zeros are cut off. The second
# multiplies the odds of making *no* visit, so a ratio below 1 means more care.

# %%
hurdle = fits["Hurdle neg. binomial"]
labels = {
    "insured": "Private insurance",
    "health": "Health",
    "chronic": "Chronic conditions",
    "sex": "Sex",
    "school": "Years of school",
}
options = {"intervals": True, "decimals": 2, "stars": False, "labels": labels}
print(glmfit.table(hurdle, ratios=True, terms=list(labels), references=False, **options))
hurdle.plot.ratios(labels=labels)
plt.show()

# %% [markdown]
# Private insurance halves the odds of making no visit, and raises the rate by about an eighth.
# Neither number is its effect on mean visits. The marginal effect puts the two parts together.

# %%
kinds = {"Visits": "difference", "Relative": "ratio"}
effects = {k: hurdle.marginal_effects(variables="insured", comparison=c) for k, c in kinds.items()}
print(glmfit.table(effects, **options))

# %% [markdown]
# People choose their insurance, so this is an association: those who expect to need a doctor may be
# the ones who buy it.
