"""ImageAugmentation's draws, read back from images whose pixels are their own coordinates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chainerlite
from tests.nnp.random_cases import EVERYTHING, PLACES
from tests.nnp.single import Single, apply, variable

COUNT = 2000


def augmented(image, **fields):
    x = np.broadcast_to(image, (COUNT, *image.shape))
    return apply("ImageAugmentation", x, **{"shape": (2, 2), "seed": 1} | fields).array


def steps(**fields):
    """Returns the steps in the input, as (row, column), of one down and one right in the output."""
    y = augmented(PLACES, **fields)
    y = y[((y > 0) & (y < 20)).all((1, 2, 3))]  # beyond the edge, the coordinates stop
    return y[..., 1, 0] - y[..., 0, 0], y[..., 0, 1] - y[..., 0, 0]


def assert_uniform(values, low, high):
    shares = np.linspace(0, 1, 11)
    assert_allclose((np.quantile(values, shares) - low) / (high - low), shares, atol=0.04)


def test_the_scale_is_log_uniform_and_the_same_both_ways():
    down, right = steps(min_scale=1.5, max_scale=6)
    assert_uniform(-np.log(down[:, 0]), np.log(1.5), np.log(6))
    assert_allclose(down, right[:, ::-1], atol=1e-4)


def test_a_stretch_keeps_the_area():
    down, right = steps(aspect_ratio=2)
    assert_uniform(np.log(down[:, 0] / right[:, 1]), -np.log(2), np.log(2))
    assert_allclose(down[:, 0] * right[:, 1], 1, 1e-4)


def test_the_angle_is_uniform_and_keeps_right_angles():
    down, right = steps(angle=0.7)
    assert_uniform(np.arctan2(*right.T), -0.7, 0.7)
    assert_allclose(down, right[:, ::-1] * (1, -1), atol=1e-4)


@pytest.mark.parametrize(("field", "shares"), [("flip_ud", (0.5, 0)), ("flip_lr", (0, 0.5))])
def test_half_of_the_images_are_flipped(field, shares):
    down, right = steps(**{field: True})
    assert_allclose([(down[:, 0] < 0).mean(), (right[:, 1] < 0).mean()], shares, 0.1)


def test_the_crop_lies_anywhere_in_the_padded_image():
    centres = augmented(PLACES, shape=(15, 19), pad=(0, 4))[..., 7, 9]
    assert_uniform(centres[:, 0], 7, 13)
    assert_uniform(centres[:, 1], 5, 15)
    assert abs(np.corrcoef(centres.T)[0, 1]) < 0.1


def test_distortion_moves_a_pixel_by_the_square_of_its_radius():
    y = augmented(PLACES[:, :8, :8], shape=(8, 8), distortion=0.3)
    lens = (y[:, 1, 4, 6] - 4) / 2  # (1 + d / 4) / (1 + d), at half the way to the edge
    assert_uniform(np.log1p((1 - lens) / (lens - 0.25)), -0.3, 0.3)
    assert_allclose(y[:, :, 4, 4], 4, 1e-6)


@pytest.mark.parametrize("each", ["brightness", "contrast"])
def test_brightness_is_uniform_and_contrast_log_uniform(each):
    fields = {f"{each}_each": True, "contrast_center": 2}
    y = augmented(np.tile([[2, 3], [2, 3]], (2, 1, 1)), brightness=0.5, contrast=3, **fields)
    gain = y[..., 0, 1] - y[..., 0, 0]
    shift = (y[..., 0, 0] - 2) / gain
    for name, values, reach in ("contrast", np.log(gain), np.log(3)), ("brightness", shift, 0.5):
        assert_uniform(values, -reach, reach)
        assert np.corrcoef(values.T)[0, 1] == pytest.approx(0 if name == each else 1, abs=0.1)


def test_each_image_has_noise_of_its_own_deviation():
    y = augmented(np.zeros((1, 21, 21)), shape=(21, 21), noise=0.5)
    assert_uniform(y.std((1, 2, 3)).clip(0, 0.5), 0, 0.5)


def test_a_seed_repeats_the_draws_and_each_call_draws_anew():
    def two_calls(seed):
        single = Single("ImageAugmentation", PLACES.shape, seed=seed, **EVERYTHING)
        return np.stack([single(variable(PLACES)).array for _ in range(2)])

    first = two_calls(5)
    assert_array_equal(first, two_calls(5))
    assert (first[0] != first[1]).all() and (first != two_calls(6)).all()
    assert (two_calls(-1) != two_calls(-1)).all()


def test_out_of_training_it_takes_the_centre():
    with chainerlite.using_config("train", False):
        y = apply("ImageAugmentation", PLACES, **EVERYTHING)
    assert_allclose(y.array, PLACES[:, 8:13, 7:14], 1e-6)


def test_out_of_training_a_fixed_scale_still_applies():
    fields = {"shape": (7, 7), "min_scale": 1 / 3, "max_scale": 1 / 3}
    with chainerlite.using_config("train", False):
        y = apply("ImageAugmentation", PLACES, **fields)
    assert_allclose(y.array, PLACES[:, ::3, ::3], atol=1e-5)
