"""Corners of resizing and of pooling over regions that the op table does not reach."""

import numpy as np
import pytest

from chainerlite import Variable, functions as F, grad
from tests.functions.table.row import labels, ones
from tests.functions.table.sampling import resized


@pytest.mark.parametrize("channels_last", [False, True])
def test_resizing_in_several_blocks_keeps_values_and_layout(channels_last):
    x = np.random.default_rng(0).normal(size=(7, 20, 30, 11)).transpose(0, 3, 1, 2)
    y = F.resize_images(x if channels_last else x.copy(), (50, 70)).array
    assert (y.transpose(0, 2, 3, 1) if channels_last else y).flags.c_contiguous
    expected = resized(np.linspace(0, 19, 50), np.linspace(0, 29, 70))(x)
    np.testing.assert_allclose(y, expected, atol=1e-12)


def test_resizing_keeps_a_nan_among_its_neighbours():
    x = ones(1, 1, 3, 3)
    x[..., 0, 0] = np.nan
    y = F.resize_images(x, (5, 5)).array[0, 0]
    assert np.argwhere(np.isnan(y)).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_resizing_takes_whole_floats_and_an_empty_batch():
    assert F.resize_images(ones(0, 2, 4, 4), (4 / 2, 3)).shape == (0, 2, 2, 3)


def test_a_nan_in_a_grid_gives_a_nan_there():
    grid = ones(1, 2, 1, 2)
    grid[0, 0, 0, 0] = np.nan
    y = F.spatial_transformer_sampler(ones(1, 1, 3, 3), grid)
    np.testing.assert_array_equal(y.array.ravel(), [np.nan, 1])


def test_a_point_on_a_pixel_slopes_toward_the_next_unless_it_is_outside():
    grid = Variable(np.array([[[[-2, -1, 1, 2]], [[0, 0, 0, 0]]]], "f"))
    y = F.spatial_transformer_sampler(np.array([[[[1, 3, 7]]]], "f"), grid)
    F.sum(y).backward()
    assert (y.array.ravel().tolist(), grid.grad[0, 0, 0].tolist()) == ([0, 1, 7, 0], [0, 2, -7, 0])


@pytest.mark.parametrize("reach", [20, 2**40])
def test_a_box_far_larger_than_its_image_reads_the_samples_in_it(reach):
    x = np.arange(6.0).reshape(1, 1, 2, 3)
    arguments = x, np.array([[-reach, -reach, reach, reach]], "d"), labels(0), 1, 1
    assert F.roi_max_align_2d(*arguments).item() == 5
    samples = resized([0, 0.5, 1], [0, 0.5, 1.5, 2])(x)
    total = F.roi_average_align_2d(*arguments).item() * (2 * reach) ** 2
    assert total == pytest.approx(samples.sum())


@pytest.mark.parametrize(
    "pool, empty",
    [
        (F.roi_max_pooling_2d, -np.inf),
        (F.roi_max_align_2d, -np.inf),
        (F.roi_average_pooling_2d, 0),
        (F.roi_average_align_2d, 0),
    ],
)
def test_a_bin_outside_the_image_is_empty_and_has_no_gradient(pool, empty):
    x, rois = Variable(ones(1, 1, 4, 4)), np.array([[0, 0, 4, 8], [9, 9, 11, 11]], "f")
    y = pool(x, rois, labels(0, 0), (1, 2), 1)
    np.testing.assert_allclose(y.array.ravel(), [1, empty, empty, empty])
    assert grad([y], [x], [np.ones_like(y.array)])[0].array.sum() == pytest.approx(1)


def test_the_first_of_many_equal_pixels_gets_the_gradient():
    x = Variable(ones(1, 1, 20, 20))
    (gx,) = grad([F.roi_pooling_2d(x, np.array([[0, 2, 1, 30, 30]], "f"), 1, 1, 1)], [x])
    assert np.argwhere(gx.array[0, 0]).tolist() == [[1, 2]]
