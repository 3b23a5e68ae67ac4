"""Linear, convolution, pooling and normalization. The references are plain loops."""

import itertools

import numpy as np

from chainerlite import functions as F
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, ones


def windows(x, ksize, stride, pad, cover_all, fill, dilate=1):
    """Returns (N, C, out_h, out_w, kh, kw)."""
    k, s, p, d = (np.broadcast_to(value, 2) for value in (ksize, stride, pad, dilate))
    extra, span = (s - 1) * cover_all, (k - 1) * d + 1
    x = np.pad(x, [(0, 0), (0, 0), *zip(p, p + extra, strict=True)], constant_values=fill)
    out = (np.array(x.shape[2:]) - span) // s + 1
    result = np.empty((*x.shape[:2], *out, *k))
    for i, j in itertools.product(*map(range, out)):
        result[:, :, i, j] = x[:, :, i * s[0] :: d[0], j * s[1] :: d[1]][:, :, : k[0], : k[1]]
    return result


def convolve(x, W, b=None, stride=1, pad=0, cover_all=False, dilate=1, groups=1):
    parts = np.split(windows(x, W.shape[2:], stride, pad, cover_all, 0, dilate), groups, 1)
    ys = map(np.einsum, ["ncyxij,ocij->noyx"] * groups, parts, np.split(W, groups))
    return np.concatenate(list(ys), 1) + (0 if b is None else b[:, None, None])


def convolution(inputs, **options):
    return Row("convolution_2d", inputs, lambda *xs: convolve(*xs, **options), **options)


def deconvolution(inputs, size, unlike_chainer="", **options):
    """The reference builds the matrix of the convolution, and multiplies by its transpose."""

    def reference(x, W, b=None):
        geometry = {key: value for key, value in options.items() if key != "outsize"}
        shape = (W.shape[1] * options.get("groups", 1), *size)
        matrix = convolve(np.eye(np.prod(shape)).reshape(-1, *shape), W, cover_all=True, **geometry)
        y = np.einsum("pcyx,ncyx->np", matrix[:, :, : x.shape[2], : x.shape[3]], x)
        return y.reshape(len(x), *shape) + (0 if b is None else b[:, None, None])

    return Row("deconvolution_2d", inputs, reference, unlike_chainer=unlike_chainer, **options)


def max_pooling(shape, ksize, stride=None, pad=0, cover_all=True, **notes):
    def reference(x):
        return windows(x, ksize, stride or ksize, pad, cover_all, -np.inf).max((4, 5))

    options = {"ksize": ksize, "stride": stride, "pad": pad, "cover_all": cover_all}
    return Row("max_pooling_2d", [shape], reference, **options, **notes)


def average_pooling(shape, ksize, stride=None, pad=0):
    def reference(x):
        return windows(x, ksize, stride or ksize, pad, False, 0).mean((4, 5))

    return Row("average_pooling_2d", [shape], reference, ksize=ksize, stride=stride, pad=pad)


def normalize(axes, x, gamma, beta, mean=None, var=None, eps=2e-5):
    if mean is None:
        mean, var = x.mean(axes), x.var(axes)
    gamma, beta, mean, var = (np.expand_dims(each, axes) for each in (gamma, beta, mean, var))
    return (x - mean) / np.sqrt(var + eps) * gamma + beta


def normalizations(shape, axes, **options):
    size = tuple(n for i, n in enumerate(shape) if i not in axes)

    def reference(*xs):
        return normalize(axes, *xs, eps=options.get("eps", 2e-5))

    return [
        Row("batch_normalization", [shape, size, size], reference, **options),
        Row("fixed_batch_normalization", [shape, *[size] * 4], reference, positive=True, **options),
    ]


ROWS = [
    Row("linear", [(4, 3), (2, 3), (2,)], lambda x, W, b: x @ W.T + b),
    Row("linear", [(4, 3, 2), (2, 6)], lambda x, W: x.reshape(4, 6) @ W.T),
    Row("linear", [(4, 2, 3), (5, 3), (5,)], lambda x, W, b: x @ W.T + b, n_batch_axes=2),
    Row("linear", [(0, 3), (2, 3), (2,)], lambda x, W, b: x @ W.T + b),
    convolution([(2, 3, 5, 4), (2, 3, 3, 2), (2,)]),
    convolution([(2, 2, 6, 7), (3, 2, 3, 3)], stride=2, pad=1),
    convolution([(1, 2, 6, 7), (3, 2, 2, 3)], stride=(3, 2), pad=(0, 2), cover_all=True),
    convolution([(2, 4, 6, 5), (6, 2, 3, 2), (6,)], pad=1, dilate=2, groups=2),
    convolution([(1, 3, 4, 4), (3, 1, 3, 3)], groups=3),
    convolution([(2, 2, 5, 5), (2, 2, 1, 1)], stride=2),
    convolution([(0, 2, 4, 4), (3, 2, 3, 3), (3,)]),
    deconvolution([(2, 3, 2, 3), (3, 2, 3, 2), (2,)], (4, 4)),
    deconvolution([(2, 2, 3, 3), (2, 3, 4, 4)], (6, 6), stride=2, pad=1),
    deconvolution(
        [(1, 2, 3, 2), (2, 1, 3, 3)],
        (6, 2),
        stride=2,
        pad=1,
        outsize=(6, 2),
        unlike_chainer="its backward fails if one side is longer than usual and one shorter",
    ),
    deconvolution([(2, 4, 3, 2), (4, 3, 2, 2), (6,)], (5, 4), dilate=2, groups=2),
    deconvolution([(0, 2, 2, 2), (2, 3, 2, 2), (3,)], (3, 3)),
    Row("scale", [(2, 3, 4), (3,)], lambda x, y: x * y[:, None]),
    Row("scale", [(2, 3, 4), (4,)], np.multiply, axis=2),
    Row("bias", [(2, 3, 4), (2, 3)], lambda x, y: x + y[..., None], axis=0),
    Row(
        "layer_normalization",
        [(3, 4), (4,), (4,)],
        lambda x, gamma, beta: normalize(1, x, np.ones(3), np.zeros(3), eps=0.5) * gamma + beta,
        eps=0.5,
    ),
    max_pooling((2, 2, 4, 4), 2),
    max_pooling((1, 3, 5, 6), 2),
    max_pooling((1, 2, 6, 5), (3, 2), stride=(2, 1), pad=1, cover_all=False),
    max_pooling((0, 2, 4, 4), 2, unlike_chainer="it refuses an empty batch"),
    average_pooling((2, 2, 5, 4), 2),
    average_pooling((1, 2, 6, 5), (3, 2), stride=(2, 1), pad=1),
    average_pooling((2, 3, 3, 3), 3),
    average_pooling((0, 2, 4, 4), 2),
    *normalizations((5, 3), (0,)),
    *normalizations((2, 3, 2, 4), (0, 2, 3)),
    *normalizations((3, 2, 3, 2), (0, 3)),
    *normalizations((2, 3, 4), (0, 1), axis=(0, 1), eps=0.5),
]

IMAGES, FILTERS, PAIR = ones(2, 3, 5, 5), ones(4, 3, 3, 3), ones(2)
ERRORS = [
    Error(
        lambda: F.linear(ones(5, 784), ones(10, 100)),
        InvalidType,
        r"linear: needs x with 100 features for W \(10, 100\), got 784 features; .*in_size=None",
    ),
    Error(lambda: F.linear(ones(3), ones(2, 3)), InvalidType, r"linear: .*\(3,\); .*x\[None\]"),
    Error(lambda: F.linear(ones(1, 3), ones(2, 3), ones(3)), InvalidType, "linear: .* of b"),
    Error(
        lambda: F.linear(ones(1, 3, dtype="d"), ones(2, 3), PAIR),
        InvalidType,
        "linear: needs inputs of one dtype, got x float64 .* astype",
    ),
    Error(lambda: F.linear(ones(1, 3, dtype="i"), ones(2, 3)), InvalidType, "linear: .*int32"),
    Error(lambda: F.convolution_2d(IMAGES[0], FILTERS), InvalidType, "convolution_2d: .* spatial"),
    Error(lambda: F.convolution_2d(IMAGES, FILTERS[0]), InvalidType, "convolution_2d: needs W"),
    Error(
        lambda: F.convolution_2d(ones(2, 5, 5, 3), FILTERS),
        InvalidType,
        r"convolution_2d: needs x with 3 channels .* \(2, 5, 5, 3\); channels go on axis 1",
    ),
    Error(lambda: F.convolution_2d(ones(1, 3, 2, 2), FILTERS), InvalidType, "x large enough"),
    Error(lambda: F.convolution_2d(IMAGES, FILTERS, groups=3), InvalidType, "into 3 groups"),
    Error(lambda: F.convolution_2d(IMAGES, FILTERS, stride=0), ValueError, "stride must .* got 0"),
    Error(lambda: F.convolution_2d(IMAGES, FILTERS, pad=-1), ValueError, "pad must .* got -1"),
    Error(lambda: F.convolution_2d(IMAGES, FILTERS, pad=0.5), TypeError, "pad must .* got 0.5"),
    Error(lambda: F.deconvolution_2d(IMAGES, FILTERS), InvalidType, r"W of shape \(channels of x"),
    Error(lambda: F.deconvolution_2d(IMAGES, FILTERS[:3], PAIR), InvalidType, "needs b with"),
    Error(lambda: F.deconvolution_2d(IMAGES, FILTERS[:3], pad=4), InvalidType, "large enough"),
    Error(lambda: F.deconvolution_2d(IMAGES, FILTERS[:3], groups=2), InvalidType, "into 2 groups"),
    Error(
        lambda: F.deconvolution_2d(IMAGES, FILTERS[:3], outsize=(7, 8)),
        InvalidType,
        r"deconvolution_2d: needs an outsize .* \(7, 7\), got \(7, 8\)",
    ),
    Error(lambda: F.scale(IMAGES, PAIR), InvalidType, "scale: .* shape from axis 1 on"),
    Error(lambda: F.bias(PAIR, PAIR), InvalidType, "bias: .* shape from axis 1 on"),
    Error(lambda: F.layer_normalization(IMAGES, PAIR, PAIR), InvalidType, r"\(..., size\)"),
    Error(lambda: F.max_pooling_2d(IMAGES, (2, 2, 2)), ValueError, "max_pooling_2d: ksize must"),
    Error(lambda: F.max_pooling_2d(IMAGES.astype("u1"), 2), InvalidType, "max_pooling_2d: .*uint8"),
    Error(lambda: F.average_pooling_2d(IMAGES, 6), InvalidType, "average_pooling_2d: .* large"),
    Error(
        lambda: F.batch_normalization(IMAGES, PAIR, PAIR),
        InvalidType,
        r"batch_normalization: needs gamma .* got x float32 \(2, 3, 5, 5\) and gamma",
    ),
    Error(lambda: F.batch_normalization(ones(0, 2), PAIR, PAIR), InvalidType, "at least one"),
    Error(
        lambda: F.batch_normalization(ones(3, 2), PAIR, PAIR, running_mean=PAIR),
        ValueError,
        "both running_mean and running_var",
    ),
    Error(
        lambda: F.fixed_batch_normalization(ones(3, 2), PAIR, PAIR, PAIR, ones(3)),
        InvalidType,
        "fixed_batch_normalization: needs var",
    ),
]
