"""Degrees of freedom for CR2, from the mean and variance that it has if the model is right.

For combinations s and t of the coefficients, the estimated covariance is a quadratic form in
independent errors. Its moments are those of a matrix with an entry for each pair of clusters g, h:

    P[g, g] = s' N[g] t,    P[g, h] = -(M[g] s)'(M[h] t),

where N is the cluster's leverage B and M = B (I - B)^(-1/2) (Pustejovsky and Tipton, 2018).
"""

from dataclasses import dataclass

import numpy as np

from glmfit.support.arrays import Array, Matrix, to_dense

NUMBERS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    root: Array  # takes a form in the model's coefficients to the orthonormal columns
    mean: Array  # the sum of N
    own: Array  # N, as a stack that is `condensed`
    shared: Array  # M
    squared: Array  # M², whose products are the terms g = h that a sum over all pairs adds
    unknowns: float = np.inf  # numbers in all the B, if a cluster is so small that B shows its rows

    def of(self, forms: Matrix | None) -> Array:
        """Of each form's t test, or with None, of each coefficient's."""
        c = self.root if forms is None else to_dense(forms @ self.root)
        pieces = 1 + len(c) * c.shape[1] * sum(self.own.shape[:2]) // NUMBERS_AT_ONCE
        with np.errstate(all="ignore"):
            return np.concatenate([self._each(part) for part in np.array_split(c, pieces)])

    def _each(self, c: Array) -> Array:
        c = c / np.linalg.norm(c, axis=1, keepdims=True)
        own, squared = (((c @ stack) * c).sum(axis=2) for stack in (self.own, self.squared))
        v = (c @ self.shared).transpose(1, 0, 2)
        between = ((v.mT @ v) ** 2).sum(axis=(1, 2)) - (squared**2).sum(axis=0)
        mean = ((c @ self.mean) * c).sum(axis=1)
        return np.fmax(mean**2 / ((own**2).sum(axis=0) + np.maximum(between, 0)), 1)

    def joint(self, forms: Matrix) -> float:
        """Of the denominator of F, in the approximate Hotelling test."""
        c = np.linalg.qr(to_dense(forms @ self.root).T)[0].T
        c, q = np.linalg.solve(np.linalg.cholesky(c @ self.mean @ c.T), c), len(c)
        own, squared = (c @ stack @ c.T for stack in (self.own, self.squared))
        v, variance = (c @ self.shared).transpose(1, 0, 2), _variance(own) - _variance(squared)
        for s in range(q):
            products = v[s].T @ v
            variance += (products * (products + products.mT)).sum()
        return float(q * (q + 1) / variance - q + 1)


def _variance(stack: Array) -> float:
    """The total over the entries of a sum of outer products, of vectors with these covariances."""
    return float((stack**2).sum() + (stack.trace(axis1=1, axis2=2) ** 2).sum())


def condensed(stacks: Array) -> Array:
    """Blends of each stack's symmetric matrices that have the same sums of products.

    There are no more than a matrix has distinct entries.
    """
    i, j = np.triu_indices(stacks.shape[-1])
    entries = np.asarray(np.linalg.qr(stacks[..., i, j], mode="r"))
    blends = np.zeros((*entries.shape[:2], *stacks.shape[2:]))
    blends[..., i, j] = blends[..., j, i] = entries
    return blends
