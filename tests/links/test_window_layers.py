"""The convolution links, the pooling classes and the array helpers for windows."""

import copy
import pickle

import numpy as np
import pytest

from chainerlite import Parameter, Variable, functions as F, gradient_check, links as L, serializers
from chainerlite.functions._poolings.classes import AveragePooling2D, MaxPooling2D
from chainerlite.utils import conv, conv_nd
from chainerlite.utils.type_check import InvalidType

pytestmark = pytest.mark.kernels


def random(*shape, dtype="float32"):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(dtype)


LAZY = [
    (lambda: L.Convolution1D(None, 6, 2, 2, cover_all=True, groups=2), (6, 2, 2), (6, 3)),
    (lambda: L.Convolution3D(None, 3, (1, 2, 3)), (3, 4, 1, 2, 3), (3, 5, 4, 3)),
    (lambda: L.ConvolutionND(2, 3, 2, dilate=2), (3, 4, 2, 2), (3, 3, 3)),
    (lambda: L.Deconvolution1D(None, 6, 3, 2, outsize=(12,), groups=2), (4, 3, 3), (6, 12)),
    (lambda: L.Deconvolution3D(None, 3, 2, pad=1), (4, 3, 2, 2, 2), (3, 4, 4, 4)),
    (lambda: L.DeconvolutionND(1, 3, 2), (4, 3, 2), (3, 6)),
    (lambda: L.DilatedConvolution2D(3, 3, dilate=2), (3, 4, 3, 3), (3, 1, 1)),
    (lambda: L.DepthwiseConvolution2D(None, 2, 3, 2), (2, 4, 3, 3), (8, 2, 2)),
    (lambda: L.MLPConvolution2D((3, 2), 3), (3, 4, 3, 3), (2, 3, 3)),
]


@pytest.mark.parametrize(("make", "filters", "output"), LAZY)
def test_a_lazy_link_takes_its_size_from_good_input_and_survives_saving(
    make, filters, output, tmp_path
):
    link, x = make(), random(2, 4, *[5] * (len(output) - 1))
    with pytest.raises(InvalidType, match="needs x of shape"):
        link(x[0])
    y = link(x).array
    assert (next(link.params()).shape, y.shape) == (filters, (2, *output))
    serializers.save_npz(tmp_path / "link.npz", link)
    serializers.load_npz(tmp_path / "link.npz", loaded := make())
    for twin in loaded, copy.deepcopy(link), pickle.loads(pickle.dumps(link)):
        np.testing.assert_array_equal(twin(x).array, y)


@pytest.mark.parametrize(
    ("kind", "ksize"), [(L.Convolution2D, (3, 2)), (L.ConvolutionND, (2,)), (L.Convolution1D, (2,))]
)
def test_from_params_copies_the_weights(kind, ksize):
    W, b, x = random(6, 2, *ksize), Variable(random(6)), random(1, 4, *[5] * len(ksize))
    link = kind.from_params(W, b, 2, 1, groups=2)
    np.testing.assert_array_equal(link(x).array, F.convolution_nd(x, W, b, 2, 1, groups=2).array)
    assert not np.shares_memory(link.W.array, W)
    with pytest.raises(ValueError, match=r"from_params: needs one element of b .* got \(5,\)"):
        kind.from_params(W, b[:5])


def test_the_last_layer_of_an_mlp_convolution_has_no_activation():
    link = L.MLPConvolution2D(1, (2, 1), 1, conv_init=-1)
    assert link(np.array([[[[-3, 3]]]], "f")).array.ravel().tolist() == [-6, 0]
    with pytest.raises(ValueError, match="removed wscale"):
        L.MLPConvolution2D(1, (2, 1), 1, wscale=2)
    with pytest.raises(TypeError, match="needs a sequence of out_channels, got 2"):
        L.MLPConvolution2D(1, 2, 1)


@pytest.mark.parametrize("in_channels", [2, None])
def test_a_subclass_sees_the_settings_when_it_initializes(in_channels):
    class Scaled(L.Deconvolution2D):
        def _initialize_params(self, in_channels):
            super()._initialize_params(in_channels)
            self.seen = self.W.shape, self.stride, self.pad, self.outsize
            with self.init_scope():
                self.gamma = Parameter(1, ())

    link = Scaled(in_channels, 3, 4, 2, 1)
    assert link(random(1, 2, 2, 2)).shape == (1, 3, 4, 4)
    assert link.seen == ((2, 3, 4, 4), (2, 2), (1, 1), (None, None))
    assert set(dict(link.namedparams())) == {"/W", "/b", "/gamma"}


def test_segnet_puts_maxima_back_with_the_fields_of_the_pooling():
    x, pool = Variable(np.array([[[[1, 2, 9], [4, 3, 0]]]], "f")), MaxPooling2D(2, 2)
    (y,) = pool.apply((x,))
    geometry = (pool.kh, pool.kw), (pool.sy, pool.sx), (pool.ph, pool.pw)
    back = F.upsampling_2d(y, pool.indexes, *geometry, outsize=(2, 3))
    assert back.array.tolist() == [[[[0, 0, 9], [4, 0, 0]]]]
    pool.indexes[...] = 0  # neither gradient depends on the caller's array
    F.sum(back * back).backward()
    assert x.grad.tolist() == [[[[0, 0, 18], [8, 0, 0]]]]


@pytest.mark.parametrize("kind", [AveragePooling2D, MaxPooling2D])
def test_a_pooling_class_can_be_applied_twice_and_differentiated_twice(kind):
    pool = kind(2, 1)

    def twice(x):
        return pool(pool(x)) ** 2

    x = random(1, 2, 4, 3, dtype="d")
    gradient_check.check_double_backward(twice, x, random(1, 2, 2, 1, dtype="d"), x, eps=1e-6)


def test_a_subclass_of_a_pooling_class_may_set_its_window_in_forward():
    class Global(AveragePooling2D):
        def forward_cpu(self, inputs):
            self.kh, self.kw = inputs[0].shape[2:]
            return super().forward_cpu(inputs)

    x = random(2, 3, 4, 5)
    np.testing.assert_allclose(Global(1)(x).array, x.mean((2, 3), keepdims=True), atol=1e-6)


def test_im2col_copies_and_col2im_adds_back():
    x = np.arange(1, 7).reshape(1, 1, 2, 3)
    col = conv.im2col_cpu(x, 1, 2, 1, 2, 0, 0, pval=-1, cover_all=True)
    assert col.tolist() == [[[[[[1, 3], [4, 6]], [[2, -1], [5, -1]]]]]]
    overlapping = conv.im2col(x, 1, 2, 1, 1, 0, 0)
    assert conv.col2im(overlapping, 1, 1, 0, 0, 2, 3).tolist() == [[[[1, 4, 3], [4, 10, 6]]]]
    assert not np.shares_memory(conv.im2col(x, 1, 1, 1, 1, 0, 0), x)


def test_the_helpers_refuse_sizes_that_do_not_fit():
    with pytest.raises(ValueError, match=r"im2col: needs room for a window of \(3, 1\)"):
        conv.im2col(random(1, 1, 2, 3), 3, 1, 1, 1, 0, 0)
    with pytest.raises(ValueError, match=r"col2im: needs at most \(2, 2\) windows"):
        conv.col2im(random(1, 1, 2, 2, 3, 2), 1, 1, 0, 0, 3, 3)
    with pytest.raises(ValueError, match=r"as_tuple: needs one value or 3, got \[1, 2\]"):
        conv_nd.as_tuple([1, 2], 3)
