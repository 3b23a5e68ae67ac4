"""Resizing, spatial transformers and pooling over regions, against Chainer."""

import itertools

import numpy as np
import pytest

from tests.functions.table import ROWS
from tests.functions.table.row import labels, ones
from tests.functions.table.sampling import ONLY_FLOAT32
from tests.functions.table.special import NO_HALVES
from tests.oracle.comparing import same, same_error

POOLS = ["roi_max_pooling_2d", "roi_average_pooling_2d"]
ALIGNS = ["roi_max_align_2d", "roi_average_align_2d"]


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def calling(name, *args, **kwargs):
    return lambda library, *xs: getattr(library.functions, name)(*xs, *args, **kwargs)


@pytest.mark.parametrize(
    "row",
    [row for row in ROWS if row.unlike_chainer in (ONLY_FLOAT32, NO_HALVES)],
    ids=lambda row: row.name,
)
def test_rows_that_chainer_has_only_in_float32(row):
    same(lambda library, *xs: row.call(library.functions, *xs), *row.arrays("float32"))


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("align_corners", [True, False])
def test_resize_images(mode, align_corners):
    sizes = [(1, 1), (1, 6), (2, 3), (7, 4), (10, 49), (33, 14)]
    for size, out in itertools.product(sizes, sizes):
        call = calling("resize_images", out, mode=mode, align_corners=align_corners)
        same(call, normal(2, 3, *size))


@pytest.mark.parametrize("out", [[4, 5], np.array([4, 5]), (np.int32(4), np.int64(5))])
def test_resize_images_takes_any_pair_of_integers(out):
    same(calling("resize_images", out), normal(1, 2, 3, 3))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_spatial_transformer_grid(dtype):
    for batch, out in itertools.product([0, 1, 3], [(1, 1), (1, 4), (5, 3), (0, 2)]):
        same(calling("spatial_transformer_grid", out), normal(batch, 2, 3, dtype=dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_spatial_transformer_sampler(dtype):
    call = calling("spatial_transformer_sampler")
    for size, out in itertools.product([(1, 1), (1, 4), (5, 3), (9, 9)], [(1, 1), (6, 7)]):
        x, grid = normal(2, 3, *size, dtype=dtype), normal(2, 2, *out, dtype=dtype, seed=1)
        same(call, x, grid)
        same(call, x, np.round(grid * 4) / 4)  # on pixels, and on the edge of the zeros
        same(call, x, grid * 1000)


@pytest.mark.parametrize("size", [(7, 7), (28, 28), (13, 40)])
def test_a_transformer_that_starts_as_the_identity_has_the_same_slopes(size):
    def call(library, x, theta):
        F = library.functions
        return F.spatial_transformer_sampler(x, F.spatial_transformer_grid(theta, size))

    same(call, normal(2, 2, *size), np.tile(np.eye(2, 3, dtype="f"), (2, 1, 1)))


def boxes(seed, scale):
    """Some lie outside an image of 9 by 12, some are inside out, and half are on exact halves."""
    rng = np.random.default_rng(seed)
    starts = rng.uniform(-4, 11, (8, 2))
    corners = np.hstack([starts, starts + rng.uniform(-1, 10, (8, 2))])
    corners[::2] = np.round(corners[::2] * 2) / 2
    return (corners / scale).astype("f"), rng.integers(2, size=8).astype("i")


def images(seed):
    """Every other one has ties."""
    x = normal(2, 2, 9, 12, seed=seed)
    return np.maximum(x - 1, 0) if seed % 2 else x


SETTINGS = list(enumerate(itertools.product([1, 3, (2, 4), [7, 1]], [1, 0.6, 1 / 16])))


@pytest.mark.parametrize("name", POOLS)
def test_roi_pooling(name):
    for seed, (outsize, scale) in SETTINGS:
        same(calling(name, outsize, scale), images(seed), *boxes(seed, scale))


@pytest.mark.parametrize("name", ALIGNS)
@pytest.mark.parametrize("ratio", [None, 1, 2, (None, 3)])
def test_roi_align(name, ratio):
    for seed, (outsize, scale) in SETTINGS:
        x = normal(2, 2, 9, 12, seed=seed)
        x[:, 1] = 0  # rounding decides any other tie between interpolated values
        same(calling(name, outsize, scale, ratio), x, *boxes(seed, scale))


def test_roi_pooling_2d():
    for seed, (outsize, scale) in SETTINGS:
        call = calling("roi_pooling_2d", *np.broadcast_to(outsize, 2).tolist(), scale)
        corners, owners = boxes(seed, scale)
        rois = np.column_stack([owners, corners[:, [1, 0, 3, 2]]]).astype("f")
        same(call, images(seed), rois, gradients=False)
        # Chainer's gradient is right only for a box that is in order and inside the image.
        rois[:, 1:] = np.sort(rois[:, 1:].reshape(-1, 2, 2), 1).clip(0, 8 / scale).reshape(-1, 4)
        same(call, images(seed), rois)


def test_no_boxes():
    same(calling("roi_pooling_2d", 2, 3, 1), images(0), ones(0, 5))
    for name in POOLS + ALIGNS:
        same(calling(name, 2, 1), images(0), ones(0, 4), labels())


X = ones(1, 1, 3, 3)


def test_bad_calls():
    for x in X[0], X.astype("i"):
        same_error(calling("resize_images", (2, 2)), x)
        same_error(calling("spatial_transformer_sampler"), x, ones(1, 2, 2, 2))
        same_error(calling("roi_pooling_2d", 2, 2, 1), x, ones(1, 5))
    same_error(calling("resize_images", 2), X)
    same_error(calling("resize_images", (2, 2), mode="cubic"), X)
    for theta in ones(1, 2, 3, 1), ones(1, 3, 2), ones(1, 2, 3, dtype="i"):
        same_error(calling("spatial_transformer_grid", (2, 2)), theta)
    same_error(calling("spatial_transformer_grid", (2, 2), use_cudnn=True), ones(1, 2, 3))
    for grid in ones(2, 2, 2, 2), ones(1, 3, 2, 2), ones(1, 2, 2), ones(1, 2, 2, 2, dtype="d"):
        same_error(calling("spatial_transformer_sampler"), X, grid)
    same_error(calling("spatial_transformer_sampler", use_cudnn=True), X, ones(1, 2, 2, 2))
    for rois in ones(1, 4), ones(1, 5, 1), ones(1, 5), ones(1, 5, dtype="i"):
        same_error(calling("roi_pooling_2d", 2, 2, 1), X, rois)


@pytest.mark.parametrize("name", POOLS + ALIGNS)
def test_bad_calls_with_boxes(name):
    rois, owners = ones(1, 4), labels(0)
    settings = [(0, 1), (2.0, 1), ((2, -1), 1), ((2, 2, 2), 1), (None, 1), (2, 0), (2, "1")]
    for each in settings + [(2, 1, 0), (2, 1, 1.5), (2, 1, (1, 0))] * (name in ALIGNS):
        same_error(calling(name, *each), X, rois, owners)
    for inputs in [
        (X[0], rois, owners),
        (X, ones(1, 5), owners),
        (X, rois.astype("i"), owners),
        (X, rois * np.nan, owners),
        (X, rois, labels(0, 0)),
        (X, rois, labels(1)),
        (X, rois, ones(1)),
    ]:
        same_error(calling(name, 2, 1), *inputs)
