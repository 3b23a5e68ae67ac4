"""Sums down the columns of a stack of matrices, and the normalizations that are made of them.

All is computed in float64, in which no square of a float32 is out of range.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._kernels import cuda
from chainerlite.backend._arrays import Array, get_array_module

THREADS = 1 << 18  # that fill a large GPU
_MOST_PARTS = 512  # of a column's sum, which one thread then adds up

_SIZES = "int64 rows, int64 columns, int64 parts"
# A thread has every so-manyth row of one column. Neighbours have neighbouring columns.
_DOWN_A_PART = """
    const long long column = i % columns, part = i / columns % parts, matrix = i / columns / parts;
    const long long top = matrix * rows * columns + column, end = top + rows * columns;
    double first = 0, second = 0;
    #pragma unroll 8
    for (long long at = top + part * columns; at < end; at += parts * columns)
"""

_SUMS = cuda.Kernel(
    "partial_sums",
    f"raw T x, {_SIZES}, float64 divisor",
    "raw S sums",
    _DOWN_A_PART + "first += Real(x[at]);\nsums[i] = S(first / divisor);",
)

_MOMENTS = cuda.Kernel(
    "partial_moments",
    f"raw T x, {_SIZES}",
    "raw float64 sums",
    _DOWN_A_PART
    + """{
        const double offset = double(Real(x[at])) - Real(x[top]);
        first += offset, second += offset * offset;
    }
    sums[2 * i] = first, sums[2 * i + 1] = second;
    """,
)

_GRADIENT_SUMS = cuda.Kernel(
    "partial_gradient_sums",
    f"raw T gy, raw T x, raw float64 known, {_SIZES}",
    "raw float64 sums",
    _DOWN_A_PART
    + """{
        const double g = Real(gy[at]);
        first += g, second += g * (Real(x[at]) - known[4 * (matrix * columns + column)]);
    }
    sums[2 * i] = first, sums[2 * i + 1] = second;
    """,
)

# A thread has one column, and goes through the totals of those of its group.
_THROUGH_A_GROUP = """
    const long long column = i % columns, matrix = i / columns, leader = column / width * width;
    double pooled_first = 0, pooled_second = 0;
    for (long long other = leader; other < leader + width; other++) {
        double first = 0, second = 0;
        #pragma unroll 8
        for (long long part = 0; part < parts; part++) {
            const long long at = 2 * ((matrix * parts + part) * columns + other);
            first += sums[at], second += sums[at + 1];
        }
"""

# Each column gets four numbers: the center, the scale and the shift of `_AFFINE`, and one more.
_STATISTICS = cuda.Kernel(
    "statistics",
    f"raw T x, raw float64 sums, raw G gamma, raw G beta, {_SIZES}, int64 width, float64 eps, "
    "bool is_running, float64 decay",
    "raw float64 known, raw M running_mean, raw V running_var",
    _THROUGH_A_GROUP
    + """
        const long long top = matrix * rows * columns;
        const double error = first / rows;
        const double offset = double(Real(x[top + other])) - Real(x[top + leader]) + error;
        pooled_first += offset / width;
        pooled_second += (second / rows - error * error + offset * offset) / width;
    }
    const double mean = Real(x[matrix * rows * columns + leader]) + pooled_first;
    const double spread = pooled_second - pooled_first * pooled_first;
    const double var = spread < 0 ? 0 : spread, inv_std = 1 / sqrt(var + eps);
    known[4 * i] = mean, known[4 * i + 1] = wide(gamma[column]) * inv_std;
    known[4 * i + 2] = wide(beta[column]), known[4 * i + 3] = inv_std;
    if (is_running) {
        const double unbiased = var * rows / (rows > 1 ? rows - 1 : 1);
        running_mean[i] = M(wide(running_mean[i]) * decay + (1 - decay) * mean);
        running_var[i] = V(wide(running_var[i]) * decay + (1 - decay) * unbiased);
    }
    """,
)

_GRADIENT_FACTORS = cuda.Kernel(
    "gradient_factors",
    f"raw T x, raw float64 sums, raw float64 known, raw G gamma, {_SIZES}, int64 width",
    "raw float64 factors, raw R ggamma, raw R gbeta",
    "const double inv_std = known[4 * i + 3];"
    + _THROUGH_A_GROUP
    + """
        if (other == column) gbeta[i] = R(first), ggamma[i] = R(second * inv_std);
        pooled_first += first * wide(gamma[other]) / width;
        pooled_second += second * inv_std * wide(gamma[other]) / width;
    }
    factors[4 * i] = known[4 * i], factors[4 * i + 1] = -inv_std * inv_std * pooled_second / rows;
    factors[4 * i + 2] = -inv_std * pooled_first / rows, factors[4 * i + 3] = known[4 * i + 1];
    """,
)

_AFFINE = cuda.Kernel(
    "column_affine",
    "raw T x, raw float64 known, bool has_other, raw T other, int64 area, int64 columns",
    "raw T y",
    """
    const long long at = 4 * ((area == _ind.size() ? 0 : i / area) * columns + i % columns);
    const double value = (Real(x[i]) - known[at]) * known[at + 1] + known[at + 2];
    y[i] = T(Real(has_other ? value + Real(other[i]) * known[at + 3] : value));
    """,
)


def parts_for(rows: int, columns: int, most: int = _MOST_PARTS) -> int:
    """Returns into how many parts to cut each of so many columns."""
    return max(1, min(rows // 4, THREADS // columns, most))


def sums(x: Array, matrices: int, columns: int, dtype: Any, divisor: float = 1.0) -> Array:
    """Returns those of C-contiguous matrices as (matrices, columns), over the divisor."""
    xp, count = get_array_module(x), matrices * columns
    while True:
        rows = x.size // count
        parts = parts_for(rows, count, THREADS) if rows > _MOST_PARTS else 1
        y = xp.empty((matrices, parts * columns), dtype if parts == 1 else np.float64)
        _SUMS.over(y.size, x, rows, columns, parts, divisor if parts == 1 else 1.0, y)
        if parts == 1:
            return y
        x = y


class Statistics:
    """`normalization.Statistics` in three launches each way, for float16 and float32."""

    def __init__(self, eps: float, groups: int | None = None) -> None:
        self.eps, self.groups = eps, groups

    def _partial_sums(self, kernel: cuda.Kernel, x: Array, *others: Array) -> tuple[Any, ...]:
        """Returns them, and then the sizes that the kernels through a group take."""
        matrices, (rows, columns) = math.prod(x.shape[:-2]), x.shape[-2:]
        width = 1 if self.groups is None else columns // self.groups
        most = _MOST_PARTS * (4 if columns < 32 or width > 1 else 1) // width
        parts = parts_for(rows, matrices * columns, most)
        partial = get_array_module(x).empty((matrices, parts, columns, 2), np.float64)
        kernel.over(partial.size // 2, x, *others, rows, columns, parts, partial)
        return partial, rows, columns, parts, width

    def normalize(self, x: Array, gamma: Array, beta: Array, running: Any = None) -> Array:
        partial, *sizes = self._partial_sums(_MOMENTS, x)
        self._known = known = get_array_module(x).empty((x.size // sizes[0], 4), np.float64)
        *kept, decay = running or (known, known, 0.0)
        settings = self.eps, running is not None, decay
        _STATISTICS.over(len(known), x, partial, gamma, beta, *sizes, *settings, known, *kept)
        return _affine(x, known)

    def gradients(self, gy: Array, x: Array, gamma: Array, wants_gx: bool) -> tuple[Any, ...]:
        xp, known = get_array_module(x), self._known
        partial, *sizes = self._partial_sums(_GRADIENT_SUMS, gy, x, known)
        shape, dtype = (*x.shape[:-2], x.shape[-1]), np.promote_types(gamma.dtype, np.float32)
        outputs = xp.empty_like(known), xp.empty(shape, dtype), xp.empty(shape, dtype)
        _GRADIENT_FACTORS.over(len(known), x, partial, known, gamma, *sizes, *outputs)
        return _affine(x, outputs[0], gy) if wants_gx else None, *outputs[1:]


def _affine(x: Array, known: Array, other: Array | None = None) -> Array:
    y, (rows, columns) = get_array_module(x).empty(x.shape, x.dtype), x.shape[-2:]
    more = (False, x) if other is None else (True, other)
    _AFFINE.over(x.size, x, known, *more, rows * columns, columns, y)
    return y
