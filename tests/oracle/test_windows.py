"""Convolution, pooling and unpooling against Chainer's: functions, links and array helpers."""

import chainer
import numpy as np
import pytest

import chainerlite
from chainerlite.functions._poolings.classes import AveragePooling2D, MaxPooling2D
from chainerlite.utils import conv_nd
from tests.oracle.comparing import same, same_error, same_or_refused

each_seed = pytest.mark.parametrize("seed", range(12))
DTYPES = ["float16", "float32", "float32", "float64"]


class Draw:
    """The random parts of a call with a window over ``ndim`` axes."""

    def __init__(self, seed, suffix):
        self.rng = np.random.default_rng([seed, *suffix.encode()])
        self.ndim = self.number(1, 4) if suffix == "nd" else int(suffix[0])
        self.dtype = self.choice(DTYPES)

    def choice(self, options):
        return options[self.rng.integers(len(options))]

    def flag(self):
        return self.choice([False, True])

    def number(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def each(self, least, most):
        return tuple(self.number(least, most) for _ in range(self.ndim))

    def sizes(self, least, most):
        return self.choice([self.number(least, most), self.each(least, most)])

    def array(self, *shape, dtype=None):
        return self.rng.uniform(-1, 1, shape).astype(dtype or self.dtype)

    def images(self, channels, least=5):
        most = max(least + 1, 24 // self.ndim**2)
        return self.array(self.number(1, 2), channels, *self.each(least, most))

    def groups(self):
        """Returns the groups, and the inputs and outputs of each."""
        return (32, 1, 1) if self.number(0, 4) == 0 else self.rng.integers(1, 4, 3).tolist()


def function(name, *args, **options):
    return lambda library, *xs: getattr(library.functions, name)(*xs, *args, **options)


@each_seed
@pytest.mark.parametrize("suffix", ["1d", "2d", "3d", "nd"])
class TestInEachDimension:
    def test_convolution(self, seed, suffix):
        draw = Draw(seed, suffix)
        groups, inputs, outputs = draw.groups()
        W = draw.array(groups * outputs, inputs, *draw.each(1, 3))
        b = [draw.array(len(W))] * draw.flag()
        options = {"stride": draw.sizes(1, 3), "pad": draw.sizes(0, 2), "dilate": draw.sizes(1, 2)}
        call = function(f"convolution_{suffix}", cover_all=draw.flag(), groups=groups, **options)
        same(call, draw.images(groups * inputs), W, *b)

    def test_deconvolution(self, seed, suffix):
        draw = Draw(seed, suffix)
        groups, inputs, outputs = draw.groups()
        x, W = (
            draw.images(groups * inputs, 3),
            draw.array(groups * inputs, outputs, *draw.each(1, 3)),
        )
        b = [draw.array(groups * outputs)] * draw.flag()
        options = {"stride": draw.sizes(1, 2), "pad": draw.sizes(0, 1), "dilate": draw.sizes(1, 2)}
        call = function(f"deconvolution_{suffix}", groups=groups, **options)
        same(call, x, W, *b)
        usual = np.array(call(chainerlite, x, W).shape[2:])
        outsize = tuple((usual + draw.choice([-1, 1])).tolist())
        call = function(f"deconvolution_{suffix}", outsize=outsize, groups=groups, **options)
        same_or_refused(call, x, W, *b)

    def test_max_pooling_with_ties(self, seed, suffix):
        draw = Draw(seed, suffix)
        geometry = draw.sizes(1, 3), draw.choice([None, draw.sizes(1, 3)]), draw.sizes(0, 2)
        call = function(f"max_pooling_{suffix}", *geometry, draw.flag(), draw.flag())
        same(call, (draw.images(draw.choice([1, 3, 20])) * 2).round())

    def test_average_pooling(self, seed, suffix):
        draw = Draw(seed, suffix)
        geometry = draw.sizes(2, 4), draw.choice([None, draw.sizes(1, 3)]), draw.sizes(0, 1)
        options = {} if suffix == "2d" else {"pad_value": draw.choice([0, None])}
        call = function(f"average_pooling_{suffix}", *geometry, **options)
        # With pad_value=None, Chainer divides the gradient that it is given in place.
        same(lambda library, x: call(library, x) * 1, draw.images(draw.choice([1, 3, 20])))

    def test_unpooling(self, seed, suffix):
        draw = Draw(seed, suffix)
        x, cover_all = draw.images(draw.choice([1, 5]), 4), draw.flag()
        geometry = draw.sizes(1, 3), draw.choice([None, draw.sizes(1, 3)]), draw.sizes(0, 1)
        call = function(f"unpooling_{suffix}", *geometry, cover_all=cover_all)
        same(call, x)
        usual = np.array(call(chainerlite, x).shape[2:])
        larger, smaller = (
            function(f"unpooling_{suffix}", *geometry, tuple((usual + n).tolist()), cover_all)
            for n in (1, -1)
        )
        same_or_refused(larger, x)
        same_error(smaller, x)


@each_seed
def test_the_other_functions_of_images(seed):
    draw = Draw(seed, "2d")
    x, W, b = draw.images(3), draw.array(2, 3, *draw.each(1, 3)), draw.array(6)
    stride, pad, dilate, cover_all = (
        draw.sizes(1, 3),
        draw.sizes(0, 2),
        draw.sizes(1, 2),
        draw.flag(),
    )
    same(function("dilated_convolution_2d", stride, pad, dilate, cover_all), x, W, b[:2])
    same(function("depthwise_convolution_2d", stride, pad), x, W, b)
    same(function("im2col", W.shape[2:], stride, pad, cover_all, dilate), x)
    height = draw.number(1, 4)
    while np.isinf(chainer.functions.spatial_pyramid_pooling_2d(x, height, "max").array).any():
        height -= 1  # Chainer's cells outside the image are -inf, and ours take its edge
    same(function("spatial_pyramid_pooling_2d", height, "max"), x)

    def there_and_back(library, x):
        F, geometry = library.functions, (W.shape[2:], stride, min(W.shape[2:]) // 2)
        y, indexes = F.max_pooling_2d(x, *geometry, cover_all, return_indices=True)
        return [F.upsampling_2d(y, indexes, *geometry, n, cover_all) for n in (None, x.shape[2:])]

    same(there_and_back, x)


@pytest.mark.parametrize("name", ["convolution_nd", "deconvolution_nd"])
@pytest.mark.parametrize("dtypes", ["edf", "fde", "def", "ffd"])
def test_weights_of_other_dtypes(name, dtypes):
    def call(library, *halves):  # whose gradients are as coarse as the coarsest step
        return function(name)(library, *map(library.functions.cast, halves, dtypes))

    draw = Draw(0, "1d")
    same(call, *(draw.array(*shape, dtype="float16") for shape in [(2, 3, 5), (3, 3, 2), (3,)]))


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


LINES, IMAGES, FILTERS = ones(2, 4, 5), ones(2, 4, 5, 5), ones(4, 4, 3, 3)


@pytest.mark.parametrize(
    ("call", "arrays"),
    [
        *[
            (function(f"{kind}_{suffix}", 2), [ones(1, 1, 2, 2, 2, 2)])
            for kind in ("max_pooling", "average_pooling", "unpooling")
            for suffix in ("1d", "2d", "3d")
        ],
        *[
            (function(f"{kind}_{suffix}"), [ones(1, 1, 2, 2, 2, 2)] * 2)
            for kind in ("convolution", "deconvolution")
            for suffix in ("1d", "2d", "3d")
        ],
        *[
            (function(name, 2), [IMAGES.astype("int32")])
            for name in ("max_pooling_nd", "average_pooling_2d", "unpooling_2d", "im2col")
        ],
        *[
            (function(name, 9, 1), [IMAGES])
            for name in ("max_pooling_2d", "average_pooling_2d", "average_pooling_nd", "im2col")
        ],
        *[
            (function(name, **options), arrays)
            for name in ("convolution_2d", "deconvolution_2d")
            for options, arrays in [
                ({}, [IMAGES[:, :3], FILTERS]),
                ({}, [IMAGES, FILTERS[0]]),
                ({}, [IMAGES, FILTERS, ones(4, dtype="d")]),
                ({}, [IMAGES, FILTERS, ones(4, 1)]),
                ({"dilate": 0}, [IMAGES, FILTERS]),
                ({"stride": (1, 1, 1)}, [IMAGES, FILTERS]),
                ({"deterministic": True}, [IMAGES, FILTERS]),
                ({"use_cudnn": True}, [IMAGES, FILTERS]),
            ]
        ],
        (function("convolution_2d", dilate=3), [IMAGES, FILTERS]),
        (function("convolution_2d", pad=-1), [IMAGES, FILTERS]),
        (function("convolution_2d", groups=2), [IMAGES, ones(3, 2, 1, 1)]),
        (function("convolution_nd", dilate=3), [IMAGES, FILTERS]),
        (function("convolution_nd"), [IMAGES[:, :3], FILTERS]),
        (function("convolution_nd", groups=3), [IMAGES, FILTERS]),
        (function("deconvolution_2d", pad=4), [IMAGES, FILTERS]),
        (function("deconvolution_2d", outsize=(8, 7)), [IMAGES, FILTERS]),
        (function("deconvolution_nd", pad=4), [IMAGES, FILTERS]),
        (function("deconvolution_nd", groups=3), [IMAGES, FILTERS]),
        (function("depthwise_convolution_2d"), [IMAGES[:, :3], FILTERS]),
        (function("max_pooling_nd", 2), [LINES[0]]),
        (function("average_pooling_nd", 2, pad_value=1), [LINES]),
        (function("spatial_pyramid_pooling_2d", 2), [IMAGES]),
        (function("spatial_pyramid_pooling_2d", 0, "max"), [IMAGES]),
        (function("upsampling_2d", 2), [IMAGES, ones(2, 4, 5, 4, dtype="i")]),
        (function("upsampling_2d", 2), [IMAGES, 4 * ones(2, 4, 5, 5, dtype="i")]),
        (lambda library: library.links.Convolution2D(4, 6, 3, groups=4), []),
        (lambda library: library.links.Convolution2D(4, 6, 3, deterministic=True), []),
        (lambda library: library.links.Deconvolution2D(4, 6, 3, wscale=2), []),
        (lambda library: library.links.DeconvolutionND(1, 6, 4, 3, groups=4), []),
        (lambda library: library.links.Convolution2D.from_params(FILTERS, ones(3)), []),
        (lambda library: library.links.ConvolutionND.from_params(FILTERS, ones(3)), []),
        (lambda library: library.links.MLPConvolution2D(3, [4], 1, wscale=2), []),
        (lambda library: library.links.MLPConvolution2D(3, [4], 1, 1, 0, abs, 2), []),
    ],
)
def test_a_bad_call(call, arrays):
    same_error(call, *arrays)


def test_the_labels_of_the_nodes():
    def labels(library, x, line):
        F, W = library.functions, FILTERS
        pooled, indexes = F.max_pooling_2d(x, 2, return_indices=True)
        ys = [F.convolution_2d(x, W), F.deconvolution_2d(x, W, ones(4)), pooled, F.im2col(x, 2)]
        ys += [F.convolution_1d(line, W[..., 0]), F.deconvolution_1d(line, W[..., 0])]
        ys += [F.average_pooling_2d(x, 2), F.average_pooling_1d(line, 2), F.unpooling_2d(x, 2)]
        ys += [F.unpooling_1d(line, 2), F.upsampling_2d(pooled, indexes, 2)]
        return [y.creator.label for y in ys], pooled.creator.indexes

    same(labels, IMAGES, LINES, gradients=False)


def test_the_pooling_classes():
    def averaged(library, x):
        theirs = chainer.functions.pooling.average_pooling_2d.AveragePooling2D
        node = (theirs if library is chainer else AveragePooling2D)((3, 2), pad=(1, 0))
        return node.apply((x,)), node.kh, node.kw, node.sy, node.sx, node.ph, node.pw

    def largest(library, x):
        theirs = chainer.functions.pooling.max_pooling_nd.MaxPoolingND
        node = theirs(2, 3, 2) if library is chainer else MaxPooling2D(3, 2)
        return node.apply((x,)), node.indexes

    for call in averaged, largest:
        same(call, Draw(0, "2d").array(2, 3, 6, 5))


SETTINGS = (
    "ksize stride pad dilate groups out_channels outsize cover_all channel_multiplier".split()
)


@pytest.mark.parametrize(
    ("ndim", "make"),
    [
        (2, lambda L: L.Convolution2D(4, 6, (3, 2), 2, 1, dilate=(1, 2), groups=2)),
        (2, lambda L: L.Convolution2D(5, 3, nobias=True)),
        (2, lambda L: L.Convolution2D.from_params(FILTERS[:, :2, :2], ones(4), 2, groups=2)),
        (2, lambda L: L.Deconvolution2D(None, 6, 3, 2, 1, False, (10, 9), groups=2)),
        (2, lambda L: L.Deconvolution2D(4, 3, 2, initial_bias=np.random.rand(3))),
        (2, lambda L: L.DilatedConvolution2D(4, 3, 3, 1, 2, 2, True)),
        (2, lambda L: L.DilatedConvolution2D(3, (2, 1), initialW=0.5, initial_bias=1)),
        (2, lambda L: L.DepthwiseConvolution2D(4, 2, (3, 2), 2, 1, initial_bias=np.arange(8.0))),
        (2, lambda L: L.DepthwiseConvolution2D(None, 1, 3, nobias=True)),
        (2, lambda L: L.MLPConvolution2D(4, (5, 3, 2), 3, 2, 1)),
        (2, lambda L: L.MLPConvolution2D([3, 2], 2, activation=abs, conv_init=1, bias_init=-1)),
        (1, lambda L: L.Convolution1D(4, 6, 2, 2, 0, False, None, 1, True, 1, 2)),
        (1, lambda L: L.ConvolutionND(1, 3, 2)),
        (1, lambda L: L.ConvolutionND.from_params(LINES[..., :2], None, 2, cover_all=True)),
        (3, lambda L: L.Convolution3D(None, 2, (1, 2, 3), pad=(0, 1, 1), dilate=2)),
        (1, lambda L: L.Deconvolution1D(4, 6, 3, 2, 1, False, (10,), None, 1, 1, 2)),
        (3, lambda L: L.Deconvolution3D(4, 2, [1, 2, 3], nobias=True, dilate=2)),
        (2, lambda L: L.DeconvolutionND(2, 3, 2)),
    ],
)
def test_a_seeded_link(ndim, make):
    x = Draw(0, "2d").array(2, 4, *[5] * ndim, dtype="float32")
    known = [name for name in SETTINGS if hasattr(make(chainer.links), name)]

    def call(library, x):
        link = make(library.links)
        y, params = link(x), dict(link.namedparams())
        leaves = [x, *(params[name] for name in sorted(params))]
        gradients = library.grad([library.functions.sum(y * y)], leaves)
        return y, params, [g.array for g in gradients], {k: getattr(link, k) for k in known}

    same(call, x)


@each_seed
def test_the_helpers_on_arrays(seed):
    draw = Draw(seed, "2d")
    x = (draw.images(2) * 9).astype(draw.choice([draw.dtype, "int32"]))
    ksize, steps, dilate = draw.each(1, 3), draw.each(1, 3) + draw.each(0, 2), draw.each(1, 2)
    cover_all, out = draw.flag(), draw.choice([(None, None), (1, None)])

    def call(library):
        conv = library.utils.conv
        col = conv.im2col(x, *ksize, *steps, cover_all, *dilate, *out)
        filled = conv.im2col_cpu(x, *ksize, *steps, -3, cover_all, *dilate)
        sizes = x.shape[2], ksize[0], *steps[::2], cover_all, dilate[0]
        folded = conv.col2im(filled, *steps, *x.shape[2:], *dilate)
        return col, filled, folded, conv.get_conv_outsize(*sizes), conv.get_deconv_outsize(*sizes)

    same(call)


def test_as_tuple():
    def as_tuple(library, value):
        return (chainer.utils.conv_nd if library is chainer else conv_nd).as_tuple(value, 2)

    same(lambda library: [as_tuple(library, each) for each in (3, None, [1, 2], (0, 1))])
    same_error(lambda library: as_tuple(library, (1, 2, 3)))
