"""The classifiers take pictures to their own GPU."""

import numpy as np

from chainerlite.backend import get_device_from_array
from tests.links.vision_cases import Tiny, picture


def test_predictions_are_made_where_the_model_is(gpu):
    pictures = [picture(20, 30, 3)]
    y = Tiny().to_device(gpu).predict(pictures).array
    assert get_device_from_array(y) == gpu
    np.testing.assert_allclose(y.get(), Tiny().predict(pictures).array, rtol=1e-6)
