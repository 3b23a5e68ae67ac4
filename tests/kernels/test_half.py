"""A float16 result that is in range is right, even if a step on the way to it is not in range."""

import numpy as np
import pytest

import chainerlite
from chainerlite import functions as F

# A function, the shape and the value of its input, and the value of its output's gradient.
CASES = {
    "softmax": (F.softmax, (1, 70_000), 0, 0),
    "log_softmax": (F.log_softmax, (1, 128), 0, 1000),
    "softplus": (lambda x: F.softplus(x, 10), (2,), 7000, 1),
    "erf": (F.erf, (2,), 300, 1),
    "max pooling": (lambda x: F.max_pooling_1d(x, 2100, 1, 2099), (1, 1, 1), 1, 1),
    "average pooling": (lambda x: F.average_pooling_1d(x, 70_000), (1, 1, 70_000), 1, 1000),
    "average pooling by planes": (lambda x: F.average_pooling_1d(x, 60, 1), (1, 1, 200), 2000, 1),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_the_float32_result_rounded(name):
    function, shape, value, slope = CASES[name]
    results = []
    for dtype in np.float16, np.float32:
        y = function(x := chainerlite.Variable(np.full(shape, value, dtype)))
        y.grad = np.full(y.shape, slope, dtype)
        y.backward()
        results.append((y.array, x.grad))
    noise = 2e-3 * slope * (name == "log_softmax")  # its gradient starts from the rounded output
    for half, single in zip(*results, strict=True):
        assert half.dtype == np.float16
        np.testing.assert_allclose(half, single.astype(np.float16), 1e-3, noise)
