"""The ResNet and VGG links, against Chainer's."""

import chainer
import numpy as np
import pytest
from chainer.links.model import vision as theirs
from PIL import Image

import chainerlite
from chainerlite.links._vision import resnet, vgg
from tests.links.vision_cases import hollow, picture
from tests.oracle.comparing import assert_same, same, same_error


def module(library, name):
    return getattr(theirs, name) if library is chainer else {"resnet": resnet, "vgg": vgg}[name]


def weights(link):
    return {path: param.array for path, param in link.namedparams()}


@pytest.mark.parametrize("name", ["ResNet50", "ResNet101", "ResNet152", "VGG16", "VGG19"])
def test_paths_shapes_layers_and_the_order_of_initialization(name, monkeypatch):
    def call(library):
        made = hollow(monkeypatch, library)
        model = getattr(library.links, f"{name}Layers")(None)
        paths = {id(param): path for path, param in model.namedparams()}
        drawn = [
            (paths[id(param)], shape, type(param.initializer).__name__, param.initializer.scale)
            for param, shape in made
            if paths[id(param)].endswith("/W")
        ]
        # Chainer makes some arrays at once, without `initialize`.
        given = {id(param): shape for param, shape in made}
        shapes = {
            path: np.atleast_1d(given.get(id(param)) or param.shape).tolist()
            for path, param in model.namedparams()
        }
        steps = {name: len(steps) for name, steps in model.functions.items()}
        return drawn, shapes, model.available_layers, steps

    same(call)


@pytest.mark.parametrize("downsample_fb", [False, True])
def test_a_seeded_building_block(downsample_fb):
    def call(library, x):
        block = module(library, "resnet").BuildingBlock(3, 3, 2, 5, 2, None, downsample_fb)
        return block(x), weights(block)

    same(call, np.random.default_rng(0).normal(size=(3, 3, 7, 6)).astype("f"), looseness=10)


def test_a_resnet_that_chainer_saved(tmp_path):
    np.random.seed(0)
    saved = chainer.links.ResNet50Layers(None)
    pictures = [picture(40, 50, 3), picture(3, 30, 20)]
    for link in saved.links():  # so that the statistics fit, and the probabilities are not 0 or 1
        link.decay = 0
    saved.extract([picture(90, 90, 3, seed=i) for i in range(4)], size=(96, 96))
    chainer.serializers.save_npz(path := str(tmp_path / "resnet.npz"), saved, compression=False)

    def call(library):
        model = library.links.ResNet50Layers(path)
        with library.using_config("train", False):
            features = model.extract(pictures, model.available_layers, size=(64, 48))
        return features, model.predict(pictures[:1], oversample=False)

    same(call, looseness=10)


@pytest.mark.parametrize("name", ["resnet", "vgg"])
def test_extract_and_predict_give_the_network_the_same_input(name):
    def call(library):
        class Echo(getattr(module(library, name), f"{'VGG' if name == 'vgg' else 'ResNet'}Layers")):
            def __init__(self):
                library.Chain.__init__(self)

            def forward(self, x, layers):
                seen.append((x, layers, library.config.train, library.config.enable_backprop))
                return {"prob": x[:, :, 0, 0]}

        seen, pictures = [], [picture(20, 30, 3), picture(25, 25)]
        return (
            Echo().predict(pictures),
            Echo().predict(pictures, False),
            Echo().extract(pictures),
            seen,
        )

    same(call)


@pytest.mark.parametrize("name", ["resnet", "vgg"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("size", [(), (None,), ((7, 11),)])
def test_prepare(name, dtype, size):
    shapes = [(8, 9), (8, 9, 3), (8, 9, 4), (3, 8, 9), (1, 8, 9), (3, 8, 3)]
    arrays = [picture(*shape) for shape in shapes]
    for image in *arrays, arrays[1] * 0.7, Image.fromarray(arrays[1]).convert("P"):
        results = []
        for library in chainerlite, chainer:
            with library.using_config("dtype", dtype):
                results.append(module(library, name).prepare(image, *size))
        assert_same(*results, looseness=0)


def test_bad_calls(tmp_path):
    same_error(lambda library: module(library, "resnet").ResNetLayers(None, 34))
    same_error(lambda library: module(library, "vgg").VGGLayers(None, 11))
    same_error(lambda library: module(library, "resnet").BuildingBlock(None, 1, 1, 1, 1))
    same_error(lambda library: module(library, "resnet").prepare(picture(5, 5, 5)))
    same_error(lambda library: library.links.ResNet50Layers(str(tmp_path / "absent.npz")))
