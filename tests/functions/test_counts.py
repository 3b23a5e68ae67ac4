"""NumPy 1 widens a float32 array that is divided by an integer above 65,535. Results are not."""

import numpy as np
import pytest

import chainerlite
from chainerlite import functions as F

N = 70_000


def ones(x, axis):
    return [np.ones(x.shape[axis], x.dtype)] * 2


def running(x):
    return dict(zip(["running_mean", "running_var"], np.ones((2, 2), x.dtype), strict=True))


CASES = {
    "mean": ((N, 2), lambda x: F.mean(x, 0)),
    "operators": ((2,), lambda x: x * N / N),
    "batch norm": ((N, 2), lambda x: F.batch_normalization(x, *ones(x, 1), **running(x))),
    "layer norm": ((2, N), lambda x: F.layer_normalization(x, *ones(x, 1))),
    "group norm": ((2, 2, N), lambda x: F.group_normalization(x, 1, *ones(x, 1))),
    "average pooling": ((1, 2, N), lambda x: F.average_pooling_1d(x, N)),
    "softmax loss": ((N, 2), lambda x: F.softmax_cross_entropy(x, np.arange(N) % 2)),
    "weighted loss": ((N, 2), lambda x: F.softmax_cross_entropy(x, np.arange(N) % 3 - 1, False)),
    "sigmoid loss": ((N,), lambda x: F.sigmoid_cross_entropy(x, np.arange(N) % 2)),
    "hinge": ((N, 2), lambda x: F.hinge(x, np.arange(N) % 2)),
}


@pytest.mark.parametrize("recording", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_large_count_widens_nothing(name, recording):
    (shape, function), results = CASES[name], []
    for dtype in np.float32, np.float64:
        random = np.random.RandomState(0)
        y = function(x := chainerlite.Variable(random.rand(*shape).astype(dtype)))
        gy = random.rand(*y.shape)
        (gx,) = chainerlite.grad([y], [x], [np.array(gy, dtype)], enable_double_backprop=recording)
        results.append((y.array, gx.array))
    for single, double in zip(*results, strict=True):
        assert single.dtype == np.float32
        np.testing.assert_allclose(single, double, 0, 1e-3 * abs(double).max())
