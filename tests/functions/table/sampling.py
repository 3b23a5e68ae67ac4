"""Resizing, spatial transformers, and pooling over regions of interest."""

import math

import numpy as np

from chainerlite import functions as F
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, beside, labels, ones

ONLY_FLOAT32 = "it takes only float32, which tests/oracle/test_sampling.py compares"


def tent(position, size):
    """Returns the weight of each pixel in a linear interpolation, with zeros all around."""
    return np.maximum(0, 1 - abs(np.asarray(position)[..., None] - np.arange(size)))


def resized(rows, columns):
    return lambda x: tent(rows, x.shape[2]) @ x @ tent(columns, x.shape[3]).T


def affine_grid(theta):
    points = [[(x, y, 1) for x in (-1, -1 / 3, 1 / 3, 1)] for y in (-1, 0, 1)]
    return np.einsum("nij,hwj->nihw", theta, points)


def sampled(x, grid):
    height, width = x.shape[2:]
    rows = tent((grid[:, 1] + 1) / 2 * (height - 1), height)
    columns = tent((grid[:, 0] + 1) / 2 * (width - 1), width)
    return np.einsum("nijh,nchw,nijw->ncij", rows, x, columns)


# (y_min, x_min, y_max, x_max) at twice the size of IMAGES; the last hangs over two edges.
IMAGES, OUTSIZE = (2, 2, 5, 6), (2, 3)
BOXES = np.array([[0, 0, 8, 10], [2.5, 1.5, 9.5, 7.5], [4, 4, 4, 4], [-1.5, 3.5, 6, 12.5]])
OWNERS = labels(0, 1, 1, 0)


def whole_pixels(low, high, i, bins, size, extra=0):
    start, length = round(low), max(round(high) - round(low) + extra, 1)
    pixels = range(start + i * length // bins, start + math.ceil((i + 1) * length / bins))
    return tent([pixel for pixel in pixels if 0 <= pixel < size], size)


def even_samples(count):
    def weights(low, high, i, bins, size):
        step = max(high - low, 1) / bins
        n = count or math.ceil(step)
        return tent(np.clip(low + step * (i + (np.arange(n) + 0.5) / n), 0, size - 1), size)

    return weights


def pooled(reduce, weights):
    def reference(x):
        y = np.empty((len(BOXES), x.shape[1], *OUTSIZE))
        for box, i, j in np.ndindex(len(BOXES), *OUTSIZE):
            top, left, bottom, right = BOXES[box] / 2
            rows = weights(top, bottom, i, OUTSIZE[0], x.shape[2])
            columns = weights(left, right, j, OUTSIZE[1], x.shape[3])
            y[box, :, i, j] = reduce(rows @ x[OWNERS[box]] @ columns.T, axis=(1, 2))
        return y

    return reference


def roi_row(name, reduce, weights, *more, **options):
    def call(F, x):
        rois = beside(x, BOXES.astype(x.dtype))
        return getattr(F, name)(x, rois, beside(x, OWNERS), OUTSIZE, 0.5, *more)

    return Row(name, [IMAGES], pooled(reduce, weights), call=call, waits=True, **options)


def fast_rcnn_pooling(F, x):
    rois = np.column_stack([OWNERS, BOXES[:, [1, 0, 3, 2]]]).astype(x.dtype)
    return F.roi_pooling_2d(x, beside(x, rois), *OUTSIZE, 0.5)


OTHER_BINS = "ONNX has no pooling of regions that rounds the edges of its bins in this way."
OTHER_MAXIMUM = "ONNX takes the maximum before it interpolates, and not after."

ROWS = [
    Row(
        "resize_images",
        [(2, 2, 3, 4)],
        resized([0, 0.5, 1, 1.5, 2], [0, 1.5, 3]),
        output_shape=(5, 3),
        unlike_chainer=ONLY_FLOAT32,
    ),
    Row(
        "resize_images",
        [(1, 2, 2, 6)],
        resized([0, 0.25, 0.75, 1], [1, 4]),
        output_shape=(4, 2),
        align_corners=False,
        unlike_chainer=ONLY_FLOAT32,
    ),
    Row(
        "resize_images",
        [(2, 1, 2, 5)],
        lambda x: x[:, :, [0, 0, 0, 1, 1]][..., [0, 1, 3]],
        output_shape=(5, 3),
        mode="nearest",
        unlike_chainer=ONLY_FLOAT32,
    ),
    Row("spatial_transformer_grid", [(2, 2, 3)], affine_grid, output_shape=(3, 4)),
    Row("spatial_transformer_sampler", [(2, 2, 3, 4), (2, 2, 2, 3)], sampled),
    Row(
        "roi_pooling_2d",
        [IMAGES],
        pooled(np.max, lambda *args: whole_pixels(*args, extra=1)),
        call=fast_rcnn_pooling,
        no_onnx=OTHER_BINS,
        waits=True,
        unlike_chainer="its gradient fails for a box that hangs over an edge",
    ),
    roi_row("roi_max_pooling_2d", np.max, whole_pixels, no_onnx=OTHER_BINS),
    roi_row("roi_average_pooling_2d", np.mean, whole_pixels, no_onnx=OTHER_BINS),
    roi_row(
        "roi_max_align_2d",
        np.max,
        even_samples(None),
        unlike_chainer=ONLY_FLOAT32,
        no_onnx=OTHER_MAXIMUM,
    ),
    roi_row("roi_average_align_2d", np.mean, even_samples(None), unlike_chainer=ONLY_FLOAT32),
    roi_row("roi_average_align_2d", np.mean, even_samples(1), 1, unlike_chainer=ONLY_FLOAT32),
    roi_row(
        "roi_max_align_2d",
        np.max,
        even_samples(3),
        3,
        unlike_chainer=ONLY_FLOAT32,
        no_onnx=OTHER_MAXIMUM,
    ),
]

X = ones(1, 1, 3, 3)

ERRORS = [
    Error(lambda: F.resize_images(X[0], (2, 2)), InvalidType, r"resize_images: .*\(1, 3, 3\)"),
    Error(lambda: F.resize_images(X.astype("i"), (2, 2)), InvalidType, "resize_images: .*int32"),
    Error(lambda: F.resize_images(X, 2), TypeError, r"resize_images: .*\(height, width\), got 2"),
    Error(lambda: F.resize_images(X, (2.5, 2)), TypeError, "resize_images: output_shape .*2.5"),
    Error(lambda: F.resize_images(X, (0, 2)), ValueError, "resize_images: .*at least 1"),
    Error(lambda: F.resize_images(X, (2, 2), mode="cubic"), ValueError, "resize_images: .*'cubic'"),
    Error(
        lambda: F.spatial_transformer_grid(ones(1, 6), (2, 2)),
        InvalidType,
        r"spatial_transformer_grid: needs theta of shape \(batch, 2, 3\), got .*\(1, 6\)",
    ),
    Error(
        lambda: F.spatial_transformer_sampler(X, ones(1, 3, 3, 2)),
        InvalidType,
        r"spatial_transformer_sampler: needs a grid of shape .*\(1, 3, 3, 2\)",
    ),
    Error(
        lambda: F.spatial_transformer_sampler(X, ones(1, 2, 3, 3), use_cudnn=True),
        ValueError,
        "spatial_transformer_sampler: Chainer 2 removed use_cudnn",
    ),
    Error(
        lambda: F.roi_pooling_2d(X, ones(1, 4), 2, 2, 1),
        InvalidType,
        r"roi_pooling_2d: needs rois of shape \(boxes, 5\), got rois float32 \(1, 4\)",
    ),
    Error(
        lambda: F.roi_pooling_2d(X, ones(1, 5), 2, 2, 1),
        IndexError,
        "roi_pooling_2d: x has 1 images, but box 0 is in image 1",
    ),
    Error(
        lambda: F.roi_max_pooling_2d(X, ones(2, 4), labels(0, -1), 2, 1),
        IndexError,
        "roi_max_pooling_2d: .*box 1 is in image -1",
    ),
    Error(
        lambda: F.roi_max_pooling_2d(X, ones(2, 4), labels(0), 2, 1),
        InvalidType,
        "roi_max_pooling_2d: needs an integer in roi_indices for each box",
    ),
    Error(
        lambda: F.roi_average_pooling_2d(X, ones(1, 4), labels(0), 0, 1),
        TypeError,
        "roi_average_pooling_2d: outsize must be a positive integer or two, got 0",
    ),
    Error(
        lambda: F.roi_max_align_2d(X, ones(1, 4), labels(0), 2, -1),
        TypeError,
        "roi_max_align_2d: spatial_scale must be a positive number, got -1",
    ),
    Error(
        lambda: F.roi_average_align_2d(X, ones(1, 4), labels(0), 2, 1, 0),
        TypeError,
        "roi_average_align_2d: sampling_ratio must be a positive integer or two, got 0",
    ),
    Error(
        lambda: F.roi_average_align_2d(X, ones(1, 4) * math.nan, labels(0), 2, 1),
        ValueError,
        r"roi_average_align_2d: needs finite boxes, got NaN or infinity in rois\[0\]",
    ),
]
