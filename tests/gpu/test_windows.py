"""What the op table leaves out of convolution and pooling, on a GPU."""

import numpy as np
import pytest

from chainerlite import Variable, functions as F
from chainerlite.backend import get_device_from_array
from chainerlite.functions._poolings.classes import AveragePooling2D, MaxPooling2D
from chainerlite.utils import conv

X = np.random.default_rng(0).uniform(-1, 1, (2, 3, 5, 4)).astype("f")


def there_and_back(x):
    y, indexes = F.max_pooling_2d(x, 2, return_indices=True)
    return [indexes, F.upsampling_2d(y, indexes, 2).array]


def with_classes(x):
    x, pool = Variable(x), MaxPooling2D(2)
    y = AveragePooling2D(2, 1)(pool(x))
    F.sum(y * y).backward()
    return [pool.indexes, y.array, x.grad]


def with_columns(x):
    col = conv.im2col_gpu(x, 3, 2, 2, 1, 1, 0)
    return [col, conv.col2im_gpu(col, 2, 1, 1, 0, 5, 4)]


@pytest.mark.parametrize("compute", [there_and_back, with_classes, with_columns])
def test_the_result_is_the_hosts_and_nothing_waits(gpu, no_waiting, compute):
    with no_waiting():
        actual = compute(gpu.send(X))
    for found, expected in zip(actual, compute(X), strict=True):
        assert (get_device_from_array(found), found.dtype) == (gpu, expected.dtype)
        np.testing.assert_allclose(found.get(), expected, atol=1e-6)


def test_indexes_are_not_downloaded(gpu):
    with pytest.raises(TypeError, match="upsampling_2d: needs all inputs on one device"):
        F.upsampling_2d(X, gpu.send(np.zeros(X.shape, "i")), 2)
