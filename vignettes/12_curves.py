# %% [markdown]
# # Curves without choosing knots
#
# A spline with too few knots misses the shape, and one with too many follows the noise. Silverman's
# data show both: the acceleration of a head in the milliseconds after a simulated motorcycle crash.
# `s(time)` has knots to spare, and a penalty on bending whose weight comes from the data.

# %%
import matplotlib.pyplot as plt
import numpy as np

import glmfit

crash = glmfit.datasets.load("mcycle")
grid = {"time": np.linspace(crash.time.min(), crash.time.max(), 300)}

figure, panels = plt.subplots(1, 3, figsize=(9, 3), sharey=True, layout="constrained")
for ax, term in zip(panels, ("ns(time, df=4)", "ns(time, df=40)", "s(time, k=40)"), strict=True):
    ax.scatter(crash.time, crash.accel, s=8, color="0.6", linewidths=0)
    ax.plot(grid["time"], glmfit.glm(f"accel ~ {term}", crash).predict(grid))
    ax.set(title=term, xlabel="Time, ms")
    ax.spines[["top", "right"]].set_visible(False)
panels[0].set(ylabel="Acceleration, g")
plt.show()

# %% [markdown]
# `k` is only a cap. The effective degrees of freedom, `edf`, say how much of it is used. The
# default of 10 is nearly used up here, and the summary would advise doubling it. Doubling it again
# adds only one more.

# %%
for k in (10, 20, 40):
    fit = glmfit.glm(f"accel ~ s(time, k={k})", crash)
    print(f"k = {k}: edf {fit.smooths().edf.item():.1f}")

# %% [markdown]
# ## Several curves at once
#
# What weather brings ozone? Chambers and others give daily readings in New York for the summer of
# 1973. Ozone is positive and varies more when it is high, so we use the gamma family.

# %%
air = glmfit.datasets.load("airquality")
additive = glmfit.glm("ozone ~ s(temp) + s(wind) + s(sun)", air, "gamma", link="log")
print(additive.summary())

figure, panels = plt.subplots(1, 3, figsize=(9, 3), sharey=True, layout="constrained")
for ax, name in zip(panels, ("temp", "wind", "sun"), strict=True):
    additive.plot.smooth(name, ax)
plt.show()

# %% [markdown]
# An `edf` of 1 would be a straight line. Each p-value tests whether the curve is flat, not whether
# it bends. On the log scale, ozone climbs fastest between 75 and 85 °F, and stops falling with wind
# at about 15 mph.
#
# ## Do heat and wind act together?
#
# `te()` fits one surface in place of two curves. AIC, which counts effective degrees of freedom,
# prefers curves to lines, and the surface to both.

# %%
lines = additive.update("ozone ~ temp + wind + sun")
surface = additive.update("ozone ~ te(temp, wind) + s(sun)")
for name, fit in {"lines": lines, "curves": additive, "surface": surface}.items():
    print(f"{name:8} AIC {fit.aic:.0f}")

# %% [markdown]
# ## For the paper
#
# A smooth's coefficients mean nothing to a reader, so report what it predicts: mean ozone in parts
# per billion, averaged over the days' sunshine. We keep to weather that occurred. The hottest days
# were rarely windy, and the coolest were rarely calm.

# %%
winds = {"Light wind, 7 mph": 7, "Breeze, 12 mph": 12}
means = {
    name: surface.marginal_means(at={"temp": [70, 75, 80, 85], "wind": wind}).droplevel("wind")
    for name, wind in winds.items()
}
print(glmfit.table(means, intervals=True, decimals=0, labels={"temp": "°F"}))

temps = list(range(68, 89))
figure, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
for name, wind in winds.items():
    mean = surface.marginal_means(at={"temp": temps, "wind": wind})
    ax.plot(temps, mean.estimate, label=name)
    ax.fill_between(temps, mean.conf_low, mean.conf_high, alpha=0.18)
ax.set(xlabel="Temperature, °F", ylabel="Mean ozone, ppb (95% CI)", xticks=range(70, 90, 5), ylim=0)
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False, loc="upper left")
plt.show()

# %% [markdown]
# In a light wind, ozone rises steadily with the heat. In a breeze it stays low until nearly 80 °F.
