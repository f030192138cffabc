# %% [markdown]
# # How it is fitted
#
# One row's log-likelihood is $y\eta - a(\eta)$, with $\eta = \theta^\top x$. Its gradient is $(y -
# h)\,x$, where $h = a'(\eta)$ is the predicted mean. Summed over rows, that is one matrix product,
# and gradient ascent is one line:
#
# $$\theta \leftarrow \theta + \alpha\, X^\top (y - h)$$
#
# We predict low birth weight from the mother's weight, in hundreds of pounds, using Hosmer and
# Lemeshow's data.

# %%
import matplotlib.pyplot as plt
import numpy as np

import glmfit
from glmfit import GradientAscent

births = glmfit.datasets.load("birthwt").assign(weight=lambda data: data.lwt / 100)
X, y = np.column_stack([np.ones(len(births)), births.weight]), births.low.to_numpy()

theta = np.zeros(2)
for _ in range(5000):
    h = 1 / (1 + np.exp(-X @ theta))
    theta += 0.01 * X.T @ (y - h)

print("by hand:", theta.round(5))
print("glmfit: ", glmfit.logit("low ~ weight", births).params.to_numpy().round(5))

# %% [markdown]
# ## Learning rates and stopping thresholds
#
# `GradientAscent(learning_rate=...)` is exactly that loop. It stops when $\theta$ moves by less
# than `tol`.

# %%
for rate, tol in [(0.001, 1e-6), (0.01, 1e-6), (0.01, 1e-3), (0.001, 1e-3), (0.03, 1e-6)]:
    try:
        fit = glmfit.logit("low ~ weight", births, solver=GradientAscent(rate, tol=tol))
        outcome = f"slope {fit.params['weight']:.4f} after {fit.n_iter:,} steps"
    except glmfit.ConvergenceError as error:
        outcome = str(error).partition(": ")[2].partition(".  ")[0]
    print(f"rate {rate:<6} tol {tol:<6g} {outcome}")

# %% [markdown]
# A small rate is slow, and a large one overshoots. A small rate with a loose threshold is the worst
# case: the steps are tiny from the start, so it stops early, with a slope that is far off.
#
# ## Three paths to one peak
#
# Newton's method divides the gradient by the curvature, and so needs no rate. IRLS does the same
# with the *expected* curvature. Under the logit link the two are identical. Under the probit they
# differ, so that is what we draw.

# %%
start = [-1.0, 1.0]
solvers = {"gradient ascent": GradientAscent(0.004, tol=1e-6), "Newton": "newton", "IRLS": "irls"}
for link in ("logit", "probit"):
    fits = {
        name: glmfit.logit("low ~ weight", births, link=link, solver=solver, start=start)
        for name, solver in solvers.items()
    }
    gap = abs(fits["Newton"].history.iloc[0, 2:] - fits["IRLS"].history.iloc[0, 2:]).max()
    steps = {name: fit.n_iter for name, fit in fits.items()}
    print(f"{link:7}first steps of Newton and IRLS differ by {gap:.3f}; {steps}")

intercepts, slopes = np.meshgrid(np.linspace(-1.5, 1.8, 80), np.linspace(-1.8, 1.2, 80))
mean = fits["IRLS"].link.inverse(np.stack([intercepts, slopes], axis=-1) @ X.T)
llf = (y * np.log(mean) + (1 - y) * np.log1p(-mean)).sum(axis=-1)

figure, ax = plt.subplots(figsize=(6, 4.5), layout="constrained")
ax.contour(
    intercepts,
    slopes,
    llf,
    fits["IRLS"].llf - np.geomspace(400, 0.3, 12),
    colors="0.8",
    linestyles="-",
    linewidths=0.8,
)
for name, fit in fits.items():
    path = np.vstack([start, fit.history[["Intercept", "weight"]]])
    ax.plot(*path.T, marker="o", markersize=3 if len(path) < 20 else 0, label=name)
ax.plot(*start, "ks", markersize=5, label="start")
ax.plot(*fits["IRLS"].params, "k*", markersize=13, markerfacecolor="none", label="peak")
ax.set(xlabel="intercept", ylabel="slope")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# Gradient ascent drops into the valley and then crawls along it, because the two columns are
# correlated. With no `learning_rate`, `solver="gradient"` is another method, L-BFGS. It
# standardizes the columns, and learns the curvature from its earlier gradients. It needs no tuning,
# even on weights in pounds.

# %%
figure, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
for name, solver in {"L-BFGS": "gradient", "IRLS": "irls"}.items():
    fit = glmfit.logit("low ~ lwt + age + race", births, solver=solver)
    print(f"{name:7}{fit.n_iter:3} iterations, slope {fit.params['lwt']:.8f}")
    fit.plot.convergence(ax)
plt.show()
