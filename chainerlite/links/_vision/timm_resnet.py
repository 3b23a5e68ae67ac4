"""Residual networks (He et al., 2015), with the layers and names of timm and torchvision."""

from __future__ import annotations

import functools
import os
from typing import Any, ClassVar

from chainerlite import functions as F, initializers
from chainerlite._autograd import Operand, Variable
from chainerlite._errors import expect_count
from chainerlite._io.files import finding
from chainerlite.link._chain import Chain
from chainerlite.link._sequential import Sequential
from chainerlite.links._linear import Linear
from chainerlite.links._vision import resnet
from chainerlite.links._vision.pretrained import Preparation, files_of
from chainerlite.serializers import _any_format, load_safetensors, pytorch_names
from chainerlite.transforms import Compose

_unit = functools.partial(resnet._unit, eps=1e-5)


class ResidualBlock(Chain):
    """Convolutions added to their input. ``layers`` has the channels, size and stride of each."""

    def __init__(self, inputs: int, layers: list[tuple[int, int, int]], initialW: Any) -> None:
        super().__init__()
        self.depth, channels, stride = len(layers), inputs, max(each[2] for each in layers)
        with self.init_scope():
            for i, layer in enumerate(layers, 1):
                convolution, normalization = _unit(channels, *layer, initialW)
                setattr(self, f"conv{i}", convolution)
                setattr(self, f"bn{i}", normalization)
                channels = layer[0]
            is_projected = stride > 1 or channels != inputs
            shortcut = _unit(inputs, channels, 1, stride, initialW) if is_projected else ()
            self.downsample = Sequential(*shortcut) if shortcut else None

    def forward(self, x: Operand) -> Variable:
        h = x
        for i in range(1, self.depth + 1):
            h = getattr(self, f"bn{i}")(getattr(self, f"conv{i}")(F.relu(h) if i > 1 else h))
        return F.relu(h + (x if self.downsample is None else self.downsample(x)))


class _ResNet(Chain):
    _counts: ClassVar[tuple[int, ...]]
    _name_on_hub: ClassVar[str]
    _has_bottlenecks = False

    def __init__(self, pretrained_model: Any = "auto", n_classes: int | None = None) -> None:
        super().__init__()
        call, file, config = type(self).__name__, None, None
        if n_classes is not None:
            expect_count(call, "n_classes", n_classes)
        if pretrained_model is not None:
            source = self._name_on_hub if pretrained_model == "auto" else pretrained_model
            file, config = files_of(call, source)
        self._preparation = list[Any](Preparation.read(config) if config else Preparation())
        channels = self._add_features(initializers.Zero() if file else initializers.HeNormal())
        classes = self._load(os.fspath(file), channels) if file else None
        if classes is None or n_classes not in (None, classes):
            self._add_head(channels, n_classes or 1000, None)

    def _add_head(self, channels: int, classes: int, initialW: Any) -> None:
        with self.init_scope():
            self.fc = Linear(channels, classes, initialW=initialW)

    def _add_features(self, initialW: Any) -> int:
        channels = 64
        with self.init_scope():
            self.conv1, self.bn1 = _unit(3, channels, 7, 2, initialW)
            for stage, count in enumerate(self._counts):
                width, blocks = 64 << stage, Sequential()
                for stride in [2 if stage else 1] + [1] * (count - 1):
                    layers = [(width, 3, stride), (width, 3, 1)]
                    if self._has_bottlenecks:
                        layers = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
                    blocks.append(ResidualBlock(channels, layers, initialW))
                    channels = layers[-1][0]
                setattr(self, f"layer{stage + 1}", blocks)
        return channels

    def _load(self, file: str, channels: int) -> int:
        """Returns the number of the file's classes."""
        with finding(file), _any_format.reading(file) as stored:
            key = next((key for key in ("fc.bias", "fc/b") if key in stored), None)
            if key is None:
                raise ValueError(
                    f"{type(self).__name__}: {file!r} needs the key 'fc.bias' or 'fc/b', as when "
                    "the network alone is saved; convert a .pth with safetensors.torch.save_file"
                )
            classes = stored.read(key, None).size
        self._add_head(channels, classes, initializers.Zero())
        if key == "fc.bias":
            load_safetensors(file, self, names=pytorch_names)
        else:
            _any_format.load(file, self, refuse_unused=True)
        return classes

    def preprocessing(self, train: bool = False, size: int | None = None) -> Compose:
        """Returns the transform from an image to an input (3, size, size) of this network.

        The transform also takes an example with an image in it, so it can go to a
        `TransformDataset`. It resizes, crops the middle and normalizes, by the settings in the
        ``config.json`` beside a ``model.safetensors``. Weights without one get torchvision's
        settings: bilinear resizing to 256, the middle 224, and ImageNet's mean and deviation.
        Saving a network does not save these settings.

        Args:
            train: Crop a random part instead, and mirror it at random.
            size: The height and width of the result, or None for those of the settings.
        """
        return Preparation(*self._preparation).transform(train, size)

    def features(self, x: Operand) -> Variable:
        """Returns what the last layer takes, for prepared images ``x`` (N, 3, H, W).

        That is (N, 512) in `ResNet18` and `ResNet34`, and (N, 2048) in `ResNet50`.
        """
        h = F.max_pooling_2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1, cover_all=False)
        for stage in range(1, 5):
            h = getattr(self, f"layer{stage}")(h)
        return F.mean(h, (2, 3))

    def forward(self, x: Operand) -> Variable:
        """Returns the logits (N, n_classes) of prepared images ``x`` (N, 3, H, W)."""
        return self.fc(self.features(x))


class ResNet18(_ResNet):
    """A pretrained residual network of 18 layers that classifies images (He et al., 2015).

    It has the layers of timm and torchvision under their names: ``conv1``, ``bn1``, the stages
    ``layer1`` to ``layer4``, and ``fc``. Prepare its images with `preprocessing`. Weights from the
    Hugging Face hub need ``chainerlite[hub]``, and are downloaded once into the hub's cache.

    Args:
        pretrained_model: Where the weights come from. "auto" is ``timm/resnet18.a1_in1k`` on the
            hub. It may also be another name there, a folder with a ``model.safetensors``, a
            safetensors file with PyTorch's names, or a file that this network was saved to. A file
            or folder comes before a name on the hub. None gives random weights, with filters from
            `HeNormal`.
        n_classes: The number of scores to give. None takes that of the weights, or 1,000 for random
            ones. If it differs from that of the weights, ``fc`` is a new `Linear` layer.

    >>> net = L.ResNet18(None, n_classes=3)
    >>> net(np.ones((2, 3, 32, 32), np.float32)).shape
    (2, 3)
    """

    _counts = 2, 2, 2, 2
    _name_on_hub = "timm/resnet18.a1_in1k"


class ResNet34(_ResNet):
    """`ResNet18` with 34 layers.

    ``pretrained_model`` and ``n_classes`` are as there, and "auto" is ``timm/resnet34.a1_in1k``.
    """

    _counts = 3, 4, 6, 3
    _name_on_hub = "timm/resnet34.a1_in1k"


class ResNet50(_ResNet):
    """`ResNet18` with 50 layers, in bottleneck blocks that end in 2,048 features.

    ``pretrained_model`` and ``n_classes`` are as there, and "auto" is ``timm/resnet50.a1_in1k``.
    """

    _counts = 3, 4, 6, 3
    _name_on_hub = "timm/resnet50.a1_in1k"
    _has_bottlenecks = True
