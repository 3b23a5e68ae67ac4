"""Residual networks (He et al., 2015), with the layers and names of their Caffe models."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from typing import Any

import numpy as np

from chainerlite import functions as F, initializers
from chainerlite._autograd import Operand, Variable
from chainerlite._errors import expect_choice
from chainerlite._io.optional import is_installed
from chainerlite.link._chain import Chain
from chainerlite.links._batch_normalization import BatchNormalization
from chainerlite.links._convolution import Convolution2D
from chainerlite.links._linear import Linear
from chainerlite.links._vision.images import prepared
from chainerlite.links._vision.layers import NamedLayers, Stages, weights_file

available = is_installed("PIL")

_BOTTLENECKS = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def prepare(image: Any, size: Any = (224, 224)) -> np.ndarray:
    """Turns a PIL image or an RGB array into a ResNet's input (3, height, width).

    ``size`` is a width and a height, or None to keep those of the image.
    """
    return prepared(image, size, ResNetLayers._mean_pixel)


def _unit(
    in_channels: int, out_channels: int, ksize: int, stride: Any, initialW: Any, eps: float = 2e-5
) -> tuple[Convolution2D, BatchNormalization]:
    convolution = Convolution2D(
        in_channels, out_channels, ksize, stride, ksize // 2, nobias=True, initialW=initialW
    )
    return convolution, BatchNormalization(out_channels, eps=eps)


def _residual(block: BottleneckA | BottleneckB, x: Operand) -> Variable:
    h = F.relu(block.bn1(block.conv1(x)))
    h = F.relu(block.bn2(block.conv2(h)))
    return block.bn3(block.conv3(h))


class BottleneckA(Chain):
    """Convolutions of size 1, 3 and 1, added to a projection of the input.

    The stride is in the first of them, or with ``downsample_fb`` in the second.
    """

    def __init__(
        self,
        in_channels: int,
        mid_channels: int,
        out_channels: int,
        stride: Any = 2,
        initialW: Any = None,
        downsample_fb: bool = False,
    ) -> None:
        super().__init__()
        first, second = (1, stride) if downsample_fb else (stride, 1)
        with self.init_scope():
            self.conv1, self.bn1 = _unit(in_channels, mid_channels, 1, first, initialW)
            self.conv2, self.bn2 = _unit(mid_channels, mid_channels, 3, second, initialW)
            self.conv3, self.bn3 = _unit(mid_channels, out_channels, 1, 1, initialW)
            self.conv4, self.bn4 = _unit(in_channels, out_channels, 1, stride, initialW)

    def forward(self, x: Operand) -> Variable:
        return F.relu(_residual(self, x) + self.bn4(self.conv4(x)))


class BottleneckB(Chain):
    """Convolutions of size 1, 3 and 1, added to the input."""

    def __init__(self, in_channels: int, mid_channels: int, initialW: Any = None) -> None:
        super().__init__()
        with self.init_scope():
            self.conv1, self.bn1 = _unit(in_channels, mid_channels, 1, 1, initialW)
            self.conv2, self.bn2 = _unit(mid_channels, mid_channels, 3, 1, initialW)
            self.conv3, self.bn3 = _unit(mid_channels, in_channels, 1, 1, initialW)

    def forward(self, x: Operand) -> Variable:
        return F.relu(_residual(self, x) + x)


class BuildingBlock(Chain):
    """``n_layers`` links: a `BottleneckA` named ``a``, then `BottleneckB` as ``b1``, ``b2``, ...

    ``n_layer`` is the old name of that argument. Other keywords are ignored, as in Chainer.
    """

    def __init__(
        self,
        n_layers: Any = None,
        in_channels: Any = None,
        mid_channels: Any = None,
        out_channels: Any = None,
        stride: Any = None,
        initialW: Any = None,
        downsample_fb: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        if "n_layer" in kwargs:
            warnings.warn("BuildingBlock: n_layer is now n_layers", DeprecationWarning, 2)
            n_layers = kwargs["n_layer"]
        if n_layers is None:
            raise TypeError("BuildingBlock: needs n_layers, got None")
        self._forward = ["a", *[f"b{i}" for i in range(1, n_layers)]]
        with self.init_scope():
            self.a = BottleneckA(
                in_channels, mid_channels, out_channels, stride, initialW, downsample_fb
            )
            for name in self._forward[1:]:
                setattr(self, name, BottleneckB(out_channels, mid_channels, initialW))

    def forward(self, x: Operand) -> Variable:
        for name in self._forward:
            x = getattr(self, name)(x)
        return x


def _max_pooling_2d(x: Operand) -> Variable:
    return F.max_pooling_2d(x, 3, 2)


def _global_average_pooling_2d(x: Operand) -> Variable:
    """Detectors import this by name."""
    return F.average_pooling_2d(x, x.shape[2:]).reshape(x.shape[:2])


class ResNetLayers(NamedLayers):
    """A ResNet of 50, 101 or 152 layers for ImageNet's 1,000 classes.

    ``n_layers`` is one of those numbers. The other arguments are as in `ResNet50Layers`.
    """

    _mean_pixel = 103.063, 115.903, 123.152
    _feature_layer = "pool5"

    def __init__(self, pretrained_model: Any, n_layers: int, downsample_fb: bool = False) -> None:
        super().__init__()
        call, file = type(self).__name__, pretrained_model
        expect_choice(call, "n_layers", n_layers, *_BOTTLENECKS)
        file = weights_file(call, file, f"ResNet-{n_layers}-model")
        initialW = initializers.Zero() if file else initializers.HeNormal()
        counts = _BOTTLENECKS[n_layers]
        with self.init_scope():
            self.conv1 = Convolution2D(3, 64, 7, 2, 3, initialW=initialW)
            self.bn1 = BatchNormalization(64)
            self.res2 = BuildingBlock(counts[0], 64, 64, 256, 1, initialW, downsample_fb)
            self.res3 = BuildingBlock(counts[1], 256, 128, 512, 2, initialW, downsample_fb)
            self.res4 = BuildingBlock(counts[2], 512, 256, 1024, 2, initialW, downsample_fb)
            self.res5 = BuildingBlock(counts[3], 1024, 512, 2048, 2, initialW, downsample_fb)
            # Chainer draws these even before a load, and a seeded run's later draws depend on it.
            self.fc6 = Linear(2048, 1000)
        self._load(file)

    def _caffes_names(self, path: str) -> list[str]:
        if not path.startswith("/res"):
            return {"/conv1": ["conv1"], "/bn1": ["bn_conv1", "scale_conv1"]}.get(path, ["fc1000"])
        _, stage, block, layer = path.split("/")
        # ResNet-50 has a letter for each block, and so have the short stages of the others.
        if len(self.res4._forward) == 6 or len(self[stage]._forward) == 3:
            block = "abcdef"[self[stage]._forward.index(block)]
        name = f"{stage[3:]}{block}_branch{['2a', '2b', '2c', '1'][int(layer[-1]) - 1]}"
        return [f"res{name}"] if layer.startswith("conv") else [f"bn{name}", f"scale{name}"]

    @property
    def functions(self) -> Stages:
        return OrderedDict(
            conv1=[self.conv1, self.bn1, F.relu],
            pool1=[_max_pooling_2d],
            res2=[self.res2],
            res3=[self.res3],
            res4=[self.res4],
            res5=[self.res5],
            pool5=[_global_average_pooling_2d],
            fc6=[self.fc6],
            prob=[F.softmax],
        )


class ResNet50Layers(ResNetLayers):
    """The ResNet of 50 layers for ImageNet's 1,000 classes, as in Caffe (He et al., 2015).

    Its layers are ``conv1``, ``pool1``, the stages ``res2`` to ``res5``, the 2,048 features
    ``pool5``, the scores ``fc6``, and ``prob``. Use it for weights from Chainer or Caffe.
    `ResNet50` has the layout of timm and torchvision, and downloads its weights.

    Args:
        pretrained_model: An ``.npz`` or ``.caffemodel`` file, or None for random weights, with
            filters from `HeNormal`. "auto" looks for ``ResNet-50-model`` with either suffix in
            ``pfnet/chainer/models`` under `get_dataset_root`, and downloads nothing.
        downsample_fb: Put a block's stride in its 3 by 3 convolution, and not in its first.
    """

    def __init__(self, pretrained_model: Any = "auto", downsample_fb: bool = False) -> None:
        super().__init__(pretrained_model, 50, downsample_fb)


class ResNet101Layers(ResNetLayers):
    """`ResNet50Layers` with 101 layers.

    ``pretrained_model`` and ``downsample_fb`` are as there, and "auto" looks for
    ``ResNet-101-model``.
    """

    def __init__(self, pretrained_model: Any = "auto", downsample_fb: bool = False) -> None:
        super().__init__(pretrained_model, 101, downsample_fb)


class ResNet152Layers(ResNetLayers):
    """`ResNet50Layers` with 152 layers.

    ``pretrained_model`` and ``downsample_fb`` are as there, and "auto" looks for
    ``ResNet-152-model``.
    """

    def __init__(self, pretrained_model: Any = "auto", downsample_fb: bool = False) -> None:
        super().__init__(pretrained_model, 152, downsample_fb)
