"""A frozen convolution equals the plain one followed by the addition and the rectifier."""

import numpy as np
import pytest
from hypothesis import example, given, strategies as st

from chainerlite._kernels import convolution, native
from chainerlite._kernels.frozen import FrozenConvolution
from tests.kernels.cases import (
    assert_close,
    grouping,
    layouts,
    random,
    tiled_windows,
    using,
    window_of,
    windows,
)

SAME = window_of((6, 5), (3, 3), (1, 1), (1, 1), (1, 1))
RELU = 0.0, np.inf
rectifiers = st.sampled_from([(1.0, np.inf), RELU, (0.0, 20.0), (0.1, np.inf)])
addends = st.sampled_from([None, "finite", "any"])


@example(SAME, 2, (70, 37, 1), "channels last", "any", RELU)  # several blocks of depth
@example(SAME, 2, (70, 37, 1), "channels last", "finite", (0.0, 20.0))
@example(
    SAME._replace(dilate=(1, 2), out_size=(6, 3)),
    2,
    (70, 37, 1),
    "channels last",
    None,
    (-0.5, np.inf),
)
@given(windows() | tiled_windows(), st.integers(0, 2), grouping, layouts, addends, rectifiers)
def test_every_kind_of_kernel_computes_the_formula(
    window, batch, grouping, layout, adds, rectifier
):
    inputs, outputs, groups = grouping
    x = random((batch, inputs * groups, *window.size), layout)
    W, b = random((outputs * groups, inputs, *window.ksize)), random([outputs * groups])
    shape = batch, len(W), *window.out_size  # only a finite addend leaves the work to the tiles
    addend = random(shape, layout, nonfinite=adds == "any") if adds else None
    with using("numpy"):
        expected = convolution.convolve(x, W, b, window, groups) + (addend if adds else 0)
    slope, cap = rectifier
    expected = (
        np.where(expected < 0, expected * slope, expected) if slope else expected.clip(0, cap)
    )
    frozen = FrozenConvolution(W, b, groups, rectifier)
    for kind in native.available():
        with using(kind):
            assert_close(frozen(x, window, addend), expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_it_keeps_its_own_weights_and_the_dtype_and_broadcasts_the_addend(dtype):
    x, W, b = np.ones((1, 2, 6, 5), dtype), np.ones((3, 2, 3, 3), dtype), np.ones(3, dtype)
    frozen = FrozenConvolution(W, b)
    W[...] = b[...] = 0
    y = frozen(x, SAME, np.arange(3, dtype=dtype).reshape(3, 1, 1))
    assert (y.dtype, y[0, :, 2, 2].tolist()) == (dtype, [19, 20, 21])


def test_images_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="that fit"):
        FrozenConvolution(random((3, 2, 3, 3)), None)(random((1, 2, 5, 6)), SAME)
