"""The NumPy kernels for special shapes equal the general ones."""

import numpy as np
import pytest

from chainerlite._kernels import convolution, depthwise, planar, pooling
from tests.kernels.cases import random, using, window_of

each_window = pytest.mark.parametrize(
    "window",
    [
        window_of((40,), (3,), (2,), (2,), (2,), cover_all=True),
        window_of((28, 27), (3, 2), (1, 1), (1, 0), (1, 1)),  # several blocks, and a short last
        window_of((3, 4, 9), (2, 3, 1), (1, 2, 3), (0, 1, 0), (1, 1, 1), cover_all=True),
    ],
)


@each_window
@pytest.mark.parametrize(
    ("way", "batch", "inputs", "outputs", "groups"),
    [
        (depthwise, 0, 1, 1, 33),
        (depthwise, 5, 1, 1, 33),
        (planar, 23, 3, 4, 1),
        (planar, 2, 2, 5, 3),
    ],
)
def test_special_convolutions(monkeypatch, window, way, batch, inputs, outputs, groups):
    x = random((batch, inputs * groups, *window.size))
    gy = random((batch, outputs * groups, *window.out_size), "F")
    W, b = random((outputs * groups, inputs, *window.ksize)), random([outputs * groups])

    def compute(special):
        monkeypatch.setattr(convolution, "_special", lambda *args: special)
        with using("numpy"):
            return [
                convolution.convolve(x, W, b, window, groups),
                convolution.input_gradient(gy, W, window, groups),
                convolution.weight_gradient(x, gy, window, groups),
            ]

    for found, expected in zip(compute(way), compute(None), strict=True):
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, atol=2e-3)


@each_window
def test_sums_by_planes_and_by_channels(monkeypatch, window):
    x, gy = random((2, 3, *window.size)), random((2, 3, *window.out_size), "channels last")
    results = []
    for choice in lambda *args, **options: True, lambda *args, **options: False:
        monkeypatch.setattr(pooling, "_by_planes", choice)
        with using("numpy"):
            results.append([pooling.sum_pool(x, window, 3), pooling.spread(gy, window, 3)])
    for by_planes, by_channels in zip(*results, strict=True):
        np.testing.assert_allclose(by_planes, by_channels, atol=1e-5)
