"""Batches that are made of device arrays, or sent to a device."""

import numpy as np
import pytest

from chainerlite import testing, utils
from chainerlite.dataset._convert import _concat_arrays


def test_a_padded_batch_stays_on_its_device(gpu, no_waiting):
    examples = gpu.send([np.uint8([1]), np.uint8([2, 3])])
    with no_waiting():
        batch = utils.force_array(_concat_arrays(examples, -1), np.float32)
    assert gpu.is_array_supported(batch)
    testing.assert_allclose(batch, [[1, -1], [2, 3]])
    with pytest.raises(AssertionError):
        testing.assert_allclose([[1, 0], [2, 3]], batch)
