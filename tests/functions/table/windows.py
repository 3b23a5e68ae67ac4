"""Convolution and pooling beyond the 2-d ones, and unpooling. The references are plain loops."""

import numpy as np

from chainerlite import functions as F
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, ones

SPREAD = {"stride": 2, "pad": 1, "dilate": 2}
OVERLAPPING = {"ksize": 3, "stride": 2, "pad": 1}
ENLARGED = {"1d": (4,), "3d": (4, 3, 4), "nd": (4, 3)}  # from 2 along each axis


def visits(size, out, ksize, stride, pad, dilate=1):
    """Yields each place of a window and each tap, with the pixel there unless it is padding."""
    for place in np.ndindex(*out):
        for tap in np.ndindex(*ksize):
            pixel = np.multiply(place, stride) + np.multiply(tap, dilate) - pad
            if (pixel >= 0).all() and (pixel < size).all():
                yield place, tap, tuple(pixel)


def gather(x, out, ksize, stride, pad, dilate=1, fill=0.0):
    """Returns (N, C, taps, *out)."""
    columns = np.full((*x.shape[:2], *ksize, *out), fill)
    for place, tap, pixel in visits(x.shape[2:], out, ksize, stride, pad, dilate):
        columns[..., *tap, *place] = x[..., *pixel]
    return columns.reshape(*x.shape[:2], np.prod(ksize), *out)


def scatter(columns, size, stride, pad, dilate=1):
    """Takes (N, C, *ksize, *out)."""
    x = np.zeros((*columns.shape[:2], *size))
    ksize, out = np.split(np.array(columns.shape[2:]), 2)
    for place, tap, pixel in visits(size, out, ksize, stride, pad, dilate):
        x[..., *pixel] += columns[..., *tap, *place]
    return x


def plus(y, b):
    return y if b is None else y + b.reshape(-1, *[1] * (y.ndim - 2))


def convolution(name, inputs, out, **options):
    def reference(x, W, b=None):
        geometry = options.get("stride", 1), options.get("pad", 0), options.get("dilate", 1)
        groups = options.get("groups", 1)
        parts = np.split(gather(x, out, W.shape[2:], *geometry), groups, 1)
        filters = np.split(W.reshape(*W.shape[:2], -1), groups)
        ys = map(np.einsum, ["nct...,oct->no..."] * groups, parts, filters)
        return plus(np.concatenate(list(ys), 1), b)

    return Row(name, inputs, reference, **options)


def deconvolution(name, inputs, size, **options):
    def reference(x, W, b=None):
        geometry = options.get("stride", 1), options.get("pad", 0), options.get("dilate", 1)
        groups = options.get("groups", 1)
        pairs = zip(np.split(x, groups, 1), np.split(W, groups), strict=True)
        columns = [np.moveaxis(np.tensordot(w, part, (0, 1)), W.ndim - 1, 0) for part, w in pairs]
        return plus(scatter(np.concatenate(columns, 1), size, *geometry), b)

    return Row(name, inputs, reference, **options)


def depthwise(x, W, b):
    columns = gather(x, (2, 3), W.shape[2:], (2, 1), (1, 0))
    y = np.einsum("nctyx,mct->ncmyx", columns, W.reshape(*W.shape[:2], -1))
    return plus(y.reshape(len(x), -1, 2, 3), b)


def pooling(name, shape, out, ksize, **options):
    def reference(x):
        sizes, stride = np.broadcast_to(ksize, len(out)), options.get("stride", ksize)
        columns = gather(x, out, sizes, stride, options.get("pad", 0), fill=np.nan)
        if name.startswith("max"):
            return np.nanmax(columns, 2)
        skips_padding = options.get("pad_value", 0) is None
        return np.nanmean(columns, 2) if skips_padding else np.nan_to_num(columns).mean(2)

    return Row(name, [shape], reference, ksize=ksize, **options)


def picking(name, shape, out):
    """Max pooling with `OVERLAPPING` windows, and the tap at which it finds each maximum."""

    def reference(x):
        columns = gather(x, out, [3] * len(out), 2, 1, fill=-np.inf)
        return columns.max(2), columns.argmax(2)

    def call(F, x):
        y, taps = getattr(F, name)(x, **OVERLAPPING, cover_all=False, return_indices=True)
        return y, F.cast(taps, "int32")

    why = "With `return_indices=True` only: the indices leave as a plain array."
    return Row(name, [shape], reference, call=call, no_onnx=why)


def unpooling(name, shape, size, ksize, **options):
    def reference(x):
        columns = np.multiply.outer(np.ones(np.broadcast_to(ksize, len(size))), x)
        columns = np.moveaxis(columns, (len(size), len(size) + 1), (0, 1))
        return scatter(columns, size, options.get("stride", ksize), options.get("pad", 0))

    return Row(name, [shape], reference, ksize=ksize, **options)


def upsampling(shape, size, ksize, **options):
    indexes = np.random.default_rng(0).integers(ksize * ksize, size=shape)

    def reference(x):
        columns = np.stack([x * (indexes == tap) for tap in range(ksize * ksize)], 2)
        columns = columns.reshape(*shape[:2], ksize, ksize, *shape[2:])
        return scatter(columns, size, options.get("stride", ksize), options.get("pad", 0))

    def call(F, x):
        return F.upsampling_2d(x, indexes, ksize, **options)

    return Row("upsampling_2d", [shape], reference, call=call)


def pyramid(x):
    """The cells of the second grid of a 3 by 4 image are 2 by 2, and the last row's stick out."""
    cells = [x[..., i : i + 2, j : j + 2].max((2, 3)) for i in (0, 2) for j in (0, 2)]
    return np.hstack([x.max((2, 3)), np.stack(cells, 2).reshape(len(x), -1)])[..., None, None]


ROWS = [
    convolution(
        "convolution_1d", [(2, 4, 7), (2, 2, 3), (2,)], [3], stride=2, dilate=2, pad=1, groups=2
    ),
    convolution(
        "convolution_1d",
        [(1, 32, 3), (32, 1, 2), (32,)],
        [3],
        stride=2,
        pad=1,
        groups=32,
        cover_all=True,
    ),
    convolution(
        "convolution_3d",
        [(1, 2, 3, 4, 3), (2, 2, 2, 3, 1), (2,)],
        (2, 2, 3),
        stride=(1, 2, 1),
        pad=(0, 1, 0),
    ),
    convolution(
        "convolution_nd",
        [(1, 1, 3, 2, 2, 3), (2, 1, 2, 1, 2, 2)],
        (2, 2, 1, 2),
        stride=(2, 1, 1, 1),
        cover_all=True,
    ),
    convolution(
        "dilated_convolution_2d", [(1, 2, 5, 4), (2, 2, 2, 2), (2,)], (3, 3), dilate=(2, 1)
    ),
    Row(
        "depthwise_convolution_2d",
        [(2, 3, 4, 4), (2, 3, 3, 2), (6,)],
        depthwise,
        stride=(2, 1),
        pad=(1, 0),
    ),
    deconvolution(
        "deconvolution_1d", [(2, 4, 3), (4, 1, 3), (2,)], [7], stride=2, pad=1, dilate=2, groups=2
    ),
    deconvolution(
        "deconvolution_3d",
        [(1, 2, 2, 1, 2), (2, 2, 2, 3, 1), (2,)],
        (5, 3, 3),
        stride=2,
        outsize=(5, 3, 3),
    ),
    deconvolution("deconvolution_nd", [(1, 2, 2, 3), (2, 1, 3, 2)], (2, 2), pad=1),
    pooling("max_pooling_1d", (2, 2, 6), [4], 3, stride=2, pad=1),
    pooling("max_pooling_3d", (1, 2, 3, 4, 3), (1, 2, 3), (2, 2, 1), cover_all=False),
    pooling("max_pooling_nd", (1, 1, 3, 2, 2, 3), (2, 1, 1, 2), 2),
    pooling("average_pooling_1d", (2, 1, 8), [4], 3, stride=2, pad=1, pad_value=None),
    pooling("average_pooling_3d", (1, 2, 3, 4, 2), (2, 3, 2), 2, pad=1),
    pooling("average_pooling_nd", (1, 2, 4, 3), (2, 3), 3, stride=(2, 1), pad=1, pad_value=None),
    unpooling("unpooling_1d", (2, 1, 4), [6], 3, stride=2, pad=1),
    unpooling("unpooling_2d", (2, 2, 2, 3), (4, 6), 2, cover_all=False),
    unpooling("unpooling_2d", (1, 2, 3, 2), (5, 3), 2),
    unpooling(
        "unpooling_2d",
        (1, 2, 2, 3),
        (5, 7),
        (3, 2),
        stride=(2, 3),
        pad=(0, 1),
        outsize=(5, 7),
        cover_all=False,
    ),
    unpooling("unpooling_3d", (1, 2, 2, 1, 2), (4, 2, 3), 2, outsize=(4, 2, 3)),
    unpooling("unpooling_nd", (1, 1, 2, 1, 1, 2), (3, 2, 2, 3), 2, stride=1),
    upsampling((2, 2, 2, 3), (4, 5), 2, outsize=(4, 5)),
    upsampling((1, 2, 3, 3), (5, 5), 3, stride=2, pad=1, cover_all=False),
    *[
        convolution(
            name,
            [(1, 2, *size), (2, 1, *[2] * len(size)), (2,)],
            out,
            **SPREAD,
            cover_all=True,
            groups=2,
        )
        for name, size, out in [
            ("convolution_3d", (4, 2, 3), (3, 2, 2)),
            ("convolution_nd", (4,), (3,)),
        ]
    ],
    convolution(
        "dilated_convolution_2d", [(1, 1, 4, 3), (2, 1, 2, 2)], (3, 2), **SPREAD, cover_all=True
    ),
    *[
        deconvolution(
            f"deconvolution_{suffix}",
            [(1, 2, *[2] * len(size)), (2, 1, *[2] * len(size)), (2,)],
            size,
            **SPREAD,
            outsize=size,
            groups=2,
        )
        for suffix, size in ENLARGED.items()
    ],
    *[
        unpooling(
            f"unpooling_{suffix}",
            (1, 1, *[2] * len(size)),
            size,
            **OVERLAPPING,
            outsize=size,
            cover_all=False,
        )
        for suffix, size in ENLARGED.items()
    ],
    picking("max_pooling_1d", (1, 2, 4), (2,)),
    picking("max_pooling_2d", (1, 2, 4, 3), (2, 2)),
    picking("max_pooling_3d", (1, 1, 4, 2, 3), (2, 1, 2)),
    picking("max_pooling_nd", (1, 1, 3, 4), (2, 2)),
    pooling("average_pooling_3d", (1, 1, 4, 2, 3), (2, 1, 2), **OVERLAPPING, pad_value=None),
    Row("spatial_pyramid_pooling_2d", [(2, 2, 3, 4)], pyramid, pyramid_height=2, pooling="max"),
    Row(
        "im2col",
        [(2, 2, 4, 3)],
        lambda x: gather(x, (3, 3), (3, 2), (2, 1), 1, (1, 2)).reshape(2, 12, 3, 3),
        ksize=(3, 2),
        stride=(2, 1),
        pad=1,
        cover_all=True,
        dilate=(1, 2),
    ),
]

LINES, IMAGES, FILTERS = ones(2, 3, 5), ones(2, 3, 4, 4), ones(4, 3, 3)
INDEXES = ones(2, 3, 4, 4, dtype="int64")
ERRORS = [
    Error(
        lambda: F.convolution_1d(IMAGES, FILTERS), ValueError, "convolution_1d: .* 1 spatial axis"
    ),
    Error(
        lambda: F.convolution_3d(IMAGES, FILTERS), ValueError, "convolution_3d: .* 3 spatial axes"
    ),
    Error(lambda: F.convolution_nd(IMAGES, FILTERS), InvalidType, "convolution_nd: .* 2 more axes"),
    Error(lambda: F.convolution_nd(LINES[0], FILTERS), InvalidType, "1 or more spatial axes"),
    Error(lambda: F.convolution_nd(LINES, FILTERS, ones(4, dtype="i")), InvalidType, "got b int32"),
    Error(
        lambda: F.convolution_nd(LINES, FILTERS, groups=1.0), TypeError, "groups must .* got 1.0"
    ),
    Error(
        lambda: F.convolution_2d(IMAGES, IMAGES, deterministic=True), ValueError, "removed determ"
    ),
    Error(
        lambda: F.deconvolution_2d(IMAGES, IMAGES, use_cudnn=True), TypeError, "removed use_cudnn"
    ),
    Error(
        lambda: F.dilated_convolution_2d(IMAGES, IMAGES, dilate=2),
        InvalidType,
        r"dilated_.* dilate \(2, 2\)",
    ),
    Error(
        lambda: F.depthwise_convolution_2d(IMAGES, ones(3, 1, 2, 2)),
        InvalidType,
        r"depthwise_.* \(multiplier, channels",
    ),
    Error(lambda: F.deconvolution_1d(LINES, FILTERS), InvalidType, "deconvolution_1d: needs W"),
    Error(lambda: F.deconvolution_3d(LINES, FILTERS), ValueError, "deconvolution_3d: .* 3 spatial"),
    Error(
        lambda: F.deconvolution_nd(LINES, FILTERS[:3], outsize=(9,)),
        InvalidType,
        r"deconvolution_nd: .* \(7,\), got \(9,\)",
    ),
    Error(lambda: F.max_pooling_1d(IMAGES, 2), ValueError, "max_pooling_1d: .* 1 spatial"),
    Error(
        lambda: F.max_pooling_2d(IMAGES, 2, use_cudnn=False),
        TypeError,
        "max_pooling_2d: .* removed",
    ),
    Error(lambda: F.max_pooling_3d(IMAGES, 2), ValueError, "max_pooling_3d: .* 3 spatial"),
    Error(lambda: F.max_pooling_nd(LINES, (2, 2)), ValueError, "max_pooling_nd: ksize must"),
    Error(
        lambda: F.average_pooling_1d(LINES, 6), InvalidType, "average_pooling_1d: .* large enough"
    ),
    Error(lambda: F.average_pooling_3d(LINES, 2), ValueError, "average_pooling_3d: .* 3 spatial"),
    Error(
        lambda: F.average_pooling_nd(LINES, 2, pad_value=1), ValueError, "must be 0 or None, got 1"
    ),
    Error(lambda: F.unpooling_1d(LINES.astype("i"), 2), InvalidType, "unpooling_1d: .*int32"),
    Error(
        lambda: F.unpooling_2d(IMAGES, 2, outsize=(9, 8)),
        InvalidType,
        r"unpooling_2d: needs an outsize from \(7, 7\) to \(8, 8\), got \(9, 8\); cover_all",
    ),
    Error(lambda: F.unpooling_3d(IMAGES, 2), ValueError, "unpooling_3d: .* 3 spatial"),
    Error(lambda: F.unpooling_nd(LINES, 1, pad=3), InvalidType, "unpooling_nd: .* large enough"),
    Error(lambda: F.upsampling_2d(IMAGES, INDEXES[:1], 2), InvalidType, "with the shape of x"),
    Error(lambda: F.upsampling_2d(IMAGES, IMAGES, 2), InvalidType, "needs integer indexes"),
    Error(lambda: F.upsampling_2d(IMAGES, 4 * INDEXES, 2), IndexError, "from 0 to 3 .* got 4"),
    Error(lambda: F.upsampling_2d(IMAGES, -INDEXES, 2), IndexError, "from 0 to 3 .* got -1"),
    Error(lambda: F.spatial_pyramid_pooling_2d(IMAGES, 2), ValueError, "pooling='max', got None"),
    Error(lambda: F.spatial_pyramid_pooling_2d(IMAGES, 0, "max"), InvalidType, "pyramid_height"),
    Error(lambda: F.im2col(LINES, 2), InvalidType, "im2col: .* 2 spatial axes"),
]
