"""Softmax, its cross entropy and layer normalization, along the rows of a C-contiguous matrix.

Several threads share a row. Each has every so-manyth element, and first leaves two partial results
for those. In the next launch each puts all the row's together, and finishes its own elements.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._kernels import cuda
from chainerlite._kernels.gpu import columns
from chainerlite.backend._arrays import Array, get_array_module

_SIZES = "int64 width, int32 lanes"
_IN_A_ROW = "const long long row = i / lanes, lane = i % lanes, start = row * width;\n"
_EACH_ELEMENT = "for (long long at = start + lane; at < start + width; at += lanes)"
_EACH_PART = "for (long long at = 2 * row * lanes; at < 2 * (row + 1) * lanes; at += 2)"
_TOTALS = (
    f"double first = 0, second = 0;\n{_EACH_PART} first += parts[at], second += parts[at + 1];"
)


def _kernel(name: str, inputs: str, outputs: str, body: str) -> cuda.Kernel:
    return cuda.Kernel(name, f"{_SIZES}, {inputs}", outputs, _IN_A_ROW + body)


def _run(kernel: cuda.Kernel, x: Array, *arguments: Any) -> None:
    kernel.over(len(x) * _lanes(x), x.shape[1], _lanes(x), x, *arguments)


def _lanes(x: Array) -> int:
    return 1 if x.shape[1] <= 16 else 32 if x.shape[1] < 8192 else 128


def _parts(kernel: cuda.Kernel, x: Array, *inputs: Any) -> Array:
    _run(kernel, x, *inputs, parts := get_array_module(x).empty((len(x), _lanes(x), 2), np.float64))
    return parts


def _like(x: Array, dtype: Any = None) -> Array:
    return get_array_module(x).empty(x.shape, dtype or x.dtype)


# fmax passes over a NaN, which reaches the whole row through the sum all the same.
_PEAKS = _kernel(
    "partial_peaks",
    "raw T x",
    "raw float64 parts",
    f"""
    Real peak = -infinity(), total = 0;
    {_EACH_ELEMENT} peak = fmax(peak, Real(x[at]));
    {_EACH_ELEMENT} total += exp(Real(x[at]) - (peak == -infinity() ? Real(0) : peak));
    parts[2 * i] = peak, parts[2 * i + 1] = total;
    """,
)
_PEAK_AND_TOTAL = f"""
    Real peak = -infinity(), total = 0;
    {_EACH_PART} peak = fmax(peak, Real(parts[at]));
    {_EACH_PART} total += Real(parts[at + 1]) * exp(Real(parts[at]) - peak);
"""

_SOFTMAX = _kernel(
    "softmax",
    "raw T x, raw float64 parts, bool in_logs",
    "raw T y",
    f"""{_PEAK_AND_TOTAL}
    const Real shift = log(total);
    {_EACH_ELEMENT} {{
        const Real below = Real(x[at]) - peak;
        y[at] = T(in_logs ? below - shift : exp(below) / total);
    }}
    """,
)

_SOFTMAX_SUMS = _kernel(
    "partial_softmax_sums",
    "raw T y, raw T gy",
    "raw float64 parts",
    f"""
    Real plain = 0, weighted = 0;
    {_EACH_ELEMENT} plain += Real(gy[at]), weighted += Real(gy[at]) * Real(y[at]);
    parts[2 * i] = plain, parts[2 * i + 1] = weighted;
    """,
)

_SOFTMAX_GRADIENT = _kernel(
    "softmax_gradient",
    "raw T y, raw T gy, raw float64 parts, bool in_logs",
    "raw T gx",
    f"""{_TOTALS}
    {_EACH_ELEMENT} {{
        const Real value = Real(y[at]), g = Real(gy[at]);
        gx[at] = T(in_logs ? g - exp(value) * Real(first) : g * value - value * Real(second));
    }}
    """,
)


def softmax(x: Array, in_logs: bool) -> Array:
    _run(_SOFTMAX, x, _parts(_PEAKS, x), in_logs, y := _like(x))
    return y


def softmax_gradient(y: Array, gy: Array, in_logs: bool) -> Array:
    _run(_SOFTMAX_GRADIENT, y, gy, _parts(_SOFTMAX_SUMS, y, gy), in_logs, gx := _like(y))
    return gx


_LABELS = cuda.Kernel(
    "labels",
    "raw I t, int64 classes, bool ignores, int64 ignored",
    "raw int64 labels, raw T weights, raw int64 counts",
    """
    const long long label = t[i];
    const bool is_used = !(ignores && label == ignored), is_bad = label < 0 || label >= classes;
    labels[i] = is_used && !is_bad ? label : 0;
    weights[i] = !is_used ? Real(0) : is_bad ? not_a_number() : Real(1);
    counts[i] = is_used;
    """,
)

# A row of weight 0 adds nothing, whatever it holds.
_CROSS_ENTROPY = _kernel(
    "cross_entropy",
    "raw T x, raw float64 parts, raw int64 labels, raw R given, raw int64 count, float64 divisor",
    "raw R weights, raw R losses, raw R slopes",
    f"""{_PEAK_AND_TOTAL}
    const Real weight = given[row] / Real(divisor ? divisor : count[0] ? count[0] : 1);
    const long long target = start + labels[row];
    {_EACH_ELEMENT} slopes[at] = weight != 0 ? exp(Real(x[at]) - peak) / total - (at == target) : 0;
    if (lane == 0) {{
        weights[row] = weight;
        losses[row] = weight != 0 ? (log(total) - (Real(x[target]) - peak)) * weight : 0;
    }}
    """,
)


def cross_entropy(
    x: Array, t: Array, ignore_label: int | None, factors: Array | None, divisor: int | None
) -> tuple[Array, ...]:
    """Returns weighted losses, safe labels, the weights, the slopes, and the labels that count.

    A weight is the label's factor over the divisor, or with None over that count. It is 0 for an
    ignored label, and NaN for one out of range. All but the integers are at least float32.
    """
    xp, dtype = get_array_module(x), np.promote_types(x.dtype, np.float32)
    labels, counts = xp.empty(len(x), np.int64), xp.empty(len(x), np.int64)
    given, weights, losses = (xp.empty(len(x), dtype) for _ in range(3))
    ignored = ignore_label is not None, ignore_label or 0
    _LABELS.over(len(x), t, x.shape[1], *ignored, labels, given, counts)
    if factors is not None:
        given *= factors[labels].astype(dtype)
    count, slopes = counts.sum() if divisor is None else counts, _like(x, dtype)
    inputs = _parts(_PEAKS, x), labels, given, count, float(divisor or 0)
    _run(_CROSS_ENTROPY, x, *inputs, weights, losses, slopes)
    return losses, labels, weights, slopes, count


_MOMENTS = _kernel(
    "partial_row_moments",
    "raw T x",
    "raw float64 parts",
    f"""
    double first = 0, second = 0;
    {_EACH_ELEMENT} {{
        const double offset = wide(x[at]) - wide(x[start]);
        first += offset, second += offset * offset;
    }}
    parts[2 * i] = first, parts[2 * i + 1] = second;
    """,
)

_NORMALIZE = _kernel(
    "normalize_rows",
    "raw T x, raw T gamma, raw T beta, raw float64 parts, float64 eps",
    "raw T y, raw float64 known",
    f"""{_TOTALS}
    const double error = first / width, var = second / width - error * error;
    const double mean = wide(x[start]) + error, inv_std = 1 / sqrt((var < 0 ? 0 : var) + eps);
    if (lane == 0) known[2 * row] = mean, known[2 * row + 1] = inv_std;
    {_EACH_ELEMENT} {{
        const Real standard = (wide(x[at]) - mean) * inv_std;
        y[at] = T(standard * Real(gamma[at - start]) + Real(beta[at - start]));
    }}
    """,
)

_STANDARD = "(wide(x[at]) - known[2 * row]) * known[2 * row + 1]"
_GRADIENT_INPUTS = "raw T x, raw T gy, raw T gamma, raw float64 known"

_GRADIENT_SUMS = _kernel(
    "partial_row_gradient_sums",
    _GRADIENT_INPUTS,
    "raw float64 parts",
    f"""
    double first = 0, second = 0;
    {_EACH_ELEMENT} {{
        const double g = wide(gy[at]) * wide(gamma[at - start]);
        first += g, second += g * {_STANDARD};
    }}
    parts[2 * i] = first, parts[2 * i + 1] = second;
    """,
)

_GRADIENT = _kernel(
    "normalized_rows_gradient",
    f"{_GRADIENT_INPUTS}, raw float64 parts",
    "raw T gx",
    f"""{_TOTALS}
    first /= width, second /= width;
    {_EACH_ELEMENT} {{
        const double g = wide(gy[at]) * wide(gamma[at - start]);
        gx[at] = T(Real((g - first - {_STANDARD} * second) * known[2 * row + 1]));
    }}
    """,
)

_WEIGHT_SUMS = cuda.Kernel(
    "partial_weight_sums",
    "raw T x, raw T gy, raw float64 known, int64 rows, int64 width, int64 count",
    "raw float64 parts",
    f"""
    double first = 0, second = 0;
    for (long long row = i / width, at = i; row < rows; row += count, at += count * width)
        first += wide(gy[at]) * {_STANDARD}, second += wide(gy[at]);
    parts[2 * i] = first, parts[2 * i + 1] = second;
    """,
)

_WEIGHT_GRADIENTS = cuda.Kernel(
    "weight_gradients",
    "raw float64 parts",
    "raw T ggamma, raw T gbeta",
    """
    double first = 0, second = 0;
    #pragma unroll 8
    for (long long at = 2 * i; at < parts.size(); at += 2 * _ind.size())
        first += parts[at], second += parts[at + 1];
    ggamma[i] = T(Real(first)), gbeta[i] = T(Real(second));
    """,
)


def normalize(x: Array, gamma: Array, beta: Array, eps: float) -> tuple[Array, Array]:
    """Returns the layer normalization of float32 rows, and the mean and the factor of each."""
    y, known = _like(x), get_array_module(x).empty((len(x), 2), np.float64)
    _run(_NORMALIZE, x, gamma, beta, _parts(_MOMENTS, x), eps, y, known)
    return y, known


def normalized_gradients(gy: Array, x: Array, gamma: Array, known: Array) -> tuple[Array, ...]:
    inputs, count = (gy, gamma, known), columns.parts_for(*x.shape)
    _run(_GRADIENT, x, *inputs, _parts(_GRADIENT_SUMS, x, *inputs), gx := _like(x))
    parts = get_array_module(x).empty((count, len(gamma), 2), np.float64)
    _WEIGHT_SUMS.over(parts.size // 2, x, gy, known, *x.shape, count, parts)
    _WEIGHT_GRADIENTS.over(len(gamma), parts, ggamma := _like(gamma), gbeta := _like(gamma))
    return gx, ggamma, gbeta
