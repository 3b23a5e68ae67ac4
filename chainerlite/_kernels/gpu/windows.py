"""Windows over channels-last images of up to three axes: pooling, and the parts of convolution.

A thread has one channel of one window, and goes through its pixels. In a gradient it has one
channel of one pixel, and goes through the windows which hold that. So none needs scratch space.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from chainerlite._kernels import cuda
from chainerlite._kernels.gpu import columns
from chainerlite._kernels.windows import Window
from chainerlite.backend._arrays import Array, get_array_module, is_device_array

_FIELDS = "size", "out", "k", "stride", "pad", "dilate"
_GEOMETRY = "".join(f"int32 {name}{axis}, " for name in _FIELDS for axis in range(3))
_INPUTS = _GEOMETRY + "int64 channels, int64 first"  # the number of the first window, or pixel

_TAPS = """
    const int taps = k0 * k1 * k2;
    const long long c = i % channels, own = first + i / channels;
    const long long line = own / {0}2, plane = line / {0}1, sample = plane / {0}0;
    const int at0 = plane % {0}0, at1 = line % {0}1, at2 = own % {0}2;
    for (int t0 = 0, tap = 0; t0 < k0; t0++)
    for (int t1 = 0; t1 < k1; t1++)
    for (int t2 = 0; t2 < k2; t2++, tap++) {{
"""
_EACH_PIXEL = (
    _TAPS.format("out")
    + """
        const int p0 = at0 * stride0 - pad0 + t0 * dilate0;
        const int p1 = at1 * stride1 - pad1 + t1 * dilate1;
        const int p2 = at2 * stride2 - pad2 + t2 * dilate2;
        const bool is_inside =
            p0 >= 0 && p0 < size0 && p1 >= 0 && p1 < size1 && p2 >= 0 && p2 < size2;
        const long long at = (((sample * size0 + p0) * size1 + p1) * size2 + p2) * channels + c;
"""
)
_EACH_WINDOW = (
    _TAPS.format("size")
    + """
        const int q0 = at0 + pad0 - t0 * dilate0, q1 = at1 + pad1 - t1 * dilate1;
        const int q2 = at2 + pad2 - t2 * dilate2;
        if (q0 < 0 || q1 < 0 || q2 < 0 || q0 % stride0 || q1 % stride1 || q2 % stride2) continue;
        const int w0 = q0 / stride0, w1 = q1 / stride1, w2 = q2 / stride2;
        if (w0 >= out0 || w1 >= out1 || w2 >= out2) continue;
        const long long window = ((sample * out0 + w0) * out1 + w1) * out2 + w2;
        const long long at = window * channels + c;
"""
)


def _kernel(name: str, inputs: str, outputs: str, walk: str, *code: str) -> cuda.Kernel:
    """The code is that before the walk, for each tap, and after it."""
    before, each, after = code
    return cuda.Kernel(name, f"{_INPUTS}, {inputs}", outputs, f"{before}{walk}{each}\n}}\n{after}")


_SUM = "Real total = 0;"
_WIDE_SUM = "double total = 0;"  # which neither drifts, nor overflows where its mean would not
_STORED = "y[i] = T(Real(total));"

_MAX_POOL = _kernel(
    *("max_pool", "raw T x", "raw T y, raw int32 picks", _EACH_PIXEL),
    "Real best = -infinity(); int pick = -1;",
    """
    if (!is_inside) continue;
    const Real value = Real(x[at]);
    if (pick < 0 || (!(value <= best) && best == best)) best = value, pick = tap;
    """,
    "y[i] = T(best), picks[i] = pick < 0 ? 0 : pick;",
)
_TAKE_PICKS = _kernel(
    *("take_picks", "raw T x, raw I picks", "raw T y", _EACH_PIXEL),
    *(_SUM, "if (is_inside && tap == picks[i]) total = Real(x[at]);", _STORED),
)
_PUT_PICKS = _kernel(
    *("put_picks", "raw T x, raw I picks", "raw T y", _EACH_WINDOW),
    *(_SUM, "if (picks[at] == tap) total += Real(x[at]);", _STORED),
)
_SUM_POOL = _kernel(
    *("sum_pool", "raw T x, raw float64 divisors, float64 divisor", "raw T y", _EACH_PIXEL),
    *(_WIDE_SUM, "if (is_inside) total += Real(x[at]);"),
    "total /= divisor ? divisor : divisors[own % divisors.size()];" + _STORED,
)
_SPREAD = _kernel(
    *("spread", "raw T x, raw float64 divisors, float64 divisor", "raw T y", _EACH_WINDOW),
    _SUM,
    "total += Real(x[at]) / Real(divisor ? divisor : divisors[window % divisors.size()]);",
    _STORED,
)

# As in any convolution, the border is multiplied too: a weight that is not finite makes it NaN.
_WITH_BIAS = "y[i] = T(total + (has_bias ? Real(bias[c]) : 0));"
_DEPTHWISE_INPUTS = "raw T x, raw T W, bool has_bias, raw T bias"
_DEPTHWISE = _kernel(
    *("depthwise", _DEPTHWISE_INPUTS, "raw T y", _EACH_PIXEL),
    *(_SUM, "total += (is_inside ? Real(x[at]) : 0) * Real(W[c * taps + tap]);", _WITH_BIAS),
)
_DEPTHWISE_INPUT_GRADIENT = _kernel(
    *("depthwise_input_gradient", _DEPTHWISE_INPUTS, "raw T y", _EACH_WINDOW),
    *(_SUM, "total += Real(x[at]) * Real(W[c * taps + tap]);", _WITH_BIAS),
)

# A thread has one tap of one channel, for every so-manyth line of windows.
_DEPTHWISE_WEIGHT_SUMS = cuda.Kernel(
    "partial_depthwise_sums",
    f"{_INPUTS}, raw T x, raw T gy, int64 lines, int64 parts",
    "raw R sums",
    """
    const int taps = k0 * k1 * k2, tap = i / channels % taps;
    const long long c = i % channels, part = i / channels / taps;
    const int t0 = tap / k2 / k1, t1 = tap / k2 % k1, t2 = tap % k2;
    double total = 0;
    for (long long line = part; line < lines; line += parts) {
        const int p0 = line / out1 % out0 * stride0 - pad0 + t0 * dilate0;
        const int p1 = line % out1 * stride1 - pad1 + t1 * dilate1;
        const long long start = ((line / out1 / out0 * size0 + p0) * size1 + p1) * size2;
        const bool has_pixels = p0 >= 0 && p0 < size0 && p1 >= 0 && p1 < size1;
        for (int from = 0; from < out2; from += 64) {  // short sums drift less
            Real sum = 0;
            for (int w = from; w < out2 && w < from + 64; w++) {
                const int p2 = w * stride2 - pad2 + t2 * dilate2;
                const bool is_inside = has_pixels && p2 >= 0 && p2 < size2;
                const Real value = is_inside ? Real(x[(start + p2) * channels + c]) : 0;
                sum += value * Real(gy[(line * out2 + w) * channels + c]);
            }
            total += sum;
        }
    }
    sums[(part * channels + c) * taps + tap] = total;
    """,
)

# The rows are (group, window, tap, channel), for `count` windows from the one called `start`.
_BLOCK = "int64 start, int64 count, int64 width"
_IN_THE_ROWS = "((c / width * count + {} - start) * taps + tap) * width + c % width"
_UNFOLD = _kernel(
    *("unfold", f"raw T x, {_BLOCK}", "raw T rows", _EACH_PIXEL),
    *("", f"rows[{_IN_THE_ROWS.format('own')}] = is_inside ? T(x[at]) : T(0);", ""),
)
_FOLD = _kernel(
    *("fold", f"raw T rows, {_BLOCK}, bool adds", "raw T y", _EACH_WINDOW),
    _SUM,
    "if (window >= start && window < start + count)"
    f" total += Real(rows[{_IN_THE_ROWS.format('window')}]);",
    "y[own * channels + c] = T(total + (adds ? Real(y[own * channels + c]) : 0));",
)


def takes(x: Array, window: Window) -> bool:
    """Says whether they are images for these kernels, which count along an axis in 32 bits."""
    if not (is_device_array(x) and x.size and x.dtype.kind == "f" and len(window.size) <= 3):
        return False
    return math.prod(window.size + window.out_size) > 0 and max(window.padded_size) < 1 << 30


@functools.lru_cache(maxsize=256)
def _geometry(window: Window) -> tuple[int, ...]:
    """Returns the fields of a window, with axes put in front until it has three."""
    more = 3 - len(window.size)
    fields = zip(_FIELDS, window, strict=True)
    return tuple(n for name, sizes in fields for n in (int(name != "pad"),) * more + sizes)


def _run(kernel: cuda.Kernel, window: Window, x: Array, *inputs: Any, back: bool = False) -> Array:
    """Takes channels-last images, and returns a value for each window or, ``back``, each pixel."""
    size = window.size if back else window.out_size
    y = get_array_module(x).empty((len(x), *size, x.shape[-1]), x.dtype)
    kernel.over(y.size, *_geometry(window), x.shape[-1], 0, x, *inputs, y)
    return y


def max_pool(x: Array, window: Window) -> tuple[Array, Array]:
    xp, shape = get_array_module(x), (len(x), *window.out_size, x.shape[-1])
    y, picks = xp.empty(shape, x.dtype), xp.empty(shape, np.int32)
    _MAX_POOL.over(y.size, *_geometry(window), x.shape[-1], 0, x, y, picks)
    return y, picks


def take_picks(x: Array, picks: Array, window: Window) -> Array:
    return _run(_TAKE_PICKS, window, x, picks)


def put_picks(gy: Array, picks: Array, window: Window) -> Array:
    return _run(_PUT_PICKS, window, gy, picks, back=True)


def sum_pool(x: Array, window: Window, divisor: Any, back: bool = False) -> Array:
    """With ``back``, it is its transpose."""
    xp = get_array_module(x)
    if isinstance(divisor, int):
        divisors = xp.empty(1), float(divisor)
    else:
        divisors = xp.asarray(divisor.astype(np.float64)), 0.0
    return _run(_SPREAD if back else _SUM_POOL, window, x, *divisors, back=back)


def depthwise(x: Array, W: Array, b: Array | None, window: Window, back: bool = False) -> Array:
    """With ``back``, it is the gradient of the input."""
    kernel = _DEPTHWISE_INPUT_GRADIENT if back else _DEPTHWISE
    return _run(kernel, window, x, W, b is not None, W if b is None else b, back=back)


def depthwise_weight_gradient(x: Array, gy: Array, window: Window) -> Array:
    channels, lines = x.shape[-1], math.prod(gy.shape[:-2])
    size = channels * math.prod(window.ksize)
    parts = columns.parts_for(4 * lines, size)
    sums = get_array_module(x).empty((parts, size), np.promote_types(x.dtype, np.float32))
    _DEPTHWISE_WEIGHT_SUMS.over(
        sums.size, *_geometry(window), channels, 0, x, gy, lines, parts, sums
    )
    return columns.sums(sums, 1, size, x.dtype).reshape(channels, 1, *window.ksize)


def unfold(x: Array, window: Window, windows: range, groups: int) -> Array:
    """Copies out some of the batch's windows, as (group, window, tap and channel)."""
    channels, width = x.shape[-1], x.shape[-1] // groups
    shape = groups, len(windows), math.prod(window.ksize) * width
    rows, block = get_array_module(x).empty(shape, x.dtype), (windows.start, len(windows), width)
    inputs = *_geometry(window), channels, windows.start, x, *block
    _UNFOLD.over(len(windows) * channels, *inputs, rows)
    return rows


def fold(rows: Array, window: Window, windows: range, gx: Array, adds: bool) -> None:
    """The transpose of `unfold`. It writes all of ``gx``, or ``adds`` to the part that it meets."""
    channels, first, last = gx.shape[-1], 0, gx.size // gx.shape[-1]
    if adds:
        first, last = _reach(window, windows[0])[0], _reach(window, windows[-1])[1]
    block = windows.start, len(windows), channels // len(rows)
    _FOLD.over(
        (last - first) * channels, *_geometry(window), channels, first, rows, *block, adds, gx
    )


def _reach(window: Window, number: int) -> tuple[int, int]:
    """Returns the pixels of the batch between which a window lies, by its first axis alone."""
    size, out, k, stride, pad, dilate = (field[0] for field in window)
    sample, place = divmod(number // math.prod(window.out_size[1:]), out)
    start, pixels = place * stride - pad, math.prod(window.size[1:])
    low, high = (min(max(end, 0), size) for end in (start, start + (k - 1) * dilate + 1))
    return (sample * size + low) * pixels, (sample * size + high) * pixels
