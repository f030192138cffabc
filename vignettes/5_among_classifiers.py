# %% [markdown]
# # Among classifiers
#
# The perceptron, the linear support vector machine and naive Bayes draw much the same kind of
# boundary as logistic regression. This page compares them, using scikit-learn's versions, on 569
# breast tumours from Wolberg, Street and Mangasarian at the University of Wisconsin.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import optimize, special
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import Perceptron
from sklearn.model_selection import ShuffleSplit, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import glmfit
from glmfit import metrics
from glmfit.sklearn import GLMClassifier

cancer = load_breast_cancer(as_frame=True)
X = cancer.data.rename(columns=lambda name: name.replace(" ", "_"))
X, y = (X - X.mean()) / X.std(), 1 - cancer.target
tumours = X.assign(malignant=y)

# %% [markdown]
# ## Three losses
#
# The first three methods differ only in what a row costs, given its *margin*: the linear score,
# signed so that positive is correct. The perceptron is content with any correct row, and the SVM
# with a margin of 1. The logistic loss never quite reaches zero.

# %%
margin = np.linspace(-3, 3, 200)
figure, ax = plt.subplots(figsize=(5.5, 3.2), layout="constrained")
ax.plot(margin, -glmfit.families.bernoulli.log_density(1, margin), label="logistic")
ax.plot(margin, np.maximum(0, 1 - margin), label="SVM (hinge)")
ax.plot(margin, np.maximum(0, -margin), label="perceptron")
ax.set(xlabel="margin", ylabel="loss")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# ## Far points
#
# We classify by radius alone, and add one made-up tumour 40 standard deviations out.

# %%
models = {
    "logistic": GLMClassifier(),
    "linear SVM": SVC(kernel="linear"),
    "perceptron": Perceptron(random_state=0),
    "naive Bayes": GaussianNB(),
}
radius, grid = X[["mean_radius"]].to_numpy(), np.linspace(-1, 3, 4001)[:, None]
samples = {
    "as they are": (radius, y),
    "far, malignant": (np.vstack([radius, [[40]]]), [*y, 1]),
    "far, benign": (np.vstack([radius, [[40]]]), [*y, 0]),
}
boundaries = {
    case: {name: grid[model.fit(*rows).predict(grid).argmax(), 0] for name, model in models.items()}
    for case, rows in samples.items()
}
print(pd.DataFrame(boundaries).round(2))

# %% [markdown]
# A far point on the correct side costs the logistic fit and the SVM nothing, and their boundaries
# stay put. Naive Bayes models each class's spread, so it moves, and the perceptron, which keeps its
# last guess when classes overlap, is erratic anyway. On the wrong side, all of them move.
#
# ## Correlated features
#
# Naive Bayes treats features as independent evidence. Radius, perimeter and area say nearly the
# same thing, so it counts that evidence three times. Logistic regression shares the weight among
# them.

# %%
sizes = ["mean_radius", "mean_perimeter", "mean_area"]
print(f"Least correlation: {X[sizes].corr().min(axis=None):.3f}")
for name in ("logistic", "naive Bayes"):
    for columns in (sizes[:1], sizes):
        p = cross_val_predict(models[name], X[columns], y, method="predict_proba")[:, 1]
        print(f"{name:12}{len(columns)} feature(s): held-out log loss {metrics.log_loss(y, p):.3f}")

# %% [markdown]
# ## Calibration
#
# Such double counting makes naive Bayes too sure of itself. Here, with ten features, its most
# confident predictions are wrong far more often than they claim. The SVM and the perceptron give no
# probabilities at all.

# %%
ten, models["logistic"] = X.filter(like="mean_"), GLMClassifier(alpha=0.001, l1_ratio=0)
for name in ("logistic", "naive Bayes"):
    p = cross_val_predict(models[name], ten, y, method="predict_proba")[:, 1]
    doubt, wrong = np.minimum(p, 1 - p), (p > 0.5) != y
    sure = doubt < 0.05
    expected, found = doubt[sure].sum(), wrong[sure].sum()
    print(f"{name:12} of {sure.sum()} confident calls, expects {expected:.1f} wrong, has {found}")

# %% [markdown]
# ## Small and large samples
#
# Strong assumptions pay when data are few. Naive Bayes is near its best with a few dozen rows, and
# then stops improving. The others keep learning.

# %%
errors = {
    name: {
        rows: 1
        - cross_val_score(
            model, ten, y, cv=ShuffleSplit(25, train_size=rows, random_state=0)
        ).mean()
        for rows in (20, 40, 80, 160, 400)
    }
    for name, model in models.items()
}
print(pd.DataFrame(errors).rename_axis("training rows").round(3))

# %% [markdown]
# ## Maximum entropy
#
# Ask for the least committed probabilities that still reproduce the data's totals $X^\top y$. No
# sigmoid appears in that question, yet a general optimizer answers it with the logistic fit.

# %%
few = tumours.sample(40, random_state=1)
design = np.column_stack([np.ones(len(few)), few.mean_texture])
totals = design.T @ few.malignant
most_uncertain = optimize.minimize(
    lambda p: -(special.entr(p) + special.entr(1 - p)).sum(),
    np.full(len(few), 0.5),
    jac=special.logit,
    bounds=[(1e-9, 1 - 1e-9)] * len(few),
    constraints=optimize.LinearConstraint(design.T, totals, totals),
    tol=1e-14,
).x
logistic = glmfit.logit("malignant ~ mean_texture", few).fittedvalues
print(f"Largest difference: {abs(most_uncertain - logistic).max():.0e}")

# %% [markdown]
# ## AUC by counting pairs
#
# The AUC is the share of (malignant, benign) pairs in which the malignant tumour scores higher,
# with ties counting half.

# %%
gaps = np.subtract.outer(X.mean_texture[y == 1].to_numpy(), X.mean_texture[y == 0].to_numpy())
print(f"By counting {gaps.size:,} pairs: {np.mean(gaps > 0) + np.mean(gaps == 0) / 2:.6f}")
print(f"metrics.auc:              {metrics.auc(y, X.mean_texture):.6f}")

# %% [markdown]
# ## Discretized features
#
# The log odds need not be straight in a feature. Fractal dimension is U-shaped, so a straight term
# finds nothing. Bins see the shape, and a spline sees it with fewer coefficients.

# %%
figure, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
for term in ("{}", "qcut({}, 6)", "ns({}, df=3)"):
    fit = glmfit.logit("malignant ~ " + term.format("mean_fractal_dimension"), tumours)
    print(f"{term.format('x'):12} {len(fit.params)} coefficients, AIC {fit.aic:.1f}")
    fit.plot.effect("mean_fractal_dimension", ax=ax)
ax.legend(ax.lines, ["straight", "bins", "spline"], frameon=False)
plt.show()

# %% [markdown]
# ## Class imbalance
#
# Keep only 20 of the malignant tumours. Balancing the classes finds more of them at a threshold of
# 0.5, but the ranking is no better, and the probabilities are now too high. Lowering the plain
# model's threshold does the same job, and keeps them honest.

# %%
rare = pd.concat([tumours[y == 0], tumours[y == 1].sample(20, random_state=0)])
features, share = rare[["mean_texture", "mean_smoothness"]], rare.malignant.mean()
print(f"Share malignant: {share:.3f}")
for class_weight, threshold in ((None, 0.5), ("balanced", 0.5), (None, share)):
    p = (
        GLMClassifier(class_weight=class_weight)
        .fit(features, rare.malignant)
        .predict_proba(features)[:, 1]
    )
    found = metrics.confusion(rare.malignant, p, threshold=threshold).loc[1, 1]
    print(
        f"{class_weight or 'plain':9}threshold {threshold:.3f}: finds {found:2} of 20, "
        f"AUC {metrics.auc(rare.malignant, p):.3f}, mean p {p.mean():.3f}"
    )

# %% [markdown]
# ## L1 and L2
#
# With all 30 features the classes can be separated perfectly, so a penalty is needed. Ridge (L2)
# shrinks every slope. The lasso (L1) sets many to exactly zero.

# %%
with warnings.catch_warnings(action="ignore", category=glmfit.SeparationWarning):
    print("Unpenalized deviance:", glmfit.logit("malignant ~ .", tumours).deviance)

figure, panels = plt.subplots(2, 1, figsize=(8, 6.5), layout="constrained")
for ax, (name, ratio) in zip(panels, {"lasso": 1, "ridge": 0}.items(), strict=True):
    fit = glmfit.logit("malignant ~ .", tumours, penalty=glmfit.ElasticNetCV(ratio, choice="1se"))
    print(f"{name}: alpha {fit.alpha:.4f}, {fit.df_model} slopes are not zero")
    glmfit.path("malignant ~ .", tumours, "binomial", np.geomspace(0.5, 0.003, 60), ratio).plot(
        ax
    ).set_title(name)
plt.show()
