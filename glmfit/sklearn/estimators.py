"""scikit-learn estimators on glmfit's families and engine."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from glmfit.api.procedure import estimator_for, explaining_failure, fitting
from glmfit.design import Design
from glmfit.errors import DataError, ModelError, SeparationWarning, check_choice, listing, warn
from glmfit.families import Link
from glmfit.fitting import Estimate, History, Likelihood, likelihood_for
from glmfit.penalties import ElasticNet, PenaltyShape
from glmfit.penalties.elastic_net.online import Online
from glmfit.penalties.elastic_net.scaling import penalized_likelihood
from glmfit.response_models import Family, LinkedFamily, ResponseModel, response_model
from glmfit.sklearn.environment import Environment
from glmfit.sklearn.matrices import Features, Matrices, needs_formula
from glmfit.support.arrays import Array, Label, Matrix

SEPARABLE_ALPHA = 1e-6


class _GLM(BaseEstimator):  # type: ignore[misc]
    alpha: float
    l1_ratio: float
    fit_intercept: bool
    standardize: bool
    formula: str | None
    unseen: str
    _environment = Environment()

    def set_params(self, **params: object) -> Self:
        if "formula" in params:
            self._environment = self._environment.writing(params["formula"])
        super().set_params(**params)
        return self

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        twin._environment = self._environment
        return twin

    def __getstate__(self) -> dict[str, object]:
        packed = self._environment.packed(self.formula, set(getattr(self, "feature_names_in_", ())))
        return {**super().__getstate__(), "_environment": packed}

    def _learn(
        self,
        X: Features,
        y: Array,
        weights: Array | None,
        response: ResponseModel,
        is_first: bool,
        is_partial: bool,
    ) -> Self:
        check_choice("unseen", self.unseen, ("average", "raise"))
        penalty = ElasticNet(self.alpha, self.l1_ratio, standardize=self.standardize)
        X = self._validated(X, reset=is_first)
        if getattr(X, "shape", ())[:1] != y.shape:
            check_consistent_length(X, y)
        if is_first:
            names = self._environment.names()
            self._matrices = Matrices(X, self.formula, self.fit_intercept, names)
            self._response = response
        elif weights is not None and not weights.any():
            return self
        layout, response = self._matrices.layout, self._response
        with fitting() as history, explaining_failure(response, range(layout.size)):
            source = self._matrices.source(X, y, weights, response)
            if is_first:
                columns = Design(layout, source.extents, centres_slopes=False)
                likelihood = likelihood_for(source, columns, response)
                self._online = (
                    Online(penalized_likelihood(likelihood))
                    if is_partial
                    else Online.after(likelihood, _finite_estimate(likelihood, penalty, history))
                )
            if is_partial:
                self._online.update(
                    source, penalty.alpha, PenaltyShape.of(penalty, layout.size, None)
                )

        table = self._online.model_coefficients.reshape(-1, layout.size) + 0.0
        # Of several classes, the first has a row too.
        self._table = table = np.concatenate([0 * table[: len(response.shape)], table])
        has_intercept = layout.intercept is not None
        intercepts, slopes = table[:, 0] * has_intercept + 0.0, table[:, int(has_intercept) :]
        is_regressor = isinstance(self, RegressorMixin)
        self.intercept_ = float(intercepts[0]) if is_regressor else intercepts
        self.coef_ = slopes[0] if is_regressor else slopes
        if is_first:
            self.coef_names_ = self._matrices.slope_names(getattr(self, "feature_names_in_", None))
        return self

    def _validated(self, X: Features, reset: bool) -> Matrix:
        by_formula = needs_formula(X, self.formula) if reset else self._matrices.spec
        if by_formula:
            if not isinstance(X, Mapping) and reset:
                validate_data(self, X, reset=True, skip_check_array=True)
            return X
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=_is_clean(X, 2, np.float64),
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
        )

    def _eta(self, X: Features) -> Array:
        check_is_fitted(self, "coef_")
        eta = self._matrices.eta(self._validated(X, reset=False), self._table, self.unseen)
        return eta if self._response.shape else eta[0]

    def _target(self, y: ArrayLike | None, dtype: type | None) -> Array:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if _is_clean(y, 1, dtype):
            return np.asarray(y)
        target = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        return target if target.ndim == 1 else column_or_1d(target, warn=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@np.errstate(all="ignore")
def _is_clean(x: object, ndim: int, dtype: type | None) -> bool:
    """Whether `check_array`, which takes long to find out, would return it as it is."""
    if type(x) is not np.ndarray or x.ndim != ndim or not x.size or x.dtype.kind not in "biuf":
        return False
    return (dtype is None or x.dtype == dtype) and math.isfinite(x.sum())


def _finite_estimate(likelihood: Likelihood, penalty: ElasticNet, history: History) -> Estimate:
    estimate = estimator_for(penalty).fit(likelihood, history)
    if not estimate.cone:
        return estimate
    warn(
        "Some rows are predicted perfectly, so unpenalized coefficients would be infinite. "
        f"A ridge of alpha={SEPARABLE_ALPHA:g} is used. Set alpha to choose your own.",
        SeparationWarning,
    )
    return estimator_for(ElasticNet(SEPARABLE_ALPHA, 0)).fit(likelihood, history)


def _weights(sample_weight: ArrayLike | None, y: Array) -> Array | None:
    if sample_weight is None:
        return None
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != y.shape or (weights < 0).any():
        raise DataError("sample_weight must hold one weight for each row, and none negative.")
    return weights


class GLMRegressor(RegressorMixin, _GLM):  # type: ignore[misc]
    """A generalized linear model for a numeric target.

    Args:
        family: As for `glmfit.glm`, but a negative binomial needs its theta.
        link: As for `glmfit.glm`.
        alpha: The strength of the elastic net, as for `glmfit.ElasticNet`. 0 is no penalty.
        l1_ratio: 1 for the lasso, 0 for ridge.
        standardize: False penalizes the slopes in their columns' own units, as scikit-learn does.
        fit_intercept: Whether to add one.
        formula: The right-hand side of a formula, for a data frame. Without one, each column is a
            term, and text or category columns are factors.
        unseen: Predict a level that training never saw at the weighted "average" effect of its
            factor's levels, or "raise" an error.

    Attributes:
        coef_: The slopes, with 0 for an aliased one.
        coef_names_: Their names.
        intercept_: 0 if there is none.
    """

    def __init__(
        self,
        family: Family = "gaussian",
        *,
        link: str | Link | None = None,
        alpha: float = 0.0,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        formula: str | None = None,
        standardize: bool = True,
        unseen: str = "average",
    ) -> None:
        self.family, self.link, self.alpha, self.l1_ratio = family, link, alpha, l1_ratio
        self.fit_intercept, self.formula = fit_intercept, formula
        self.standardize, self.unseen = standardize, unseen
        self._environment = Environment().writing(formula)

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        return self._fit(X, y, sample_weight, is_partial=False)

    def partial_fit(
        self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from one more batch. The first fixes the levels of factors."""
        return self._fit(X, y, sample_weight, is_partial=True)

    def _linked_family(self) -> LinkedFamily:
        response = response_model(self.family, self.link)
        if response.estimated or not isinstance(response, LinkedFamily):
            raise ModelError(
                f"GLMRegressor does not take family={self.family!r}. Use "
                "glmfit.NegativeBinomial(theta) for counts, or GLMClassifier for classes."
            )
        return response

    def _fit(
        self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None, is_partial: bool
    ) -> Self:
        family = self._linked_family()
        y, is_first = self._target(y, np.float64), not (is_partial and hasattr(self, "coef_"))
        return self._learn(X, y, _weights(sample_weight, y), family, is_first, is_partial)

    def predict(self, X: Features) -> Array:
        """The mean response."""
        eta = self._eta(X)
        return self._response.mean(eta)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        with suppress(ModelError):  # a bad family is for `fit` to report
            linked = self._linked_family()
            has_negative_means = linked.family.mean_range[0] < 0 and linked.can_reach(-1.0)
            tags.target_tags.positive_only = not has_negative_means
        return tags


class GLMClassifier(ClassifierMixin, _GLM):  # type: ignore[misc]
    """Logistic regression for two classes, and multinomial for more.

    If the classes are separable, it warns and adds a very small ridge, so that it still classifies.

    Args:
        link: For two classes, "logit", "probit", "cloglog" or "cauchit".
        alpha: The strength of the elastic net, as for `glmfit.ElasticNet`. 0 is no penalty.
        l1_ratio: 1 for the lasso, 0 for ridge.
        standardize: False penalizes the slopes in their columns' own units, as scikit-learn does.
        fit_intercept: Whether to add one.
        class_weight: "balanced", or a dict from class to weight.
        formula: As for `GLMRegressor`.
        unseen: As for `GLMRegressor`.

    Attributes:
        classes_: The labels, sorted.
        coef_: A row of slopes for two classes. For more, a row for each, and the first is zeros.
        coef_names_: The names of its columns.
        intercept_: One for each row of `coef_`.
    """

    classes_: Array

    def __init__(
        self,
        *,
        link: str | Link = "logit",
        alpha: float = 0.0,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        class_weight: str | Mapping[Label, float] | None = None,
        formula: str | None = None,
        standardize: bool = True,
        unseen: str = "average",
    ) -> None:
        self.link, self.alpha, self.l1_ratio = link, alpha, l1_ratio
        self.fit_intercept, self.class_weight, self.formula = fit_intercept, class_weight, formula
        self.standardize, self.unseen = standardize, unseen
        self._environment = Environment().writing(formula)

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        y = self._target(y, None)
        return self._fit(X, y, sample_weight, y, is_partial=False)

    def partial_fit(
        self,
        X: Features,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more batch. The first call needs all the `classes`."""
        if self.class_weight == "balanced":
            raise ModelError(
                "class_weight='balanced' needs all the rows at once. For partial_fit, pass a dict "
                "from sklearn.utils.class_weight.compute_class_weight."
            )
        if not hasattr(self, "coef_"):
            if classes is None:
                raise ModelError("classes must be passed on the first call to partial_fit.")
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise DataError(f"classes differs from the {listing(self.classes_)} of the first call.")
        else:
            classes = None
        return self._fit(X, self._target(y, None), sample_weight, classes, is_partial=True)

    def _fit(
        self,
        X: Features,
        y: Array,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None,
        is_partial: bool,
    ) -> Self:
        """`classes` is None to go on learning."""
        # Later batches need only keep to the classes.
        if classes is not None and not (y.dtype.kind in "biuf" and ((y == 0) | (y == 1)).all()):
            check_classification_targets(y)
        labels = self.classes_ if classes is None else np.unique(classes)
        if len(labels) < 2:
            raise DataError(f"y has only one class, {listing(labels)}, and two or more are needed.")
        if strays := dict.fromkeys(y[~np.isin(y, labels)].tolist()):
            raise DataError(f"y has labels that are not in classes: {listing(strays)}.")
        codes = np.searchsorted(labels, y)
        weights = _weights(sample_weight, y)
        if self.class_weight is not None:
            rows = (
                {"y": y, "sample_weight": weights}
                if self.class_weight == "balanced"
                else {"y": labels}
            )
            with np.errstate(divide="ignore"):
                by_class = compute_class_weight(self.class_weight, classes=labels, **rows)
            if not (np.isfinite(by_class) & (by_class >= 0)).all():
                raise DataError(
                    f"The class weights come to {listing(by_class)}. None may be negative, and "
                    "'balanced' needs some sample weight in every class."
                )
            weights = by_class[codes] * (1 if weights is None else weights)
        if isinstance(self.link, str):
            check_choice("link", self.link, ("logit", "probit", "cloglog", "cauchit"))
        if len(labels) > 2 and not self.__sklearn_tags__().classifier_tags.multi_class:
            raise ModelError(
                f"Only binary classification is supported. y has {len(labels)} classes, which "
                "take link='logit'."
            )
        name = "binomial" if len(labels) == 2 else "multinomial"
        family = response_model(name, self.link).with_labels(labels.tolist())
        self._learn(X, codes.astype(float), weights, family, classes is not None, is_partial)
        self.classes_ = labels
        return self

    def decision_function(self, X: Features) -> Array:
        """The linear predictor; for more than two classes, a column for each."""
        return self._eta(X).T

    def predict_proba(self, X: Features) -> Array:
        eta = self._eta(X)
        return self._response.class_probabilities(eta).T

    def predict_log_proba(self, X: Features) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Features) -> Array:
        most_likely = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_likely]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = getattr(self.link, "name", self.link) in ("logit", None)
        return tags
