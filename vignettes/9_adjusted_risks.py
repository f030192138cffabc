# %% [markdown]
# # Adjusted risks in a cohort
#
# Do smokers who quit live longer? The NHANES I Epidemiologic Follow-up Study saw 1,629 smokers in
# 1971 to 1975, and asked in 1982 whether they had quit. `died` is 1 for a death by 1992. The data
# are those of Hernán and Robins's *Causal Inference: What If*.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import glmfit

smokers = glmfit.datasets.load("nhefs")
print(smokers.groupby("quit")[["died", "age", "cigarettes", "years"]].mean().round(2))

# %% [markdown]
# More of those who quit died: 24% against 18%. But they were four years older, and had smoked for
# longer. To compare like with like, we model the risk from what was known at the start, and let the
# effect of quitting differ by age.

# %%
crude = glmfit.logit("died ~ quit", smokers)
fit = glmfit.logit("died ~ quit * age + sex + cigarettes + years + exercise", smokers)
print(fit.anova(type=2)[["df", "statistic", "p_value"]].round(3))

# %% [markdown]
# ## Risks, not coefficients
#
# With an interaction, no one coefficient is the effect of quitting. So ask the model a question:
# what share would have died had everyone quit, and had no one? `marginal_means` sets `quit` in
# every row, predicts, and averages. Epidemiologists call this standardization, or the g-formula.

# %%
shown = ["estimate", "conf_low", "conf_high"]
print(fit.marginal_means("quit")[shown].round(3))

everyone = fit.predict(smokers.assign(quit="yes")).mean()
print(f"\nBy hand, had everyone quit: {everyone:.3f}")

# %% [markdown]
# ## Contrasts
#
# `marginal_effects` compares two such risks, by their difference, ratio or odds ratio. For men
# against women the odds ratio is further from 1 than the risk ratio, as it always is. When deaths
# are this common, do not read one as the other.

# %%
contrasts = {
    kind: fit.marginal_effects(variables=["quit", "sex"], comparison=kind)
    for kind in ("difference", "ratio", "odds_ratio")
}
print(glmfit.table(contrasts, intervals=True, decimals=2, stars=False))

# %% [markdown]
# Exercise has three levels, and so three pairs. Tukey's adjustment widens their intervals so that
# they cover all three differences at once.

# %%
pairs = fit.marginal_effects(variables="exercise", pairs="all", adjust="tukey")
print(pairs[[*shown, "p_value"]].round(3))

# %% [markdown]
# ## For the paper


# %%
def results(model):
    risks = model.marginal_means("quit")
    difference = model.marginal_effects(variables="quit")
    ratio = model.marginal_effects(variables="quit", comparison="ratio")
    rows = ["Risk, kept smoking", "Risk, quit", "Risk difference", "Risk ratio"]
    return pd.concat([risks, difference, ratio]).set_axis(rows)


columns = {"Crude": results(crude), "Adjusted": results(fit)}
print(glmfit.table(columns, intervals=True, stars=False))

# %% [markdown]
# For the figure, `by` averages within each band of age.

# %%
bands = pd.cut(smokers.age, range(24, 75, 10), labels=["25–34", "35–44", "45–54", "55–64", "65–74"])
risks = 100 * fit.marginal_means("quit", by="band", data=smokers.assign(band=bands))[shown]

figure, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
for level, label, shift in (("no", "Kept smoking", -0.1), ("yes", "Quit", 0.1)):
    risk, x = risks.xs(level, level="quit"), np.arange(5) + shift
    (points,) = ax.plot(x, risk.estimate, "o", label=label)
    ax.vlines(x, risk.conf_low, risk.conf_high, color=points.get_color())
ax.set_xticks(range(5), risk.index)
ax.set(xlabel="Age at entry", ylabel="Adjusted risk of death, % (95% CI)", ylim=0)
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# The excess among those who quit is gone, and the interval allows a few points of benefit or of
# harm. That does not show quitting to be useless. People often quit because they have fallen ill,
# and no model adjusts for what is not among its columns.
