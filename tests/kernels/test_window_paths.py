"""The NumPy kernels for special shapes equal the general ones."""

import numpy as np
import pytest

from chainerlite._kernels import convolution, depthwise, pooling
from tests.kernels.test_against_numpy import random, window_of

each_window = pytest.mark.parametrize(
    "window",
    [
        window_of((40,), (3,), (2,), (2,), (2,), cover_all=True),
        window_of((28, 27), (3, 2), (1, 1), (1, 0), (1, 1)),  # several blocks, and a short last
        window_of((3, 4, 9), (2, 3, 1), (1, 2, 3), (0, 1, 0), (1, 1, 1), cover_all=True),
    ],
)


@each_window
@pytest.mark.parametrize("batch", [0, 5])
def test_depthwise_convolution(monkeypatch, window, batch):
    x, gy = random((batch, 33, *window.size)), random((batch, 33, *window.out_size), "F")
    W, b = random((33, 1, *window.ksize)), random([33])

    def compute():
        return [
            convolution.convolve(x, W, b, window, 33),
            convolution.input_gradient(gy, W, window, 33),
            convolution.weight_gradient(x, gy, window, 33),
        ]

    assert depthwise.takes(x, 33, 33, 33)
    actual = compute()
    monkeypatch.setattr(depthwise, "takes", lambda *args: False)
    for found, expected in zip(actual, compute(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)


@each_window
def test_sums_by_planes_and_by_channels(monkeypatch, window):
    x, gy = random((2, 3, *window.size)), random((2, 3, *window.out_size), "channels last")
    results = []
    for choice in lambda *args, **options: True, lambda *args, **options: False:
        monkeypatch.setattr(pooling, "_by_planes", choice)
        results.append([pooling.sum_pool(x, window, 3), pooling.spread(gy, window, 3)])
    for by_planes, by_channels in zip(*results, strict=True):
        np.testing.assert_allclose(by_planes, by_channels, atol=1e-5)
