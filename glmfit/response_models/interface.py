"""What the rest of the package may ask of a model for the response.

With one linear predictor, η is a vector over rows. With K of them it is K by rows, and so is the
score. The mean likewise has a row for each of its `outcomes`, if there are several.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from math import prod
from typing import Literal, NamedTuple, Protocol, Self, cast

import numpy as np

from glmfit.design import Coefficients, Layout, Rows
from glmfit.errors import ModelError
from glmfit.families import ExponentialFamily, Link
from glmfit.families.links import REALS
from glmfit.support.arrays import Array, Label, Matrix
lazy from glmfit.response_models.linked import LinkedFamily

type ResponseKind = Literal["number", "binary", "classes", "ordered"]
type Curvature = Callable[[int, int], Array]  # each row's entry, for a pair of predictors
type Signs = Callable[[Matrix], Array]  # of linear forms, over a recession cone


class RowTerms(NamedTuple):
    """What a chunk of rows contributes, with prior weights applied."""

    value: float  # the sum of ℓ; not finite where some η is infeasible
    magnitude: float  # of the terms that cancel in that sum
    score: Array  # dℓ/dη
    information: Array | Curvature | None  # -d²ℓ/dη², or its expectation
    pearson: float = 0.0  # the sum of squared Pearson residuals, if the dispersion is estimated


class SavedForm(NamedTuple):
    """What `restored` needs. A file holds no code, so the user's own objects go by name."""

    name: str
    link: str
    own: bool = False
    link_origin: Literal["derived", "built-in", "own"] = "built-in"
    constants: dict[str, float] = {}  # noqa: RUF012
    estimated: tuple[str, ...] = ()
    zeros: str | None = None  # what wraps the family: "zero_inflated" or "hurdle"


class Fitted(Protocol):
    """A fit of the coefficients, as a response model's own search sees it."""

    def total[T](self, function: Callable[[Array, Array, Array], T]) -> T:
        """The sum over chunks of a function of T(y), η and the weights, in the rows that count."""


class ResponseModel(ABC):
    name: str
    link: Link
    kind: ResponseKind = "number"
    outcomes: Sequence[Label] = ("estimate",)
    estimates_dispersion = False
    has_likelihood = True  # and not only a mean and a variance
    is_canonical = False  # whether the observed information is the expected
    has_constant_information = False
    domain = REALS  # of η, if an optimum can lie on its edge
    shape: tuple[int, ...] = ()  # of one row's η
    constants: Mapping[str, float] = frozendict()  # such as θ
    estimated: tuple[str, ...] = ()  # those of the constants that `fit` estimates
    limit: str | None = None  # the family that it is, with that constant at the end of its range
    further: tuple[str, ...] = ()  # the parameters after the first that have columns of their own
    links: Mapping[str, Link] = frozendict()  # of all the parameters, if they are named
    meanings: Mapping[str, str] = frozendict()  # of those whose name does not tell
    optional: tuple[str, ...] = ()  # those of them that are reported as constants, if they are
    boundary: str | None = None  # says so, if one of them is at the end of its range

    @property
    def family(self) -> ExponentialFamily | ResponseModel:
        """What `Fit.family` gives."""
        return self

    @property
    def known_as(self) -> str | None:
        """As a declared family has it: the built-in one that this is."""
        return self.name

    @property
    def title(self) -> str:
        """What a summary calls the model."""
        return f"{self.name.capitalize()} regression"

    @property
    def has_best_fit(self) -> bool:
        """Whether the likelihood has a ceiling, for a pseudo R² to measure against."""
        return True

    @property
    def suits_firth(self) -> bool:
        return False

    def zero_eta(self, rows: int) -> Array:
        """With no rows, it serves to be refused by a method before any pass over the data."""
        return np.zeros((*self.shape, rows))

    def unstacked(self, stack: Array) -> Array:
        """In the shape of η, from an array with a row for each predictor, even if there is one."""
        return stack if self.shape else stack[0]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The predictors that have information between them."""
        return list(combinations_with_replacement(range(prod(self.shape)), 2))

    @cached_property
    def tried_residuals(self) -> set[str]:
        """The kinds that it is known to have."""
        return set()

    @property
    def is_concave(self) -> bool:
        """Whether a row's log-likelihood curves downwards at every η, whatever its response."""
        return self.is_canonical

    @property
    def is_bounded(self) -> bool:
        return self.domain != REALS

    # The data

    def strata(self, t: Array) -> Array:
        """Small numbers for the kinds of response that every fold of the data should have."""
        return np.zeros(len(t), np.intp)

    def has_lone_stratum(self, counts: Array) -> bool:
        """Whether a fit would fail without some one of the rows, given each stratum's count."""
        return False

    def with_labels(self, labels: Sequence[Label] | None) -> Self:
        """Once the response's labels are known."""
        return self

    def with_link(self, link: str | Link) -> Self:
        raise ModelError(f"The {self.name} family has its own links. Leave link= out.")

    def statistic(self, y: Array) -> Array:
        """One number for each row, which is all that `terms` reads of y."""
        return y

    def allows(self, y: Array, t: Array) -> Array:
        """Which responses can occur."""
        return ~np.isnan(y)

    def describe_support(self) -> str:
        return ""

    def observed(self, t: Array) -> Array:
        """What `mean` is the expectation of."""
        return t

    def doubt(self, whole_responses: bool, whole_weights: bool | None) -> str | None:
        """Why the likelihood would misjudge how much such data say. None stands for no weights."""
        return None

    # The likelihood

    @abstractmethod
    def coefficients(self, layout: Layout) -> list[Coefficients]:
        """Given the formula's columns."""

    @abstractmethod
    def coefficient_names(self, columns: list[str]) -> list[str]: ...

    def headed(self, columns: list[str]) -> list[tuple[str, str]]:
        """For people: each coefficient's block, such as its class, and its name within that."""
        return [("", name) for name in self.coefficient_names(columns)]

    def penalized_coefficients(self, layout: Layout) -> list[Coefficients]:
        """Those that a penalty falls on: the same, after any run that only it can identify."""
        return self.coefficients(layout)

    def add_offset(self, eta: Array, offset: Array) -> None:
        eta += offset

    @property
    def effect_shape(self) -> tuple[int, ...]:
        """Of a group's random effect on one column. `add_offset` takes that shape by rows."""
        return ()

    def effect_names(self, columns: list[str]) -> list[str]:
        """Of a random term's effects, with those of each column together."""
        return columns

    @property
    def effect_loadings(self) -> Array:
        """How much each predictor gets of each of a column's random effects."""
        count = prod(self.effect_shape)
        eta = self.zero_eta(count)
        self.add_offset(eta, np.eye(count).reshape(*self.effect_shape, count))
        return eta.reshape(-1, count)

    def weighted(self, rows: Rows, eta: Array) -> tuple[Array, Array | None]:
        """The η and the weights that `terms` takes for these rows."""
        return eta, rows.weight

    def with_sampling_weights(self) -> Self:
        """For weights that say how many rows each stands for, and nothing of its variance."""
        return self

    @abstractmethod
    def terms(
        self,
        t: Array,
        eta: Array,
        weight: Array | None,
        kind: str | None,
        escaped: Array | None = None,
    ) -> RowTerms:
        """The rows' terms, with no information, or with the "expected" or "observed" kind.

        The "concave" kind is the observed, kept positive in every row. `escaped` masks the
        `margins` that are infinite.
        """

    @abstractmethod
    def unit_deviance(self, t: Array, eta: Array, escaped: Array | None = None) -> Array:
        """Twice the log-likelihood that each row falls short of `saturated_llf` by."""

    def saturated_llf(
        self, y: Array, weight: Array | float, trials: Array | None, dispersion: float
    ) -> Array:
        return np.zeros(len(y))

    def likelihood_dispersion(self, deviance: float, rows: float, weight: float) -> float:
        """The dispersion at which the likelihood is reported."""
        return 1.0

    def row_values(self, t: Array, eta: Array) -> Array:
        """Each row's log-likelihood before its weight, up to terms that are free of η."""
        return self.unit_deviance(t, eta) / -2

    def with_constants(self, constants: Mapping[str, float]) -> ResponseModel:
        """The same model, at other values of those that are `estimated`."""
        raise NotImplementedError

    def trying_constants(self, constants: Mapping[str, float]) -> ResponseModel:
        """The same, for a search that tries many and asks only for the likelihood."""
        return self.with_constants(constants)

    def information_slopes(
        self, t: Array, eta: Array, weight: Array | None, escaped: Array | None = None
    ) -> Iterator[Array | Curvature]:
        """The derivative of the observed information in each predictor, by central differences."""

        def slope(unit: Array) -> Curvature:
            above, below = (
                cast(Curvature, self.terms(t, eta + step * unit, weight, "observed", escaped)[3])
                for step in (1e-4, -1e-4)
            )
            return lambda a, b: (above(a, b) - below(a, b)) / 2e-4

        return map(slope, np.eye(len(eta))[..., None])

    def fit[F: Fitted](self, refit: Callable[[ResponseModel, F | None], F]) -> F:
        """Search over any `estimated` constants. `refit` fits the coefficients, from a last fit."""
        return refit(self, None)

    def std_errors(self, fitted: Fitted) -> dict[str, float]:
        """Of the `estimated` constants, with the coefficients held."""
        return {}

    # The mean

    @abstractmethod
    def mean(self, eta: Array) -> Array: ...

    @property
    def mean_link(self) -> Link:
        """The scale on which an interval for the mean is made."""
        return self.link

    def response_variance(self, eta: Array) -> Array:
        """That of `observed`, for a dispersion of 1."""
        raise self.lacks("A Pearson residual", "one variance for each row")

    def deviance_residuals(self, t: Array, eta: Array) -> Array:
        """The signed root of twice what each row of weight 1 would gain from a mean of its own."""
        raise self.lacks("A deviance residual", "one mean for each row to lie above or below")

    def class_probabilities(self, eta: Array) -> Array:
        """For a response of labels, a row for each."""
        return self.mean(eta)

    @abstractmethod
    def mean_gradient(self, eta: Array, outcome: int = 0) -> Array:
        """One row of the mean's Jacobian, in the shape of η."""

    @abstractmethod
    def link_scale(self, eta: Array) -> dict[Label, Array]:
        """The linear predictors, by name."""

    # The distribution

    @property
    def is_of_counts(self) -> bool:
        return False

    is_discrete = True  # whether some y has a probability of its own

    def tail(self, y: Array, eta: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        """The probability of a response above or below y. `precision` is the weight over φ."""
        raise self.lacks("A quantile residual", "a distribution function")

    def probability(self, count: float, eta: Array) -> Array:
        """That a row of weight 1 has this count."""
        if not (self.is_of_counts and self.has_likelihood):
            raise self.lacks("The probability of a count", "a distribution of counts")
        y, weight = np.full(eta.shape[-1], count), np.ones(eta.shape[-1])
        below, above = (self.tail(y, eta, weight, upper, False) for upper in (False, True))
        lower, upper = (self.tail(y, eta, weight, upper, True) for upper in (False, True))
        return np.where(below < above, below - lower, above - upper)

    def sample(self, eta: Array, precision: Array, random: np.random.Generator) -> Array:
        raise self.lacks("Simulation", "a distribution to draw from")

    def as_glm(self, purpose: str) -> LinkedFamily:
        """For what is defined by the working weights of IRLS, such as leverage."""
        raise self.lacks(purpose, "a single linear predictor")

    def lacks(self, purpose: str, needed: str) -> ModelError:
        return ModelError(
            f"{purpose} needs {needed}, which the {self.name} family does not have. "
            "Leave it out. To check or compare fits, use predict() on chosen rows, or evaluate()."
        )

    # Separation. A row whose y is extreme, such as a count of 0, gains from sending some linear
    # forms in its η to infinity. Those are its margins.

    can_separate = False
    infinite_edges: Mapping[float, float] = frozendict()  # means that only a limit has
    separation_cause = "Separation: some rows are predicted perfectly"
    separation_remedy = "Merge rare classes or levels."

    def remedy_at(self, limits: Mapping[str, int]) -> str:
        """For the `links`' parameters that have infinite estimates.

        Each comes with the sign of its η if that is one constant, and otherwise with 0.
        """
        return self.separation_remedy

    def margins(self, t: Array, eta: Array) -> Array:
        """A row of values for each margin. One that a row of data lacks is 0 there."""
        raise NotImplementedError

    def shortfall(self, t: Array, eta: Array) -> Array:
        """The probability that each margin has left to gain."""
        raise NotImplementedError

    def at_limit(self, t: Array, eta: Array, escaped: Array) -> Array:
        """What `mean` takes for η, where these margins of the fit's own rows are infinite."""
        raise NotImplementedError

    def in_the_limit(self, eta: Array, rows: Array, forms: list[Matrix], signs: Signs) -> Array:
        """The same for new rows, of which `rows` have a form in the cone for each predictor."""
        found = np.array([signs(form) for form in forms]).reshape(eta[..., rows].shape)
        eta[..., rows] = np.where(found == 0, eta[..., rows], found * np.inf)
        return eta

    # Saving

    def saved(self) -> SavedForm:
        return SavedForm(self.name, self.link.name, own=True, link_origin="derived")

    def probe(self, eta: Array | None = None) -> tuple[Array, Array]:
        """Some η, and values there by which `load` can tell that it was handed the same model."""
        return np.zeros(0), np.zeros(0)

    def __repr__(self) -> str:
        return self.name
