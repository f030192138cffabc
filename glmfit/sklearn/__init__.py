"""scikit-learn estimators."""

from glmfit.sklearn.estimators import GLMClassifier, GLMRegressor

__all__ = ["GLMClassifier", "GLMRegressor"]
