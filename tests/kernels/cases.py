"""Drawn arrays and windows, and the comparison of a C kernel with NumPy on them."""

import contextlib

import numpy as np
from hypothesis import assume, strategies as st

from chainerlite._kernels import native
from chainerlite._kernels.windows import Window, get_conv_outsize

channels = st.integers(1, 100)
# Inputs and outputs of a group, and groups: any, depthwise, and narrow ones.
few = st.integers(1, 5)
grouping = (
    st.tuples(channels, channels, st.integers(1, 3))
    | st.tuples(st.just(1), st.just(1), channels)
    | st.tuples(few, st.integers(1, 20), few)
)
layouts = st.sampled_from(["C", "F", "channels last", "spaced", "reversed"])


@contextlib.contextmanager
def using(kind):
    previous = native.selected
    native.select(kind)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        native.select(previous)


def assert_close(actual, expected, tolerance=1e-5):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def assert_same(kind, compute, tolerance=1e-5):
    with using("numpy"):
        expected = compute()
    with using(kind):
        actual = compute()
    for a, b in zip(actual, expected, strict=True):
        assert_close(a, b, tolerance)


def random(shape, layout="C", nonfinite=False):
    x = np.random.randn(*shape).astype(np.float32)
    if nonfinite and x.size:
        x.flat[np.random.randint(x.size, size=6)] = [np.nan, np.inf, -np.inf] * 2
    if layout == "channels last" and x.ndim > 1:
        return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    if layout == "spaced":
        return np.repeat(x, 2, -1)[..., ::2]
    return np.flip(x) if layout == "reversed" else x.copy("F" if layout == "F" else "C")


def window_of(size, ksize, stride, pad, dilate, cover_all=False):
    out = tuple(map(get_conv_outsize, size, ksize, stride, pad, [cover_all] * len(size), dilate))
    return Window(size, out, ksize, stride, pad, dilate)


@st.composite
def windows(draw):
    ndim = draw(st.sampled_from([2, 2, 2, 1, 3]))
    limits = [(1, 15 // ndim + 2), (1, 4), (1, 3), (0, 3), (1, 2)]
    fields = [draw(st.tuples(*[st.integers(*limit)] * ndim)) for limit in limits]
    window = window_of(*fields, draw(st.booleans()))
    assume(min(window.out_size) > 0)
    return window


@st.composite
def tiled_windows(draw):
    """Those that go by Winograd's tiles, given enough channels."""
    size, pad = (draw(st.tuples(*[st.integers(*limit)] * 2)) for limit in [(5, 21), (0, 3)])
    return window_of(size, (3, 3), (1, 1), pad, (1, 1))
