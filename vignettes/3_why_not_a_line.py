# %% [markdown]
# # Why not a straight line, and why not squared error
#
# The data are 569 breast tumours from Wolberg, Street and Mangasarian at the University of
# Wisconsin, as shipped with scikit-learn. The predictor is the mean area of the cell nuclei, a
# measure of size.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

import glmfit

cancer = load_breast_cancer(as_frame=True)
tumours = pd.DataFrame({"size": cancer.data["mean area"] / 100, "malignant": 1 - cancer.target})
tumours = tumours.sample(40, random_state=0)

# %% [markdown]
# ## A line is thrown off by an easy case
#
# Fit a line to the zeros and ones of 40 tumours, and call a tumour malignant where it passes 0.5.
# Then add one made-up tumour that is enormous and, unsurprisingly, malignant. It ought to change
# nothing.

# %%
far = pd.concat([tumours, pd.DataFrame({"size": [80.0], "malignant": [1]})])
grid = pd.DataFrame({"size": np.linspace(0, 85, 500)})

figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
for ax, family, at_half in zip(panels, ("gaussian", "binomial"), (0.5, 0.0), strict=True):
    for name, data, style in (("without", tumours, "-"), ("with", far, "--")):
        fit = glmfit.glm("malignant ~ size", data, family)
        boundary = (at_half - fit.params["Intercept"]) / fit.params["size"]
        wrong = ((fit.predict(tumours) > 0.5) != tumours.malignant).sum()
        print(f"{family:9}{name:8}the far point: boundary {boundary:5.2f}, {wrong} of 40 wrong")
        ax.plot(grid["size"], fit.predict(grid), style, label=f"{name} the far point")
    ax.scatter(far["size"], far.malignant, s=12, color="0.3")
    ax.set(title=family, xlabel="size", ylim=(-0.2, 1.3))
panels[1].legend(frameon=False, loc="center right")
plt.show()

# %% [markdown]
# The line is punished for predicting far more than 1 at the new point, so it flattens, and its
# boundary moves. The sigmoid already predicts 1 there, and stays where it was.
#
# ## Squared error through a sigmoid is not convex
#
# We could keep the sigmoid and still minimize squared error. Here are both losses as the slope
# varies, with the boundary held at its fitted place.

# %%
bernoulli = glmfit.families.bernoulli
fit = glmfit.logit("malignant ~ size", tumours)
centred = tumours["size"] + fit.params["Intercept"] / fit.params["size"]
slopes = np.linspace(-4, 6, 401)
eta, y = np.outer(slopes, centred), tumours.malignant.to_numpy()
losses = {
    "squared error": ((y - bernoulli.mean(eta)) ** 2).sum(axis=1),
    "negative log-likelihood": -bernoulli.log_density(y, eta).sum(axis=1),
}

figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
for ax, (name, loss) in zip(panels, losses.items(), strict=True):
    bends = np.diff(loss, 2)
    steepness = abs(np.gradient(loss, slopes)[0])
    print(f"{name:24} bends down on {np.mean(bends < 0):.0%} of the range")
    print(f"{'':24} has a gradient of {steepness:.2f} at a slope of -4")
    ax.plot(slopes, loss)
    ax.set(title=name, xlabel="slope")
plt.show()

# %% [markdown]
# Squared error flattens out where the model is most wrong, so a solver that starts there has almost
# no gradient to follow. The log-likelihood has the second derivative $-\sum a''(\eta)\, x^2$, and
# $a''$ is a variance, so it is concave everywhere. Any peak that a solver finds is the highest.
