"""CR2's degrees of freedom without each cluster's matrices, which could show a small one's rows.

For a t test of c they are (c' mean c)² / V(c), where V is a polynomial of degree four. Its
coefficients are sums over all clusters, and far fewer than the entries of those matrices.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from glmfit.errors import ModelError
from glmfit.inference.covariance.satterthwaite import NUMBERS_AT_ONCE, Satterthwaite
from glmfit.support.arrays import Array, Matrix, to_dense

MOST_COLUMNS = 40  # the polynomial is worked out in an array of their fourth power


@dataclass(frozen=True, eq=False)
class Pooled:
    coefficients: Array  # the degrees of freedom of each
    root: Array  # this and the rest are empty if even the polynomial would say too much
    mean: Array
    variance: Array  # V, with a coefficient for each a <= b <= c <= d

    @classmethod
    def of_clusters(cls, whole: Satterthwaite) -> Pooled:
        """V is kept only if the clusters hold over twice as many numbers as it gives equations."""
        size = len(whole.mean)
        if size > MOST_COLUMNS or whole.unknowns <= 2 * comb(size + 3, 4):
            return cls(whole.of(None), *np.zeros((3, 0)))
        own, shared, squared = (
            np.tensordot(stack, stack, (0, 0)) for stack in (whole.own, whole.shared, whole.squared)
        )
        between = np.tensordot(shared, shared, ((0, 2), (0, 2)))
        monomials = np.sort(np.indices(own.shape).reshape(4, -1), axis=0)
        terms = (own + between - squared).ravel()
        sums = np.bincount(np.ravel_multi_index(tuple(monomials), own.shape), terms)
        i, j = np.triu_indices(size)
        pairs = i * size + j
        variance = sums.reshape(size**2, -1)[np.ix_(pairs, pairs)][j[:, None] <= i]
        return cls(whole.of(None), whole.root, whole.mean, variance)

    def of(self, forms: Matrix | None) -> Array:
        if forms is None:
            return self.coefficients
        if self.variance.size:
            return self._from_polynomial(to_dense(forms @ self.root))
        used = to_dense(forms) != 0
        if (used.sum(axis=1) > 1).any():
            raise _withheld("a combination of coefficients")
        return self.coefficients[used.argmax(axis=1)]

    def _from_polynomial(self, forms: Array) -> Array:
        i, j = np.triu_indices(len(self.mean))
        square, found = np.zeros((len(i), len(i))), []
        square[j[:, None] <= i] = self.variance
        for part in np.array_split(forms, 1 + len(forms) * len(i) // NUMBERS_AT_ONCE):
            with np.errstate(all="ignore"):
                c = part / np.linalg.norm(part, axis=1, keepdims=True)
                pairs, mean = c[:, i] * c[:, j], ((c @ self.mean) * c).sum(axis=1)
                found.append(np.fmax(mean**2 / ((pairs @ square) * pairs).sum(axis=1), 1))
        return np.concatenate(found)

    def joint(self, forms: Matrix) -> float:
        if forms.shape[0] > 1:
            raise _withheld("a joint test")
        return float(self.of(forms)[0])


def _withheld(what: str) -> ModelError:
    return ModelError(
        f"The saved model lacks CR2's degrees of freedom for {what}, because they could reveal the "
        "rows of a small cluster. Ask the original fit, or save one with cov_type='cluster'."
    )
