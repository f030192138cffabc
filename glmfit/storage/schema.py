"""The records of a saved model, for writing and for reading. Each checks what it alone can.

A new kind of model adds a field with a default, so that files without it still open.
"""

import sys
from itertools import compress
from math import comb, prod
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from glmfit.formula.encoding.levels import MOST_LEVELS
from glmfit.formula.encoding.response import MOST_CLASSES, Kind
from glmfit.formula.transforms.smooths import By
from glmfit.support.arrays import Label

MOST = 2**62  # so that sums of counts fit in 64 bits
type Count = Annotated[int, Meta(ge=0, le=MOST)]
type Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
type Positive = Annotated[float, Meta(gt=0)]
ROLES = {"weights", "freq_weights", "offset", "exposure", "groups", "subset"}
ROLES |= {"strata", "clusters", "population"}
type Plain = Any  # whatever JSON can hold


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def _differ(items: list[Any] | tuple[Any, ...]) -> bool:
    return len(set(items)) == len(items)


def _has_shape(matrix: list[list[float]], height: int, width: int) -> bool:
    return len(matrix) == height and all(len(row) == width for row in matrix)


class Record(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """An unknown field is refused, since a model that lacks a part would predict wrongly."""


class Probe(Record):
    """Values by which to tell whether `load` was handed the same family and link."""

    eta: list[float]
    values: list[float]


class ProbedFamily(Record):
    """A response model's `SavedForm`, and its probe."""

    name: str
    link: str
    probe: Probe
    own: bool = False
    link_origin: Literal["derived", "built-in", "own"] = "built-in"
    constants: dict[str, Positive] = {}
    estimated: tuple[str, ...] = ()
    zeros: Literal["zero_inflated", "hurdle"] | None = None

    def __post_init__(self) -> None:
        require(set(self.estimated) <= self.constants.keys(), "an estimate is missing")


class Borrowed(Record):
    value: Plain = None
    pairs: list[tuple[Label | None, Plain]] | None = None  # of a dict


class Variable(Record):
    text: str
    columns: Annotated[list[str], Meta(min_length=1)]
    is_column: bool
    source: str | None = None  # what is parsed, where that is not the text
    is_rowwise: bool = True
    is_legacy: bool = False
    learned: list[Plain] = []
    constants: dict[str, Borrowed] = {}
    handed: list[str] = []


class Response(Variable, kw_only=True):
    kind: Kind
    labels: Annotated[list[Label], Meta(max_length=MOST_CLASSES)] | None = None

    def __post_init__(self) -> None:
        count = len(self.labels or ())
        fits = {"number": self.labels is None, "binary": self.labels is None or count == 2}
        require(fits.get(self.kind, count > 1), "the labels do not suit the kind of response")
        require(_differ(self.labels or ()), "a label is repeated")


class Contrast(Record):
    matrix: list[list[Finite]]
    suffixes: Annotated[list[str], Meta(min_length=1)]


class Spline(Record):
    knots: Annotated[list[Finite], Meta(min_length=3)]
    is_cyclic: bool
    values: list[list[Finite]]
    roughness: list[Annotated[float, Meta(ge=0)]]

    def __post_init__(self) -> None:
        size = len(self.knots) - self.is_cyclic
        require(self.knots == sorted(set(self.knots)), "the knots are out of order")
        fits = _has_shape(self.values, size, size) and len(self.roughness) == size
        require(fits, "a spline does not match its knots")


class Smooth(Record):
    arguments: tuple[str, ...]
    splines: Annotated[list[Spline], Meta(min_length=1)]
    by: By
    centres: list[Finite]

    def __post_init__(self) -> None:
        size = prod(len(spline.values) for spline in self.splines) - (self.by != "number")
        fits = len(self.arguments) == len(self.splines) and len(self.centres) == size
        require(fits, "a smooth does not match its splines")


class EncodedVariable(Variable):
    """A factor if it has levels. Otherwise numbers: the columns of a basis, or just one."""

    basis: tuple[str, ...] = ()
    levels: Annotated[list[Label], Meta(min_length=2, max_length=MOST_LEVELS)] | None = None
    reference: Count = 0
    contrast: Contrast | None = None
    is_logical: bool = False
    smooth: Smooth | None = None

    def __post_init__(self) -> None:
        if self.smooth:
            fits = self.levels is None and len(self.basis) == len(self.smooth.centres)
            require(fits, "a smooth does not match its columns")
        if self.levels is None:
            return
        require(_differ(self.levels), "a level is repeated")
        require(self.reference < len(self.levels), "the reference is not a level")
        require(not self.is_logical or self.levels == [False, True], "the levels are not logical")
        if self.contrast:
            shape = len(self.levels), len(self.contrast.suffixes)
            require(_has_shape(self.contrast.matrix, *shape), "the contrast has the wrong shape")

    @property
    def least_width(self) -> int:
        if self.levels is None:
            return len(self.basis) or 1
        return min(len(self.levels) - 1, len(self.contrast.suffixes) if self.contrast else MOST)


class Sparse(Record):
    shape: tuple[Count, Count]
    rows: list[Count]
    columns: list[Count]
    values: list[Finite]

    def __post_init__(self) -> None:
        require(len(self.rows) == len(self.columns) == len(self.values), "entries are missing")
        for indices, size in zip((self.rows, self.columns), self.shape, strict=True):
            require(max(indices, default=-1) < size, "an entry lies outside the matrix")

    @property
    def nonzeros(self) -> int:
        return len(set(compress(zip(self.rows, self.columns, strict=True), self.values)))

    def holds_directions(self, size: int) -> bool:
        return self.shape[0] == size and self.shape[1] <= max(size, self.nonzeros)


class Covariance(Record):
    """diag(diagonal) + left right', where no `right` means `left`."""

    diagonal: list[float]
    left: list[list[float]]
    right: list[list[float]] | None = None

    def __post_init__(self) -> None:
        shape = len(self.diagonal), max(map(len, self.left), default=0)
        for factor in (self.left, self.left if self.right is None else self.right):
            require(_has_shape(factor, *shape), "the covariance has the wrong shape")


class Satterthwaite(Record):
    """Each is the field of the `Satterthwaite` in memory that has its name."""

    root: list[list[Finite]]
    mean: list[list[Finite]]
    own: list[list[list[Finite]]]
    shared: list[list[list[Finite]]]
    squared: list[list[list[Finite]]]

    def __post_init__(self) -> None:
        size, squares = len(self.mean), [self.mean, *self.own, *self.shared, *self.squared]
        fits = all(_has_shape(square, size, size) for square in squares)
        require(fits and _has_shape(self.root, len(self.root), size), "a matrix is misshapen")
        require(size and self.own and self.shared and self.squared, "a matrix is missing")


class Pooled(Record):
    """Each is the field of the `Pooled` in memory that has its name."""

    coefficients: list[Annotated[float, Meta(ge=1)]]
    root: list[list[Finite]]
    mean: list[list[Finite]]
    variance: list[Finite]

    def __post_init__(self) -> None:
        size = len(self.mean)
        fits = _has_shape(self.root, len(self.coefficients) if size else 0, size)
        require(fits and _has_shape(self.mean, size, size), "a matrix is misshapen")
        require(len(self.variance) == comb(size + 3, 4), "a polynomial is incomplete")


class Uncertainty(Record):
    covariance: Covariance
    df: Annotated[float, Meta(ge=0)]
    cov_type: str
    description: str = ""
    blind: Covariance | None = None
    floor: Covariance | None = None
    satterthwaite: Satterthwaite | None = None
    pooled: Pooled | None = None

    def __post_init__(self) -> None:
        sizes = [len(self.satterthwaite.root)] if self.satterthwaite else []
        sizes += [len(self.pooled.coefficients)] if self.pooled else []
        fits = sizes in ([], [len(self.covariance.diagonal)])
        require(fits, "the degrees of freedom are for other coefficients")


class Separation(Record):
    basis: Sparse
    constraints: Sparse
    # Of the coefficients. None where the constraints are the cone's own faces, which imply them.
    signs: list[Literal[-1, 0, 1] | None] | None

    def __post_init__(self) -> None:
        count, width = self.constraints.shape
        fits = width == self.basis.shape[1] and count <= self.constraints.nonzeros
        require(fits, "the constraints have the wrong shape")
        require(self.signs is None or len(self.signs) == self.basis.shape[0], "signs are missing")


class Statistics(Record):
    """Each is the field of a `Model` that has its name."""

    rank: Count | Annotated[float, Meta(ge=0)]
    scale: float
    nobs: Annotated[int, Meta(ge=1, le=MOST)]
    dropped: Count
    n_iter: Count
    solver: str
    penalty: str | None = None
    alpha: Finite | None = None
    boundary: str | None = None
    margin: Finite = 0.0


class Measures(Record):
    deviance: float
    null_deviance: float
    llf: float
    llnull: float
    mean_response: float


class Validation(Record):
    alpha: Annotated[list[Finite], Meta(min_length=1)]
    deviance: list[float]
    std_error: list[float]

    def __post_init__(self) -> None:
        require(len(self.alpha) == len(self.deviance) == len(self.std_error), "rows are missing")


class Groups(Record):
    labels: Annotated[tuple[Count, ...], Meta(min_length=1)]
    levels: list[list[Label]]  # for each of those labels, its value in each group

    def __post_init__(self) -> None:
        require(len(self.labels) == len(self.levels), "a grouping lacks levels")
        require(_differ(list(zip(*self.levels, strict=True))), "a group is repeated")


class GroupEffects(Record):
    grouping: Count
    values: list[float]  # level by level
    varying: Count | None = None
    unseen: float | None = None  # None for NaN


class Direction(Record):
    coefficients: list[Finite]
    effects: list[GroupEffects]
    is_drift: bool = False


class Grouped(Record):
    """The formula's `Grouped`, with the levels and their effects."""

    labels: list[Variable] = []
    groupings: list[Groups] = []
    absorbed: tuple[Count, ...] = ()
    random: tuple[tuple[Count, tuple[tuple[Count, ...], ...], bool], ...] = ()
    strata: Count | None = None
    effects: list[GroupEffects] = []
    limits: list[Direction] = []

    def __post_init__(self) -> None:
        labels = [k for grouping in self.groupings for k in grouping.labels]
        require(max(labels, default=-1) < len(self.labels), "a grouping has an unknown label")
        used = [*self.absorbed, *(term[0] for term in self.random), self.strata]
        used += [part.grouping for part in self.effects]
        require(set(used) <= {None, *range(len(self.groupings))}, "a grouping does not exist")
        own = [(part.grouping, part.varying) for part in self.effects]
        for limit in self.limits:
            require([(x.grouping, x.varying) for x in limit.effects] == own, "a limit is amiss")
        varying = {part.varying for part in self.effects}
        require(varying <= {None, *range(len(self.random))}, "a random term does not exist")


class TrainingAverages(Record):
    shares: list[list[Annotated[float, Meta(ge=0, le=1)]]]  # for each factor that is not logical
    centres: list[Finite]

    def __post_init__(self) -> None:
        require(all(abs(sum(each) - 1) < 1e-9 for each in self.shares), "shares do not add up")


class VarianceComponent(Record):
    root: list[Finite]
    errors: list[float]
    resolution: list[float]
    mean_variance: list[float]
    conditional_roots: list[Finite]
    sensitivities: list[Finite]


class RandomEffects(Record):
    components: list[VarianceComponent]
    method: Literal["REML", "ML", "Laplace"]
    nodes: Count
    dispersion: Positive
    dispersion_errors: list[float]
    parameters: Annotated[float, Meta(ge=0, le=MOST)]
    coefficient_errors: list[float]
    covariance_errors: list[float] | None


type Terms = tuple[tuple[Count, ...], ...]


class SavedModel(Record):
    formula: str
    family: ProbedFamily
    response: Response
    variables: list[EncodedVariable]
    terms: Terms
    drops_missing: bool
    names: list[str]
    coefficients: list[Finite]
    statistics: Statistics
    measures: Measures
    offsets: list[Variable] = []
    submodels: tuple[tuple[str, Terms, tuple[Count, ...]], ...] = ()  # parameter, terms, offsets
    roles: dict[str, str] = {}
    aliased: list[Count] = []
    uncertainty: Uncertainty | None = None
    dependencies: Sparse | None = None
    separation: Separation | None = None
    notes: tuple[str, ...] = ()
    cross_validation: Validation | None = None
    averages: TrainingAverages | None = None
    groups: Grouped | None = None
    smooths: list[tuple[float, float, float, float]] = []  # the fields of each `SmoothTest`
    random: RandomEffects | None = None

    @property
    def every_term(self) -> Terms:
        return self.terms + tuple(term for _, own, _ in self.submodels for term in own if term)

    def __post_init__(self) -> None:
        size, used = len(self.names), [v for term in self.every_term for v in term]
        offsets = [k for _, _, own in self.submodels for k in own]
        require(
            _differ(offsets) and max(offsets, default=-1) < len(self.offsets), "an offset is amiss"
        )
        groups = self.groups or Grouped()
        used += [v for _, terms, _ in groups.random for term in terms for v in term]
        require(bool(groups.random) == bool(self.random), "the random effects are missing")
        require(max(used, default=-1) < len(self.variables), "a term has an unknown variable")
        require(all(map(_differ, self.every_term)), "a term repeats a variable")
        require(_differ(list(map(frozenset, self.every_term))), "a term is repeated")
        require(len(self.coefficients) == size, "the coefficients do not match their names")
        require(max(self.aliased, default=-1) < size, "an aliased coefficient does not exist")
        require(all(len(x.coefficients) == size for x in groups.limits), "a limit is amiss")
        most = size + sum(len(part.values) for part in groups.effects)
        require(self.statistics.rank <= most, "the rank exceeds the number of coefficients")
        require({role.partition("[")[0] for role in self.roles} <= ROLES, "a role is unknown")
        own = self.uncertainty
        for part in (own.covariance, own.blind, own.floor) if own else ():
            require(not part or len(part.diagonal) == size, "the covariance has the wrong size")
        if self.separation:
            require(self.separation.basis.holds_directions(size), "the cone has the wrong size")
