"""Convolutions whose filters, or whose taps, differ from place to place."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.op import named_operands
from chainerlite._autograd.shaping import as_dtype, as_wide
from chainerlite._errors import describe, expect_floats, invalid
from chainerlite.backend._arrays import get_array_module, on_its_device
from chainerlite.functions._arrays.im2col import Im2Col
from chainerlite.functions._arrays.resampling import sample
from chainerlite.functions._connections.linear import linear
from chainerlite.functions._sliding import expect_images, window_over


def _checked(call: str, **inputs: Operand | None) -> str:
    """Checks for floats on one device, of which ``x`` are images. Returns them in words."""
    arrays = named_operands(call, **{name: x for name, x in inputs.items() if x is not None})
    for name, array in arrays.items():
        expect_floats(call, **{name: array})
    expect_images(call, 2, arrays["x"])
    return describe(**arrays)


def local_convolution_2d(
    x: Operand, W: Operand, b: Operand | None = None, stride: Any = 1
) -> Variable:
    """A locally connected layer, which has filters of its own for each pixel of the output.

    Otherwise it is `convolution_2d` with no padding. The result is (N, O, out_h, out_w), with
    ``out_h = (H - KH) // stride + 1`` and the width likewise.

    Args:
        x: Images, (N, C, H, W).
        W: The filters, (O, out_h, out_w, C, KH, KW).
        b: The bias, (O, out_h, out_w), or None for no bias.
        stride: The step between windows, one integer or a pair.
    """
    call, needs = "local_convolution_2d", "W (outputs, out_h, out_w, channels, KH, KW)"
    got = _checked(call, x=x, W=W, b=b)
    if W.ndim != 6 or W.shape[3] != x.shape[1] or (b is not None and b.shape != W.shape[:3]):
        raise invalid(call, f"{needs} and b (outputs, out_h, out_w)", got)
    window = window_over(call, x, W.shape[4:], stride, 0, False)
    if W.shape[1:3] != window.out_size:
        raise invalid(call, f"{needs} for an output of {window.out_size}", got)
    places, taps = math.prod(window.out_size), math.prod(W.shape[3:])
    columns = Im2Col(window)(as_wide(x)).reshape(len(x), taps, places).transpose(2, 0, 1)
    filters = as_dtype(W, columns.dtype).reshape(len(W), places, taps).transpose(1, 2, 0)
    y = (columns @ filters).transpose(1, 2, 0).reshape(len(x), *W.shape[:3])
    return as_dtype(y if b is None else y + as_dtype(b, y.dtype), x.dtype)


@on_its_device
def deformable_convolution_2d_sampler(
    x: Operand, offset: Operand, W: Operand, b: Operand | None = None, stride: Any = 1, pad: Any = 0
) -> Variable:
    """A convolution in which each weight reads at a learned offset (Dai et al., 2017).

    Places between the pixels are read by bilinear interpolation. The result is
    (N, O, out_h, out_w), with ``out_h = (H + 2 * pad - KH) // stride + 1`` and the width likewise.
    With offsets of 0 it is `convolution_2d`.

    Args:
        x: Images, (N, C, H, W). Zeros lie around them.
        offset: How far the place of each weight moves, in pixels,
            ``(N, 2 * KH * KW, out_h, out_w)``. The first half of the channels moves to the right,
            and the second half down.
        W: The filters, (O, C, KH, KW).
        b: The bias, (O,), or None for no bias.
        stride: The step between windows, one integer or a pair.
        pad: The number of zeros to add on each side, one integer or a pair.
    """
    call = "deformable_convolution_2d_sampler"
    got = _checked(call, x=x, offset=offset, W=W, b=b)
    if W.ndim != 4 or W.shape[1] != x.shape[1] or (b is not None and b.shape != W.shape[:1]):
        raise invalid(call, "W (outputs, channels, KH, KW) and b (outputs,)", got)
    window, taps = window_over(call, x, W.shape[2:], stride, pad, False), math.prod(W.shape[2:])
    if offset.shape != (shape := (len(x), 2 * taps, *window.out_size)):
        raise invalid(call, f"an offset of shape {shape}", got)
    images = as_wide(x).transpose(0, 2, 3, 1)
    moves = as_dtype(offset, images.dtype).reshape(len(x), 2, *window.ksize, *window.out_size)
    moves, grid = moves.transpose(1, 0, 4, 5, 2, 3), np.indices((*window.out_size, *window.ksize))
    usual = [grid[i] * window.stride[i] + grid[2 + i] - window.pad[i] for i in range(2)]
    positions = [
        moves[1 - i] + get_array_module(x).asarray(usual[i], moves.dtype) for i in range(2)
    ]
    columns = sample(images, positions, zeros_around=True)
    filters = as_wide(W).transpose(0, 2, 3, 1).reshape(len(W), taps * x.shape[1])
    b = None if b is None else as_dtype(b, filters.dtype)
    return as_dtype(linear(columns, filters, b, n_batch_axes=3).transpose(0, 3, 1, 2), x.dtype)
