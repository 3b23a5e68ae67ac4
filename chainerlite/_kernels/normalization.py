"""The passes that batch and layer normalization make over their input.

``axes`` are the axes to reduce. A per-channel value is a flat array with one element for each
position along the other axes. A stack of matrices has a row of such values for each.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from chainerlite._kernels import cuda, native
from chainerlite._kernels.gpu import columns as gpu_columns, rows as gpu_rows
from chainerlite._kernels.layout import contiguous
from chainerlite._kernels.plans import NOW, Runner
from chainerlite._kernels.products import sum_over, widened
from chainerlite._kernels.ranges import known_to_hold, power_of_two
from chainerlite.backend._arrays import Array, Shape, get_array_module, is_device_array

_SPILLS = 1 << 16  # elements, from which a pass over them leaves the cache
_SAMPLE = 32  # rows
_MOST_RUNS = 32  # of rows, each with sums of its own

_AFFINE = cuda.Kernel(
    "affine",
    "T x, T center, T scale, T shift, bool has_other, T other, T other_scale",
    "T y",
    """
    const Real value = (Real(x) - Real(center)) * Real(scale) + Real(shift);
    y = T(has_other ? value + Real(other) * Real(other_scale) : value);
    """,
)


class Channels:
    """Views arrays of one shape as matrices with a column for each channel."""

    def __init__(self, shape: Shape, axes: Shape) -> None:
        self._order = [*axes, *(i for i in range(len(shape)) if i not in axes)]
        self._moved = tuple([shape[i] for i in self._order])
        self._back = sorted(range(len(shape)), key=self._order.__getitem__)
        self.rows = math.prod(self._moved[: len(axes)])
        self.columns = math.prod(self._moved[len(axes) :])

    def matrix(self, x: Array) -> Array:
        """Returns a C-contiguous matrix, which for a channels-last image is no copy."""
        moved = contiguous(x.transpose(self._order))
        return moved.reshape(self.rows, self.columns)

    def restore(self, matrix: Array, dtype: Any) -> Array:
        return matrix.reshape(self._moved).transpose(self._back).astype(dtype, copy=False)


channels_of = functools.lru_cache(maxsize=256)(Channels)


def flat(matrix: Array, *per_channel: Array) -> list[Array]:
    """Returns per-channel values in the dtype of a matrix."""
    dtype = matrix.dtype
    return [(each if each.dtype is dtype else each.astype(dtype)).ravel() for each in per_channel]


def _count(matrices: Array) -> int:
    return len(matrices) if matrices.ndim == 3 else 1


def centered_sums(a: Array, a_center: Array, b: Array, b_center: Array) -> tuple[Array, Array]:
    """Returns the column sums of ``a - a_center``, and of that times ``b - b_center``."""
    if native.takes(a, b, b_center):
        sums = np.empty((*a.shape[:-2], 2, a.shape[-1]), np.float32)
        native.library.column_sums(_count(a), a, a_center, b, b_center, sums)
        return sums[..., 0, :], sums[..., 1, :]
    left, axes = a - a_center[..., None, :], (a.ndim - 2,)
    right = left if b is a and b_center is a_center else b - b_center[..., None, :]
    return sum_over(left, axes), sum_over(left * right, axes)


def moments(x: Array) -> tuple[Array, Array]:
    """Returns each column's mean and variance, about a guess so that an offset does no harm."""
    rows = x.shape[-2]
    if type(x) is np.ndarray and x.size >= _SPILLS and rows >= 8 * _SAMPLE:
        # Any guess within a deviation or so of the mean serves as well, and saves a pass.
        guess = x[..., :: rows // _SAMPLE | 1, :].mean(-2)
        error, square = (total / float(rows) for total in centered_sums(x, guess, x, guess))
        if (2 * error * error <= square).all():
            return guess + error, square - error * error
    guess = contiguous(sum_over(x, (x.ndim - 2,)) / float(rows))
    error, square = (total / float(rows) for total in centered_sums(x, guess, x, guess))
    return guess + error, get_array_module(x).maximum(square - error * error, 0)


def affine(
    x: Array,
    center: Array,
    scale: Array,
    shift: Array,
    other: Array | None = None,
    other_scale: Array | None = None,
) -> Array:
    """Returns ``(x - center) * scale + shift``, plus ``other * other_scale`` if given."""
    if native.takes(x, center, shift) and (other is None or native.takes(other)):
        y = np.empty(x.shape, np.float32)
        native.library.affine(_count(x), x, center, scale, shift, other, other_scale, y)
        return y
    center, scale, shift = center[..., None, :], scale[..., None, :], shift[..., None, :]
    if not isinstance(x, np.ndarray):
        more = (
            (False, x, scale) if other_scale is None else (True, other, other_scale[..., None, :])
        )
        _AFFINE(x, center, scale, shift, *more, y := get_array_module(x).empty(x.shape, x.dtype))
        return y
    y = x - center
    y *= scale
    y += shift
    if other_scale is not None:
        y += other * other_scale[..., None, :]
    return y


class Frame(NamedTuple):
    """Brings values to between -2 and 2, as ``(x - origin) * zoom``.

    That changes no standardized value, provided that ``eps`` shrinks as the variance does.
    """

    origin: Array
    zoom: Array
    eps: Array

    @classmethod
    def around(cls, low: Array, high: Array, eps: float) -> Frame:
        low, high = low * 0.5, high * 0.5
        with np.errstate(invalid="ignore"):  # infinity gives NaN, with a warning or in C without
            origin, reach = low + high, high - low
        zoom = 1 / power_of_two(get_array_module(low).maximum(reach, math.sqrt(abs(eps))))
        return cls(origin, zoom, zoom * eps * zoom)


def _needs_no_frame(mean: Array, spread: Array) -> bool:
    """Says whether a variance is well in range, and large beside the rounding of the mean."""
    return known_to_hold((mean * mean * 2.0**-16 + 2.0**-60 < spread) & (spread < 2.0**60))


class Statistics:
    """Standardizes the columns of matrices, each alone or in ``groups`` of neighbours.

    If the values call for it they are put in a `Frame` first, to which ``mean`` and ``inv_std``
    then refer. On a device, which cannot be asked, float64 always is.
    """

    def __init__(self, eps: float, groups: int | None = None) -> None:
        self.eps, self.groups = eps, groups
        self.frame: Frame | None = None

    def pooled(self, values: Array, how: str = "mean") -> Array:
        """Gives each column the mean over its group, or another reduction."""
        if self.groups is None:
            return values
        by_group = values.reshape(len(values), self.groups, -1)
        return getattr(by_group, how)(2).repeat(by_group.shape[2], 1)

    def _measure(self, x: Array) -> None:
        self.mean, self.var = means, variances = moments(x)
        if self.groups is not None:
            self.mean = self.pooled(means)
            self.var = self.pooled(variances + (means - self.mean) ** 2)

    def _framed(self, x: Array) -> Array:
        if self.frame is None:
            return x
        origin, zoom, _ = self.frame
        return affine(x, origin, zoom, get_array_module(x).zeros_like(zoom))

    def normalize(self, x: Array, gamma: Array, beta: Array, running: Any = None) -> Array:
        """``running`` is a mean and a variance, which are moved in place, and their decay."""
        x = widened(x)
        gamma, beta = flat(x, gamma, beta)
        is_plain = isinstance(x, np.ndarray)
        if is_plain:
            with np.errstate(over="ignore", invalid="ignore"):
                self._measure(x)
                is_plain = _needs_no_frame(self.mean, spread := self.var + self.eps)
        if not is_plain:
            low, high = self.pooled(x.min(-2), "min"), self.pooled(x.max(-2), "max")
            self.frame = Frame.around(low, high, self.eps)
            self._measure(x := self._framed(x))
            spread = self.var + self.frame.eps
        self.inv_std = spread**-0.5
        if running is not None:
            *kept, decay = running
            steps = 1 - decay, (1 - decay) * len(x) / max(len(x) - 1, 1)
            for average, value, share in zip(kept, self._of_the_input(), steps, strict=True):
                average *= decay
                average += share * value.reshape(average.shape)
        shift = beta if x.ndim == 2 else beta[None].repeat(len(x), 0)
        return affine(x, self.mean, gamma * self.inv_std, shift)

    def _of_the_input(self) -> tuple[Array, Array]:
        """Returns the mean and the variance of the values as they came."""
        if self.frame is None:
            return self.mean, self.var
        origin, zoom, _ = self.frame
        with np.errstate(over="ignore"):
            return self.mean / zoom + origin, self.var / zoom / zoom

    def gradients(self, gy: Array, x: Array, gamma: Array, wants_gx: bool) -> tuple[Any, ...]:
        """Returns those of x, gamma and beta, the last two for each matrix."""
        gy, x, inv_std = widened(gy), self._framed(widened(x)), self.inv_std
        (gamma,) = flat(x, gamma)
        gbeta, moment = centered_sums(gy, get_array_module(x).zeros_like(inv_std), x, self.mean)
        ggamma = moment * inv_std
        if not wants_gx:
            return None, ggamma, gbeta
        factor = inv_std if self.frame is None else inv_std * self.frame.zoom
        share = factor / -float(x.shape[-2])
        slope = share * inv_std * self.pooled(ggamma * gamma)
        shift = share * self.pooled(gbeta * gamma)
        return affine(x, self.mean, slope, shift, gy, factor * gamma), ggamma, gbeta


def _suits_cuda(x: Array) -> bool:
    return is_device_array(x) and x.size > 0 and x.dtype.itemsize < 8


def statistics_for(x: Array, eps: float, groups: int | None = None, *running: Array) -> Any:
    """Returns the kind of `Statistics` that suits an input, and the averages that it is to move."""
    in_cuda = _suits_cuda(x) and all(is_device_array(a) and a.flags.c_contiguous for a in running)
    return (gpu_columns.Statistics if in_cuda else Statistics)(eps, groups)


def _row_means(x: Array) -> Array:
    return sum_over(x, (1,), keepdims=True) / float(x.shape[1])


def _standardize(x: Array, eps: float) -> tuple[Array, Array]:
    """Gives each row a mean of 0 and a variance of 1. Also returns a column of the factors."""
    if not x.size:
        return x.copy(), get_array_module(x).ones((len(x), 1), x.dtype)
    if isinstance(x, np.ndarray):
        with np.errstate(over="ignore", invalid="ignore"):
            y = x - (mean := _row_means(x))
            if _needs_no_frame(mean * 16, spread := _row_means(y * y) + eps):
                y *= (inv_std := spread**-0.5)
                return y, inv_std
    frame = Frame.around(x.min(1, keepdims=True), x.max(1, keepdims=True), eps)
    y = (x - frame.origin) * frame.zoom
    y -= _row_means(y)
    y *= (inv_std := (_row_means(y * y) + frame.eps) ** -0.5)
    return y, inv_std * frame.zoom


def normalize_rows(
    x: Array, gamma: Array, beta: Array, eps: float, runner: Runner = NOW
) -> tuple[Array, Any]:
    """Returns the layer normalization of a matrix, and what its gradients need.

    C keeps nothing: it standardizes each row again, while that is in the cache.
    """
    if native.takes(x, gamma, beta):
        y, weights = runner.empty(x.shape), map(runner.contiguous, (gamma, beta))
        runner.call("normalize_rows", x.shape[1], runner.contiguous(x), y, *weights, eps)
        return y, None
    if _suits_cuda(x):
        return gpu_rows.normalize(contiguous(x), gamma, beta, eps)
    standard, _ = saved = _standardize(x, eps)
    return standard * gamma + beta, saved


def normalized_rows_gradients(
    gy: Array, x: Array, gamma: Array, eps: float, saved: Any
) -> tuple[Array, Array, Array]:
    """Returns those of x, gamma and beta."""
    if saved is None and native.takes(x, gy, gamma):
        run = max(_SAMPLE, -(-len(x) // _MOST_RUNS), _SPILLS // 4 // len(gamma))
        gx, sums = np.empty(x.shape, np.float32), np.empty((-(-len(x) // run), 3, len(gamma)), "f")
        x, gy, gamma = map(contiguous, (x, gy, gamma))
        native.library.normalized_rows_gradient(x, gy, gx, gamma, eps, run, sums)
        return gx, sums[:, 0].sum(0), sums[:, 1].sum(0)
    if _suits_cuda(x):
        return gpu_rows.normalized_gradients(contiguous(gy), contiguous(x), gamma, saved)
    (y, inv_std), g = saved or _standardize(x, eps), gy * gamma
    gx = (g - _row_means(g) - y * _row_means(g * y)) * inv_std
    return gx, sum_over(gy * y, (0,)), sum_over(gy, (0,))
