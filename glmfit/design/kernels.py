"""The compiled loops. They know no family, so one compilation serves every model.

Columns arrive as addresses of contiguous arrays, which keeps each kernel to one signature and the
caller's data where it is. A number is read as (x - shift) * scale. Nothing here checks bounds:
`_stage_slots` clamps the only indices that come from data.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from glmfit.support.arrays import Array
from glmfit.support.jit import inlined, kernel

# The fields of a row of `slots`. NUMBER is 0 for a factor that multiplies no number. The slots of
# a GROUP share one cell: its START, plus each one's code times its STRIDE.
CODES, CODE_BYTES, LEVELS, NUMBER, GROUP, STRIDE, START = range(7)
SIGNLESS = np.iinfo(np.int64).max
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


def _pointer_to(element: Any) -> Any:
    def pointer(typing_context: Any, address: Any) -> Any:
        result = numba.types.CPointer(element)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(result))

        return result(address), generate

    return intrinsic(pointer)


floats_at, longs_at, ints_at, shorts_at, bytes_at = map(
    _pointer_to, (numba.float64, numba.int64, numba.uint32, numba.uint16, numba.uint8)
)


def _vector_addition(typing_context: Any, sums: Any, x: Any, factor: Any) -> Any:
    """sums += factor * x, for the four floats at each address. numba would do them one by one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        four = ir.VectorType(ir.DoubleType(), 4)
        sums, x = (builder.inttoptr(address, four.as_pointer()) for address in arguments[:2])
        factors = four(ir.Undefined)
        for k in range(4):
            factors = builder.insert_element(factors, arguments[2], ir.IntType(32)(k))
        product = builder.fmul(builder.load(x, align=8), factors)
        builder.store(builder.fadd(builder.load(sums, align=8), product), sums, align=8)
        return context.get_dummy_value()

    return numba.void(numba.uintp, numba.uintp, numba.float64), generate


_add_four = intrinsic(_vector_addition)


@kernel
def extents(
    numbers: Array, first: int, count: int, ends: Array, totals: Array, checksums: Array
) -> None:
    """The bits of each column's least and greatest value, its sum, and its checksum.

    That is UMAC's hash NH, keyed by the row's position, so that reordering rows changes it too.
    """
    half, low_half = np.uint64(32), np.uint64(0xFFFFFFFF)
    for j in range(len(numbers)):
        x, bits = floats_at(numbers[j]), longs_at(numbers[j])
        # Integer comparisons vectorize where float ones do not, so order floats by their bits.
        low, high, total = SIGNLESS, -SIGNLESS, 0.0
        checksum, salt = np.uint64(0), np.uint64(first) * GOLDEN
        for i in range(count):
            key = bits[i] ^ ((bits[i] >> 63) & SIGNLESS)
            low = key if key < low else low
            high = key if key > high else high
            total += x[i]
            salt += GOLDEN
            salted = np.uint64(bits[i]) + salt
            checksum += (salted & low_half) * (salted >> half)
        ends[0, j] = low ^ ((low >> 63) & SIGNLESS)
        ends[1, j] = high ^ ((high >> 63) & SIGNLESS)
        totals[j], checksums[j] = total, checksum


@inlined
def _four(numbers: Array, shift: Array, j: int) -> tuple[tuple[Array, ...], tuple[float, ...]]:
    """The columns from the jth on, and their shifts."""
    x0, x1 = floats_at(numbers[j]), floats_at(numbers[j + 1])
    x2, x3 = floats_at(numbers[j + 2]), floats_at(numbers[j + 3])
    return (x0, x1, x2, x3), (shift[j], shift[j + 1], shift[j + 2], shift[j + 3])


@inlined
def _four_by_four(
    left: Array, j: int, right: tuple[Array, ...], shift: tuple[float, ...], count: int
) -> tuple[float, ...]:
    """The products of four rows of `left`, from the jth on, with four columns less their shifts."""
    (x0, x1, x2, x3), (c0, c1, c2, c3) = right, shift
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = 0.0
    s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = 0.0
    for i in range(count):
        b0, b1, b2, b3 = x0[i] - c0, x1[i] - c1, x2[i] - c2, x3[i] - c3
        a = left[j, i]
        s00, s01, s02, s03 = s00 + a * b0, s01 + a * b1, s02 + a * b2, s03 + a * b3
        a = left[j + 1, i]
        s10, s11, s12, s13 = s10 + a * b0, s11 + a * b1, s12 + a * b2, s13 + a * b3
        a = left[j + 2, i]
        s20, s21, s22, s23 = s20 + a * b0, s21 + a * b1, s22 + a * b2, s23 + a * b3
        a = left[j + 3, i]
        s30, s31, s32, s33 = s30 + a * b0, s31 + a * b1, s32 + a * b2, s33 + a * b3
    return s00, s01, s02, s03, s10, s11, s12, s13, s20, s21, s22, s23, s30, s31, s32, s33


@kernel
def dense_times(numbers: Array, shift: Array, slopes: Array, out: Array) -> None:
    """out += the sum of (x - shift) * slope, for each row of slopes. Columns come in fours."""
    for j in range(0, len(numbers), 4):
        (x0, x1, x2, x3), (c0, c1, c2, c3) = _four(numbers, shift, j)
        for k in range(len(out)):
            b0, b1, b2, b3 = slopes[k, j], slopes[k, j + 1], slopes[k, j + 2], slopes[k, j + 3]
            for i in range(out.shape[1]):
                out[k, i] += (
                    (x0[i] - c0) * b0 + (x1[i] - c1) * b1 + (x2[i] - c2) * b2 + (x3[i] - c3) * b3
                )


@kernel
def dense_transposed(numbers: Array, shift: Array, v: Array, out: Array) -> None:
    """out = the sum of (x - shift) * v, for each row of v. Columns come in fours."""
    whole = len(v) - len(v) % 4
    for j in range(len(numbers) - 4, -1, -4):  # the last columns read are still in the cache
        four, shifts = _four(numbers, shift, j)
        for k in range(0, whole, 4):
            sums = _four_by_four(v, k, four, shifts, v.shape[1])
            for at in range(16):
                out[k + (at >> 2), j + (at & 3)] = sums[at]
        (x0, x1, x2, x3), (c0, c1, c2, c3) = four, shifts
        for k in range(whole, len(v)):
            s0 = s1 = s2 = s3 = 0.0
            for i in range(v.shape[1]):
                s0 += (x0[i] - c0) * v[k, i]
                s1 += (x1[i] - c1) * v[k, i]
                s2 += (x2[i] - c2) * v[k, i]
                s3 += (x3[i] - c3) * v[k, i]
            out[k, j], out[k, j + 1], out[k, j + 2], out[k, j + 3] = s0, s1, s2, s3


@kernel
def dense_by_run(numbers: Array, shift: Array, ends: Array, v: Array, out: Array) -> None:
    """out = the sum of v, and then of each (x - shift) * v, in each run of rows."""
    for j in range(0, len(numbers), 4):
        (x0, x1, x2, x3), (c0, c1, c2, c3) = _four(numbers, shift, j)
        i = np.uint64(0)
        for run in range(len(ends)):
            total = s0 = s1 = s2 = s3 = 0.0
            while i < np.uint64(ends[run]):
                w = v[i]
                total, s0, s1 = total + w, s0 + (x0[i] - c0) * w, s1 + (x1[i] - c1) * w
                s2, s3, i = s2 + (x2[i] - c2) * w, s3 + (x3[i] - c3) * w, i + np.uint64(1)
            out[0, run], out[j + 1, run], out[j + 2, run] = total, s0, s1
            out[j + 3, run], out[j + 4, run] = s2, s3


@kernel
def dense_squares(numbers: Array, shift: Array, scale: Array, w: Array, out: Array) -> None:
    for j in range(len(numbers)):
        x, c, s, total = floats_at(numbers[j]), shift[j], scale[j], 0.0
        for i in range(len(w)):
            total += w[i] * ((x[i] - c) * s) ** 2
        out[j] = total


@kernel
def stage_dense(
    numbers: Array, shift: Array, scale: Array, first: int, count: int, tile: Array
) -> None:
    """Fill the tile's rows after the first, which is the constant's, with standardized columns."""
    for j in range(len(numbers)):
        x, c, s = floats_at(numbers[j] + 8 * first), shift[j], scale[j]
        for i in range(count):
            tile[j + 1, i] = (x[i] - c) * s


@kernel
def dense_gram(
    numbers: Array, shift: Array, scale: Array, w: Array, x: Array, wx: Array, out: Array
) -> None:
    """out += X'WX, on and below the diagonal, four by four, but for the constant's own square.

    `x` and `wx` are workspace.
    For these long, thin products this is up to four times as fast as BLAS, and w may be negative.
    """
    for first in range(0, len(w), x.shape[1]):
        count = len(w) - first if len(w) - first < x.shape[1] else x.shape[1]
        stage_dense(numbers, shift, scale, first, count, x)
        weights = floats_at(w.ctypes.data + np.uint64(8 * first))
        for j in range(1, len(x), 4):
            for k in range(4):
                total = 0.0
                for i in range(count):
                    wx[k, i] = product = weights[i] * x[j + k, i]
                    total += product
                out[j + k, 0] += total
            for k in range(1, j + 1, 4):
                four = x[k], x[k + 1], x[k + 2], x[k + 3]
                sums = _four_by_four(wx, 0, four, (0.0, 0.0, 0.0, 0.0), count)
                for at in range(16):
                    out[j + (at >> 2), k + (at & 3)] += sums[at]


@kernel
def sparse_gram(starts: Array, cell: Array, value: Array, w: Array, out: Array) -> None:
    """out += X'WX, on and below the diagonal, from compressed rows whose cells are in order."""
    for i in range(len(w)):
        first = np.uint64(starts[i])  # unsigned, so that no index is tested for being negative
        for s in range(first, np.uint64(starts[i + 1])):
            at, weight = np.uint64(cell[s]), w[i] * value[s]
            for t in range(first, s + np.uint64(1)):
                out[at, np.uint64(cell[t])] += weight * value[t]


@inlined
def _entries(c: Array, j: int, k: int) -> tuple[float, ...]:
    return c[j, k], c[j, k + 1], c[j, k + 2], c[j, k + 3]


@inlined
def _dot(a: tuple[float, ...], b: tuple[float, ...]) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@kernel
def dense_quadratic(
    numbers: Array, shift: Array, scale: Array, lower: Array, x: Array, out: Array
) -> None:
    """out += x'Lx for each row, four by four, where L is lower triangular. `x` is workspace."""
    for first in range(0, len(out), x.shape[1]):
        count = len(out) - first if len(out) - first < x.shape[1] else x.shape[1]
        stage_dense(numbers, shift, scale, first, count, x)
        values = floats_at(out.ctypes.data + np.uint64(8 * first))
        for j in range(0, len(x), 4):
            for k in range(0, j + 1, 4):
                c0, c1 = _entries(lower, j, k), _entries(lower, j + 1, k)
                c2, c3 = _entries(lower, j + 2, k), _entries(lower, j + 3, k)
                for i in range(count):
                    four = x[k, i], x[k + 1, i], x[k + 2, i], x[k + 3, i]
                    values[i] += (
                        x[j, i] * _dot(c0, four)
                        + x[j + 1, i] * _dot(c1, four)
                        + x[j + 2, i] * _dot(c2, four)
                        + x[j + 3, i] * _dot(c3, four)
                    )


@kernel
def _stage_slots(
    slots: Array, standard: Array, first: int, count: int, cell: Array, value: Array
) -> None:
    """Each group's cell and value in `count` rows. Values of plain factors are left at 1."""
    for s in range(len(slots)):
        own, start = cell[slots[s, GROUP]], np.uint32(slots[s, START])
        for i in range(count):
            own[i] = start
    for s in range(len(slots)):
        own, address = cell[slots[s, GROUP]], slots[s, CODES] + first * slots[s, CODE_BYTES]
        stride, last = np.uint32(slots[s, STRIDE]), np.uint32(slots[s, LEVELS] - 1)
        if slots[s, CODE_BYTES] == 1:
            _add_codes(bytes_at(address), last, stride, count, own)
        elif slots[s, CODE_BYTES] == 2:
            _add_codes(shorts_at(address), last, stride, count, own)
        else:
            _add_codes(ints_at(address), last, stride, count, own)
        if slots[s, NUMBER]:
            x, shift, scale = (
                floats_at(slots[s, NUMBER] + 8 * first),
                standard[0, s],
                standard[1, s],
            )
            for i in range(count):
                value[slots[s, GROUP], i] = (x[i] - shift) * scale


@inlined
def _add_codes(codes: Array, last: np.uint32, stride: np.uint32, count: int, cell: Array) -> None:
    for i in range(count):
        cell[i] += stride * min(np.uint32(codes[i]), last)


@kernel
def slots_product(
    slots: Array, standard: Array, cell: Array, value: Array, z: Array, v: Array, transposed: bool
) -> None:
    """v += X z, or z += X'v if transposed, over the groups' cells."""
    for first in range(0, len(v), cell.shape[1]):
        count = len(v) - first if len(v) - first < cell.shape[1] else cell.shape[1]
        _stage_slots(slots, standard, first, count, cell, value)
        rows = floats_at(v.ctypes.data + np.uint64(8 * first))
        if transposed:  # row by row, so that sorted codes do not wait on one sum
            for i in range(count):
                for g in range(len(cell)):
                    z[cell[g, i]] += value[g, i] * rows[i]
        else:
            for g in range(len(cell)):
                for i in range(count):
                    rows[i] += value[g, i] * z[cell[g, i]]


@kernel
def slots_gram(
    slots: Array,
    standard: Array,
    cell: Array,
    value: Array,
    numbers: Array,
    shift: Array,
    scale: Array,
    w: Array,
    row: Array,
    by_dense: Array,
    by_cell: Array,
) -> None:
    """Add the groups' rows of X'WX: to `by_dense` in the constant and numbers, which come in fours,
    and to `by_cell` left of the diagonal, and on it for groups with a number.
    """
    reach, weighted = np.arange(len(cell)), np.empty(cell.shape[1])
    for s in range(len(slots)):
        reach[slots[s, GROUP]] += slots[s, NUMBER] != 0
    stride = np.uint64(row.strides[0])
    for first in range(0, len(w), cell.shape[1]):
        count = len(w) - first if len(w) - first < cell.shape[1] else cell.shape[1]
        _stage_slots(slots, standard, first, count, cell, value)
        stage_dense(numbers, shift, scale, first, count, row.T)
        weights = floats_at(w.ctypes.data + np.uint64(8 * first))
        for g in range(len(cell)):
            at = cell[g]
            for i in range(count):
                weighted[i] = weights[i] * value[g, i]
            for j in range(0, row.shape[1], 4):
                sums, x = by_dense[:, j:].ctypes.data, row[:, j:].ctypes.data
                for i in range(count):
                    _add_four(sums + at[i] * stride, x + np.uint64(i) * stride, weighted[i])
            for h in range(reach[g]):
                other, its_value = cell[h], value[h]
                for i in range(count):
                    by_cell[at[i], other[i]] += weighted[i] * its_value[i]
