"""The windows of a convolution over any number of spatial axes, for functions of your own."""

from __future__ import annotations

from typing import Any

from chainerlite import _lazy
from chainerlite._kernels.windows import Window, fold, unfold
from chainerlite.backend._arrays import Array, on_its_device
from chainerlite.utils.conv import _SizeError, _steps, get_conv_outsize

__all__ = ["as_tuple", "col2im_nd", "get_conv_outsize", "im2col_nd"]


def as_tuple(x: Any, n: int) -> tuple[Any, ...]:
    """Returns ``x`` as a tuple of ``n`` values. A single value is repeated.

    >>> from chainerlite.utils.conv_nd import as_tuple
    >>> as_tuple(3, 2), as_tuple([3, 1], 2)
    ((3, 3), (3, 1))
    """
    if not hasattr(x, "__len__"):
        return (x,) * n
    if len(x) != n:
        raise _SizeError(f"as_tuple: needs one value or {n}, got {x!r}")
    return tuple(x)


@on_its_device
def im2col_nd_cpu(
    img: Array,
    ksize: Any,
    stride: Any,
    pad: Any,
    pval: float = 0,
    cover_all: bool = False,
    dilate: Any = 1,
) -> Array:
    ndim = img.ndim - 2
    steps = _steps("im2col_nd", *[as_tuple(each, ndim) for each in (ksize, stride, pad, dilate)])
    out_size = tuple(map(get_conv_outsize, img.shape[2:], *steps[:3], [cover_all] * ndim, steps[3]))
    if min(out_size) < 1:
        raise _SizeError(f"im2col_nd: needs room for a window of {steps[0]}, got shape {img.shape}")
    return unfold(img, Window(img.shape[2:], out_size, *steps), pval)


def im2col_nd(
    img: Array, ksize: Any, stride: Any, pad: Any, cover_all: bool = False, dilate: Any = 1
) -> Array:
    """Copies out every window that a convolution would see. It is `im2col` for any dimension.

    Args:
        img: An array of shape ``(N, C, *size)``.
        ksize, stride, pad, dilate: The size of a window, the step between windows, the zeros added
            at both ends and the step between taps. Each is a number, or one for each spatial axis.
        cover_all: Add a last window that sticks out, where the others leave a remainder.

    Returns:
        An array of shape ``(N, C, *ksize, *out_size)``, with the sizes from `get_conv_outsize`.
    """
    return im2col_nd_cpu(img, ksize, stride, pad, 0, cover_all, dilate)


@on_its_device
def col2im_nd(col: Array, stride: Any, pad: Any, dims: Any, dilate: Any = 1) -> Array:
    """Adds each window back at its place, which is the gradient of `im2col_nd`.

    Args:
        col: An array of shape ``(N, C, *ksize, *out_size)``.
        stride, pad, dilate: Those that the windows were taken with.
        dims: The spatial size of the result, whose shape is ``(N, C, *dims)``.
    """
    ndim = (col.ndim - 2) // 2
    size, ksize, out_size = as_tuple(dims, ndim), col.shape[2 : 2 + ndim], col.shape[2 + ndim :]
    steps = _steps("col2im_nd", ksize, *[as_tuple(each, ndim) for each in (stride, pad, dilate)])
    most = tuple(map(get_conv_outsize, size, *steps[:3], [True] * ndim, steps[3]))
    if len(out_size) != ndim or any(map(int.__gt__, out_size, most)):
        raise _SizeError(f"col2im_nd: needs at most {most} windows for {size}, got {col.shape}")
    return fold(col, Window(size, out_size, *steps))


im2col_nd_gpu = im2col_nd
col2im_nd_cpu = col2im_nd_gpu = col2im_nd

__getattr__ = _lazy.with_fallback(__name__)
