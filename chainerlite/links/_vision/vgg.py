"""VGG networks (Simonyan and Zisserman, 2014), with the layers and names of their Caffe models."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite import functions as F, initializers
from chainerlite._autograd import Operand, Variable
from chainerlite._errors import expect_choice
from chainerlite._io.optional import is_installed
from chainerlite.links._convolution import Convolution2D
from chainerlite.links._linear import Linear
from chainerlite.links._vision.images import prepared
from chainerlite.links._vision.layers import NamedLayers, Stages, weights_file

available = is_installed("PIL")

_CHANNELS = 3, 64, 128, 256, 512, 512  # of the input, and after each block
_CONVOLUTIONS = {16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


def prepare(image: Any, size: Any = (224, 224)) -> np.ndarray:
    """Turns a PIL image or an RGB array into a VGG network's input (3, height, width).

    ``size`` is a width and a height, or None to keep those of the image.
    """
    return prepared(image, size, VGGLayers._mean_pixel)


def _max_pooling_2d(x: Operand) -> Variable:
    return F.max_pooling_2d(x, 2)


class VGGLayers(NamedLayers):
    """The links of a VGG network of 16 or 19 layers. A subclass orders them in `functions`.

    Args:
        pretrained_model: An .npz or .caffemodel file, or None for random weights. "auto" means one
            such as ``VGG_ILSVRC_16_layers.npz`` in ``pfnet/chainer/models`` under the dataset root.
        n_layers: 16 or 19.
    """

    _mean_pixel = 103.939, 116.779, 123.68
    _feature_layer = "fc7"

    def __init__(self, pretrained_model: Any = "auto", n_layers: int = 16) -> None:
        super().__init__()
        call, file = type(self).__name__, pretrained_model
        expect_choice(call, "n_layers", n_layers, *_CONVOLUTIONS)
        file = weights_file(call, file, f"VGG_ILSVRC_{n_layers}_layers")
        initialW = initializers.Zero() if file else initializers.Normal(0.01)

        def add_convolution(block: int, i: int) -> None:
            channels = _CHANNELS[block - (i == 1)], _CHANNELS[block]
            setattr(self, f"conv{block}_{i}", Convolution2D(*channels, 3, 1, 1, initialW=initialW))

        with self.init_scope():
            for block, count in enumerate(_CONVOLUTIONS[16], 1):
                for i in range(1, count + 1):
                    add_convolution(block, i)
            self.fc6 = Linear(512 * 7 * 7, 4096, initialW=initialW)
            self.fc7 = Linear(4096, 4096, initialW=initialW)
            self.fc8 = Linear(4096, 1000, initialW=initialW)
            if n_layers == 19:  # last, which is the order that Chainer draws the weights in
                for block in 3, 4, 5:
                    add_convolution(block, 4)
        self._load(file)

    def _stages(self, n_layers: int) -> Stages:
        stages = OrderedDict[str, list[Callable[..., Any]]]()
        for block, count in enumerate(_CONVOLUTIONS[n_layers], 1):
            for name in (f"conv{block}_{i}" for i in range(1, count + 1)):
                stages[name] = [getattr(self, name), F.relu]
            stages[f"pool{block}"] = [_max_pooling_2d]
        stages["fc6"] = [self.fc6, F.relu, F.dropout]
        stages["fc7"] = [self.fc7, F.relu, F.dropout]
        stages["fc8"] = [self.fc8]
        stages["prob"] = [F.softmax]
        return stages


class VGG16Layers(VGGLayers):
    """The VGG network of 16 layers for ImageNet's 1,000 classes (Simonyan and Zisserman, 2014).

    It has the layers of the authors' Caffe model: five blocks of 3 by 3 convolutions, from
    ``conv1_1`` to ``conv5_3``, each block ending in ``pool1`` to ``pool5``, and then ``fc6``,
    ``fc7``, ``fc8`` and ``prob``. The ``conv`` and ``fc`` names are also its child links.

    Args:
        pretrained_model: An ``.npz`` or ``.caffemodel`` file, or None for random weights from
            ``initializers.Normal(0.01)``. "auto" looks for ``VGG_ILSVRC_16_layers`` with either
            suffix in ``pfnet/chainer/models`` under `get_dataset_root`, and downloads nothing.
    """

    def __init__(self, pretrained_model: Any = "auto") -> None:
        super().__init__(pretrained_model, 16)

    @property
    def functions(self) -> Stages:
        return self._stages(16)


class VGG19Layers(VGGLayers):
    """`VGG16Layers` with a fourth convolution in each of the last three blocks.

    ``pretrained_model`` is as there, and "auto" looks for ``VGG_ILSVRC_19_layers``.
    """

    def __init__(self, pretrained_model: Any = "auto") -> None:
        super().__init__(pretrained_model, 19)

    @property
    def functions(self) -> Stages:
        return self._stages(19)
