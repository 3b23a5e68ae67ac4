"""The sizes of convolutions' outputs, and the windows of images as arrays.

These work on NumPy and CuPy arrays, not on Variables. `F.im2col` is the differentiable one. The
names that end in ``_cpu`` and ``_gpu`` are Chainer's, and each takes arrays of either kind.
"""

from __future__ import annotations

from chainerlite import _lazy
from chainerlite._errors import describe, per_axis
from chainerlite._kernels.windows import Window, fold, get_conv_outsize, unfold
from chainerlite.backend._arrays import Array, on_its_device

__all__ = [
    "col2im",
    "col2im_cpu",
    "col2im_gpu",
    "get_conv_outsize",
    "get_deconv_outsize",
    "im2col",
    "im2col_cpu",
    "im2col_gpu",
]


class _SizeError(ValueError, AssertionError):
    """Sizes that do not fit together, which Chainer finds with an ``assert``."""


def get_deconv_outsize(
    size: int, k: int, s: int, p: int, cover_all: bool = False, d: int = 1
) -> int:
    """Returns the length of a deconvolution's output along one axis.

    It is the shortest length for which `get_conv_outsize` gives ``size``::

        (size - 1) * s + (k - 1) * d + 1 - 2 * p

    Args:
        size: The length of the input.
        k, s, p, d: The kernel size, the stride, the padding at each end and the dilation.
        cover_all: Whether that convolution counts a last window that sticks out. The result is
            then ``s - 1`` less.

    >>> chainer.utils.get_deconv_outsize(4, k=3, s=2, p=1)
    7
    """
    covered = (size - 1) * s + (k - 1) * d + 1 - 2 * p
    return covered - (s - 1) if cover_all else covered


def _steps(call: str, *pairs: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Checks a window's ksize, stride, pad and dilate."""
    fields = zip(("ksize", "stride", "pad", "dilate"), pairs, (1, 1, 0, 1), strict=True)
    return [per_axis(call, name, pair, len(pair), least) for name, pair, least in fields]


@on_its_device
def im2col_cpu(
    img: Array,
    kh: int,
    kw: int,
    sy: int,
    sx: int,
    ph: int,
    pw: int,
    pval: float = 0,
    cover_all: bool = False,
    dy: int = 1,
    dx: int = 1,
    out_h: int | None = None,
    out_w: int | None = None,
) -> Array:
    """Copies out the windows of images, like `im2col` but with any value in the padding.

    Args:
        img, kh, kw, sy, sx, ph, pw, cover_all, dy, dx, out_h, out_w: As in `im2col`.
        pval: The value of the padding, such as ``-inf`` for a maximum.
    """
    if img.ndim != 4:
        raise ValueError(f"im2col: needs img of shape (N, C, H, W), got {describe(img=img)}")
    steps = _steps("im2col", (kh, kw), (sy, sx), (ph, pw), (dy, dx))
    if out_h is None:
        out_h = get_conv_outsize(img.shape[2], kh, sy, ph, cover_all, dy)
    if out_w is None:
        out_w = get_conv_outsize(img.shape[3], kw, sx, pw, cover_all, dx)
    if min(out_h, out_w) < 1:
        raise _SizeError(
            f"im2col: needs room for a window of {steps[0]}, got {describe(img=img)}, "
            f"which gives {out_h} by {out_w} of them"
        )
    return unfold(img, Window(img.shape[2:], (out_h, out_w), *steps), pval)


def im2col(
    img: Array,
    kh: int,
    kw: int,
    sy: int,
    sx: int,
    ph: int,
    pw: int,
    cover_all: bool = False,
    dy: int = 1,
    dx: int = 1,
    out_h: int | None = None,
    out_w: int | None = None,
) -> Array:
    """Copies out every window that a convolution would see.

    Args:
        img: Images of shape ``(N, C, H, W)``.
        kh, kw: The height and width of a window.
        sy, sx: The vertical and horizontal stride.
        ph, pw: The rows and columns of zeros that are added on each side.
        cover_all: Add a last window that sticks out, where the others leave a remainder.
        dy, dx: The dilation, which is the step between the taps of a window.
        out_h, out_w: The number of windows along that axis. None asks `get_conv_outsize`.

    Returns:
        An array of shape ``(N, C, kh, kw, out_h, out_w)``.
    """
    return im2col_cpu(img, kh, kw, sy, sx, ph, pw, 0, cover_all, dy, dx, out_h, out_w)


@on_its_device
def col2im(
    col: Array, sy: int, sx: int, ph: int, pw: int, h: int, w: int, dy: int = 1, dx: int = 1
) -> Array:
    """Adds each window back at its place in the images, which is the gradient of `im2col`.

    Args:
        col: Windows of shape ``(N, C, kh, kw, out_h, out_w)``.
        sy, sx, ph, pw, dy, dx: The stride, padding and dilation that they were taken with.
        h, w: The size of the result, whose shape is ``(N, C, h, w)``.
    """
    if col.ndim != 6:
        raise ValueError(
            f"col2im: needs col of shape (N, C, kh, kw, out_h, out_w), got {describe(col=col)}"
        )
    steps = _steps("col2im", col.shape[2:4], (sy, sx), (ph, pw), (dy, dx))
    size = per_axis("col2im", "h and w", (h, w), 2, 1)
    most = tuple(map(get_conv_outsize, size, *steps[:3], (True, True), steps[3]))
    if col.shape[4] > most[0] or col.shape[5] > most[1]:
        raise ValueError(
            f"col2im: needs at most {most} windows for images of {size}, got {describe(col=col)}"
        )
    return fold(col, Window(size, col.shape[4:], *steps))


# Each works on arrays of either kind.
im2col_gpu = im2col
col2im_cpu = col2im_gpu = col2im


__getattr__ = _lazy.with_fallback(__name__)
