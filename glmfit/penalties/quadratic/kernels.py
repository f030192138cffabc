"""The two products of eliminating a sparse block, whose rows are given in CSR form."""

from glmfit.support.arrays import Array


def subtract_product(starts: Array, columns: Array, left: Array, right: Array, out: Array) -> None:
    """The upper triangle of out -= left'right."""
    for row in range(len(starts) - 1):
        end = starts[row + 1]
        for i in range(starts[row], end):
            target, value = out[columns[i]], left[i]
            others, values = columns[i:end], right[i:end]
            for j in range(len(others)):
                target[others[j]] -= value * values[j]


def sampled_product(starts: Array, columns: Array, left: Array, upper: Array, out: Array) -> None:
    """out += left S, only where left has entries. S is symmetric, with this upper triangle."""
    for row in range(len(starts) - 1):
        end = starts[row + 1]
        for i in range(starts[row], end):
            source, value = upper[columns[i]], left[i]
            others, values, sums = columns[i + 1 : end], left[i + 1 : end], out[i + 1 : end]
            total = source[columns[i]] * value
            for j in range(len(others)):
                entry = source[others[j]]
                total += entry * values[j]
                sums[j] += entry * value
            out[i] += total
