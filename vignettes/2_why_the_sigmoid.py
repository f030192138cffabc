# %% [markdown]
# # Why the sigmoid
#
# Nobody has to choose the sigmoid. It follows from writing a coin flip in the form that all
# exponential families share:
#
# $$p(y; \eta) = b(y) \exp\big(\eta\, T(y) - a(\eta)\big)$$
#
# For a coin, $p(y) = \mu^y (1 - \mu)^{1 - y}$ has that form with $b(y) = 1$, $T(y) = y$ and
# $a(\eta) = \log(1 + e^\eta)$. Those three functions are all that glmfit is told.

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import gammaln

import glmfit

coin = glmfit.ExponentialFamily(
    name="coin",
    log_base_measure=lambda y: 0.0,
    sufficient_statistic=lambda y: y,
    log_partition=lambda eta: np.log(1 + np.exp(eta)),
)
print("P(0) + P(1) =", np.exp(coin.log_density([0, 1], 0.7)).sum())

# %% [markdown]
# The probabilities sum to 1 for every $\eta$, which is the job of $a$. Differentiate that sum once,
# and you find that $a'(\eta)$ is the mean of $T(y)$. Differentiate again, and $a''(\eta)$ is its
# variance. The inverse of $a'$ leads from the mean back to $\eta$, and is called the canonical
# link.

# %%
print(coin.derivation())

# %% [markdown]
# So the mean is the sigmoid, and the link is the logit. A GLM adds one assumption, that $\eta$ is
# linear in the predictors, and logistic regression is the result.

# %%
births = glmfit.datasets.load("birthwt")
print(glmfit.glm("low ~ lwt", births, coin).params.to_dict())
print(glmfit.logit("low ~ lwt", births).params.to_dict())

# %% [markdown]
# ## The same steps, twice more
#
# For counts, $a(\eta) = e^\eta$ gives the log link, and a variance equal to the mean. For the
# Gaussian, $a(\eta) = \eta^2 / 2$ gives the identity link and a constant variance: linear
# regression.

# %%
families = coin, glmfit.families.poisson, glmfit.families.gaussian
for family in families[1:]:
    print(family.derivation(), end="\n\n")

eta = np.linspace(-3, 2, 200)
figure, panels = plt.subplots(1, 3, figsize=(9, 2.8), layout="constrained")
for ax, family in zip(panels, families, strict=True):
    ax.plot(eta, family.log_partition(eta), label="a(η)")
    ax.plot(eta, family.mean(eta), "--", label="a′(η), the mean")
    ax.plot(eta, family.variance(family.mean(eta)), ":", label="a″(η), the variance")
    ax.set(title=family.name, xlabel="η")
panels[0].legend(frameon=False)
plt.show()

# %% [markdown]
# ## A family of your own
#
# Suppose that we knew of doctor's visits only from the mothers who made at least one. Such counts
# follow a Poisson without its zero. Only $a(\eta)$ changes, because the sum leaves out one term.
# The link then has no closed form, which does not matter to the fit.

# %%
at_least_one = glmfit.ExponentialFamily(
    name="zero-truncated poisson",
    log_base_measure=lambda y: -gammaln(y + 1),
    sufficient_statistic=lambda y: y,
    log_partition=lambda eta: np.log(np.exp(np.exp(eta)) - 1),
)
print(at_least_one.derivation(), end="\n\n")

visitors = births[births.ftv > 0]
for family in (at_least_one, glmfit.families.poisson):
    fit = glmfit.glm("ftv ~ age", visitors, family)
    print(f"{family.name:24} AIC {fit.aic:.1f}")

# %% [markdown]
# The plain Poisson wastes probability on zeros that cannot occur, and its AIC is far worse.
#
# ## Why the softmax
#
# With three outcomes, $T(y)$ is a pair: whether $y$ is 1, and whether it is 2. So $\eta$ is a pair
# too, and $a(\eta)$ has a term for each outcome. The mean is now the *gradient* of $a$, and that is
# the softmax.

# %%
die = glmfit.ExponentialFamily(
    name="three-sided die",
    log_base_measure=lambda y: 0.0,
    sufficient_statistic=lambda y: (y == 1, y == 2),
    log_partition=lambda eta1, eta2: np.log(1 + np.exp(eta1) + np.exp(eta2)),
    support=(0, 2),
)
print(*die.derivation().mean, sep="\n")

# %% [markdown]
# Make both parameters linear in the predictors, and multinomial regression is the result. Here the
# outcome is no visit, one, or more. The second formula, after the semicolon, is for $\eta_2$.

# %%
births["visits"] = births.ftv.clip(upper=2)
print(glmfit.glm("visits ~ age; eta2 ~ age", births, die).params.to_numpy())
print(glmfit.glm("visits ~ age", births, "multinomial").params.to_numpy())

# %% [markdown]
# ## Two parameters for one number
#
# Above, the Gaussian's spread stood outside $\eta$. With $T(y) = (y, y^2)$ it is a natural
# parameter like any other. The link then leads from the means of $y$ and $y^2$ to
# $\eta = (\mu / \sigma^2, -1 / 2\sigma^2)$.

# %%
normal = glmfit.ExponentialFamily(
    name="normal",
    log_base_measure=lambda y: -np.log(2 * np.pi) / 2,
    sufficient_statistic=lambda y: (y, y**2),
    log_partition=lambda eta1, eta2: -(eta1**2) / (4 * eta2) - np.log(-2 * eta2) / 2,
    natural_domain=[(-np.inf, np.inf), (-np.inf, 0)],
)
print(normal.derivation())

# %% [markdown]
# In every such family, the likelihood peaks where the mean of $T(y)$ equals its average in the
# data. So the link of two averages is the whole fit, and gives the textbook's estimates.

# %%
kg = births.bwt / 1000
eta1, eta2 = normal.link([kg.mean(), (kg**2).mean()])
print(f"from the link: mean {-eta1 / (2 * eta2):.6f}, variance {-1 / (2 * eta2):.6f}")
print(f"from the data: mean {kg.mean():.6f}, variance {kg.var(ddof=0):.6f}")
