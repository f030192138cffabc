# %% [markdown]
# # Grouped data: clusters, fixed effects or random effects
#
# Does a tax on beer save lives on the road? Ruhm's data, from Stock and Watson's textbook, follow
# 48 US states from 1982 to 1988. The tax is in dollars a case, and `rate` is deaths per 10,000
# people. There are 336 rows, but seven years of one state are not seven separate pieces of
# evidence.

# %%
import matplotlib.pyplot as plt

import glmfit

roads = glmfit.datasets.load("fatalities").eval("rate = 10000 * deaths / population")
shown = ["estimate", "std_error", "conf_low", "conf_high"]

naive = glmfit.glm("rate ~ beer_tax + factor(year)", roads)
print(naive.tidy().loc[["beer_tax"], shown].round(2))

# %% [markdown]
# Taken at face value, a higher tax costs lives. There are three ways to allow for the states, and
# they mend different things.
#
# ## Clustering mends the standard error
#
# The estimate stays, and its error doubles. `"CR2"` is the safe choice where clusters are few, or a
# few of them carry most of the information.

# %%
by_state = {"cov_type": "CR2", "groups": "state"}
clustered = naive.update(**by_state)
print(clustered.tidy().loc[["beer_tax"], shown].round(2))

# %% [markdown]
# ## Fixed effects change the comparison
#
# States with high taxes may differ in other ways, such as their rural roads. Factors after the bar
# get an intercept for each level, so each state is compared only with itself. The sign reverses.
# The errors stay clustered, because a state's bad years come in runs.

# %%
fixed = glmfit.glm("rate ~ beer_tax | state + year", roads, **by_state)
print(fixed.tidy().loc[["beer_tax"], shown].round(2))

# %% [markdown]
# ## Random effects model the states
#
# `(1 | state)` draws the states' intercepts from a normal distribution, and estimates its spread.
# That says how much states differ: here they hold about 90% of the variance that is left.

# %%
random = glmfit.glm("rate ~ beer_tax + factor(year) + (1 | state)", roads)
print(random.tidy().loc[["beer_tax"], shown].round(2))
print(random.intraclass_correlation().round(2))

# %% [markdown]
# Its slope lies between the other two. It blends the comparison within states with that between
# them, which is right only if a state's intercept is unrelated to its tax. Mundlak's check is to
# add each state's mean tax, whose coefficient should then be 0.

# %%
roads["mean_tax"] = roads.groupby("state").beer_tax.transform("mean")
mundlak = glmfit.glm("rate ~ beer_tax + mean_tax + factor(year) + (1 | state)", roads)
print(mundlak.tidy().loc[["beer_tax", "mean_tax"], shown].round(2))

# %% [markdown]
# It is four errors from 0, so plain random effects are wrong here. With the mean added, the slope
# is that of fixed effects. Its error is smaller only because a random intercept takes a state's
# years to be independent around it. Report the clustered one.
#
# ## Which is right
#
# | Use | When | It cannot |
# |---|---|---|
# | Clustering | Groups are compared, or treated whole | Remove a bias |
# | Fixed effects | Groups differ in ways that go with the predictor | Fit a group's own traits |
# | Random effects | They do not, or you want their spread | Remove that bias by itself |
#
# Under a logit link there is one more difference. A slope from fixed or random effects holds the
# group fixed, and is further from 0 than the population's even with no bias. Compare
# [marginal effects](../estimands.md) there.
#
# ## For the paper

# %%
fits = {"Clustered": clustered, "Fixed": fixed, "Random": random, "Mundlak": mundlak}
labels = {"beer_tax": "Beer tax", "mean_tax": "State's mean tax"}
print(glmfit.table(fits, terms=list(labels), labels=labels, decimals=2))

pair = roads[["beer_tax", "rate"]]
pair = pair - pair.groupby(roads.year).transform("mean") + pair.mean()
within = pair - pair.groupby(roads.state).transform("mean")

figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for ax, points, fit in zip(panels, (pair, within), (clustered, fixed), strict=True):
    ax.scatter(points.beer_tax, points.rate, s=10, alpha=0.5, linewidths=0)
    ax.axline(tuple(points.mean()), slope=fit.params["beer_tax"], color="C1")
    ax.spines[["top", "right"]].set_visible(False)
panels[0].set(title="Across states", xlabel="Beer tax, $ a case", ylabel="Deaths per 10,000")
panels[1].set(title="Within states", xlabel="Tax less the state's mean")
panels[1].set(ylabel="Deaths less the state's mean")
plt.show()

# %% [markdown]
# Both panels have the years' effects taken out. Within a state, a dollar more goes with 0.64 fewer
# deaths per 10,000. But few states changed their tax by much, and the interval includes 0. Do
# not choose among these models by AIC: they answer different questions, and REML's likelihood is
# not comparable with the others.
