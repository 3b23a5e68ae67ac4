"""The ResNet and VGG links."""

import copy
import math
import pickle
import re
import sys

import numpy as np
import pytest

import chainerlite
from chainerlite import links as L
from chainerlite.dataset import get_dataset_root, set_dataset_root
from chainerlite.links._vision import resnet, vgg
from tests.links.vision_cases import Tiny, hollow, picture

pytestmark = pytest.mark.kernels


@pytest.fixture
def cache(tmp_path):
    root = get_dataset_root()
    set_dataset_root(str(tmp_path))
    yield tmp_path / "pfnet" / "chainer" / "models"
    set_dataset_root(root)


# The papers' networks; Chainer's first ResNet layer has 64 biases besides.
@pytest.mark.parametrize(
    "kind, count",
    [
        (L.ResNet50Layers, 25_557_032 + 64),
        (L.ResNet101Layers, 44_549_160 + 64),
        (L.ResNet152Layers, 60_192_808 + 64),
        (L.VGG16Layers, 138_357_544),
        (L.VGG19Layers, 143_667_240),
    ],
)
def test_a_network_has_its_known_size_and_uses_every_link(kind, count, monkeypatch):
    made = hollow(monkeypatch)
    model = kind(None)
    assert sum(math.prod(np.atleast_1d(shape).tolist()) for _, shape in made) == count
    used = {id(step) for steps in model.functions.values() for step in steps}
    assert {id(link) for link in model.children()} <= used


@pytest.mark.parametrize("kind", [L.ResNet50Layers, L.ResNet101Layers, L.ResNet152Layers])
def test_downsample_fb_moves_each_stride_to_the_3x3_convolution(kind, monkeypatch):
    hollow(monkeypatch)
    for options, strides in ({}, (2, 1, 2)), ({"downsample_fb": True}, (1, 2, 2)):
        model = kind(None, **options)
        for a in model.res3.a, model.res4.a, model.res5.a:
            assert (a.conv1.stride[0], a.conv2.stride[0], a.conv4.stride[0]) == strides


@pytest.mark.parametrize(
    "build, name",
    [
        (L.ResNet101Layers, "ResNet-101-model.npz"),
        (lambda: resnet.ResNetLayers("ResNet-50-model.caffemodel", 50), "ResNet-50-model.npz"),
        (L.VGG16Layers, "VGG_ILSVRC_16_layers.npz"),
        (L.VGG19Layers, "VGG_ILSVRC_19_layers.npz"),
    ],
)
def test_missing_weights_say_where_to_put_them(build, name, cache, tmp_path):
    with pytest.raises(FileNotFoundError, match=re.escape(str(cache / name))):
        build()
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_resnet_loads_from_the_cache_and_draws_only_its_last_layer(cache):
    cache.mkdir(parents=True)
    saved = L.ResNet50Layers(None)
    chainerlite.serializers.save_npz(cache / "ResNet-50-model.npz", saved, compression=False)
    np.random.seed(0)
    L.Linear(2048, 1000)
    following = np.random.rand()
    np.random.seed(0)
    loaded = L.ResNet50Layers()
    assert np.random.rand() == following
    x = picture(2, 3, 32, 32).astype("f")
    ours, theirs = (model(x, ["res3", "fc6"]) for model in (loaded, saved))
    assert [y.shape for y in ours.values()] == [(2, 512, 4, 4), (2, 1000)]
    np.testing.assert_array_equal(ours["fc6"].array, theirs["fc6"].array)


def test_a_vgg_that_will_be_loaded_starts_from_zeros(monkeypatch, tmp_path):
    made = hollow(monkeypatch)
    with pytest.raises(FileNotFoundError):
        L.VGG16Layers(tmp_path / "absent.npz")
    assert [param.initializer.fill_value for param, shape in made if np.size(shape) > 1] == [0] * 16


def test_a_copied_block_uses_its_own_links():
    block, x = resnet.BuildingBlock(2, 3, 2, 4, 2), picture(2, 3, 6, 6).astype("f")
    expected = block(x).array
    copies = copy.deepcopy(block), pickle.loads(pickle.dumps(block)), block.copy("copy")
    block.b1.conv3.W.array[...] = 0
    for each in copies:
        np.testing.assert_array_equal(each(x).array, expected)


def test_a_block_takes_the_old_name_of_n_layers():
    with pytest.warns(DeprecationWarning, match="n_layers"):
        block = resnet.BuildingBlock(None, 1, 1, 1, 1, n_layer=3)
    assert [link.name for link in block.children()] == ["a", "b1", "b2"]


def test_forward_returns_the_layers_asked_for_and_goes_no_further():
    x = np.ones((1, 3, 2, 2))
    assert {name: y.tolist() for name, y in Tiny()(x).items()} == {"prob": [[4, 4, 4]]}
    assert list(Tiny()(x, ["prob", "corner"])) == Tiny().available_layers == ["corner", "prob"]
    assert list(Tiny()(x.astype(str), "corner")) == ["corner"]  # to which 1 could not be added
    with pytest.raises(ValueError, match="removed test="):
        Tiny()(x, test=True)


def test_prepare_gives_bgr_less_the_mean():
    image = np.broadcast_to(np.array([10, 20, 30]), (4, 5, 3))
    for module, mean in (resnet, [103.063, 115.903, 123.152]), (vgg, [103.939, 116.779, 123.68]):
        x = module.prepare(image, (6, 2))
        assert (x.shape, x.dtype) == ((3, 2, 6), "float32")
        np.testing.assert_allclose(x[:, 1, 1] + mean, [30, 20, 10], rtol=1e-5)


def test_predict_averages_ten_crops():
    image = picture(256, 256)
    starts = [(0, 0), (0, 32), (32, 0), (32, 32), (16, 16)]
    mean = np.mean([image[top, left + mirror] for top, left in starts for mirror in (0, 223)])
    y = Tiny().predict([image, image * 0])
    assert y.creator is None
    np.testing.assert_allclose(y.array[:, 0], [(mean + 1) * 2, 2], rtol=1e-6)
    assert Tiny().predict([image], oversample=False).array[0, 0] == (int(image[16, 16]) + 1) * 2


def test_pictures_that_cannot_be_used(monkeypatch):
    with pytest.raises(ValueError, match=r"extract: .*one size, got \[\(4, 4\), \(5, 5\)\]"):
        Tiny().extract([picture(4, 4), picture(5, 5)], size=None)
    with pytest.raises(TypeError, match="prepare: needs a PIL image or a NumPy array, got str"):
        vgg.prepare("cat.png")
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(ImportError, match="pip install pillow"):
        vgg.prepare(picture(4, 4))
