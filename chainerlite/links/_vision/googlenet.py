"""GoogLeNet (Szegedy et al., 2015), with the layers of Berkeley's Caffe model."""

from __future__ import annotations

from collections import OrderedDict
from functools import partial
from typing import Any, ClassVar

import numpy as np

from chainerlite import functions as F, initializers
from chainerlite._io.optional import is_installed
from chainerlite.links._convolution import Convolution2D
from chainerlite.links._inception import Inception
from chainerlite.links._linear import Linear
from chainerlite.links._vision.images import prepared
from chainerlite.links._vision.layers import NamedLayers, Stages, weights_file

available = is_installed("PIL")

_BLOCKS = {
    "3a": (192, 64, 96, 128, 16, 32, 32),
    "3b": (256, 128, 128, 192, 32, 96, 64),
    "4a": (480, 192, 96, 208, 16, 48, 64),
    "4b": (512, 160, 112, 224, 24, 64, 64),
    "4c": (512, 128, 128, 256, 24, 64, 64),
    "4d": (512, 112, 144, 288, 32, 64, 64),
    "4e": (528, 256, 160, 320, 32, 128, 128),
    "5a": (832, 256, 160, 320, 32, 128, 128),
    "5b": (832, 384, 192, 384, 48, 128, 128),
}
_IN_CAFFE = dict(
    pair.split(":")
    for pair in """conv1:conv1/7x7_s2 conv2_reduce:conv2/3x3_reduce conv2:conv2/3x3
    loss3_fc:loss3/classifier loss1_conv:loss1/conv loss1_fc1:loss1/fc loss1_fc2:loss1/classifier
    loss2_conv:loss2/conv loss2_fc1:loss2/fc loss2_fc2:loss2/classifier /conv1:1x1 /proj3:3x3_reduce
    /conv3:3x3 /proj5:5x5_reduce /conv5:5x5 /projp:pool_proj""".split()
)


def prepare(image: Any, size: Any = (224, 224)) -> np.ndarray:
    """Turns a PIL image or an RGB array into GoogLeNet's input (3, height, width).

    ``size`` is a width and a height, or None to keep those of the image.
    """
    return prepared(image, size, GoogLeNet._mean_pixel)


class GoogLeNet(NamedLayers):
    """GoogLeNet for ImageNet's 1,000 classes (Szegedy et al., 2015).

    It has the layers of Berkeley's Caffe model: three convolutions, nine `Inception` blocks from
    ``inception_3a`` to ``inception_5b``, and then ``pool5``, the scores ``loss3_fc`` and ``prob``.
    The layers ``loss1_fc2`` and ``loss2_fc2`` give the scores of the two side classifiers.

    Args:
        pretrained_model: An ``.npz`` or ``.caffemodel`` file, or None for random weights, from
            `LeCunNormal` in the blocks and `LeCunUniform` elsewhere. "auto" looks for
            ``bvlc_googlenet`` with either suffix in ``pfnet/chainer/models`` under
            `get_dataset_root`, and downloads nothing.
    """

    _mean_pixel = 104.0, 117.0, 123.0
    _feature_layer = "pool5"
    _branches: ClassVar = {"loss1_fc2": "inception_4a", "loss2_fc2": "inception_4d"}

    def __init__(self, pretrained_model: Any = "auto") -> None:
        super().__init__()
        file = weights_file("GoogLeNet", pretrained_model, "bvlc_googlenet")
        W = initializers.Zero() if file else initializers.LeCunUniform()
        with self.init_scope():
            self.conv1 = Convolution2D(3, 64, 7, 2, 3, initialW=W)
            self.conv2_reduce = Convolution2D(64, 64, 1, initialW=W)
            self.conv2 = Convolution2D(64, 192, 3, 1, 1, initialW=W)
            for name, channels in _BLOCKS.items():
                setattr(self, f"inc{name}", Inception(*channels))
            self.loss3_fc = Linear(1024, 1000, initialW=W)
            for i, inputs in (1, 512), (2, 528):
                setattr(self, f"loss{i}_conv", Convolution2D(inputs, 128, 1, initialW=W))
                setattr(self, f"loss{i}_fc1", Linear(2048, 1024, initialW=W))
                setattr(self, f"loss{i}_fc2", Linear(1024, 1000, initialW=W))
        self._load(file)

    def _caffes_names(self, path: str) -> list[str]:
        if path.startswith("/inc"):
            return [f"inception_{path[4:6]}/{_IN_CAFFE[path[6:]]}"]
        return [_IN_CAFFE[path[1:]]]

    @property
    def functions(self) -> Stages:
        pool = partial(F.max_pooling_2d, ksize=3, stride=2)
        normalize = partial(F.local_response_normalization, n=5, k=1, alpha=1e-4 / 5)
        stages: Any = OrderedDict(
            conv1=[self.conv1, F.relu],
            pool1=[pool, normalize],
            conv2_reduce=[self.conv2_reduce, F.relu],
            conv2=[self.conv2, F.relu, normalize],
        )
        for name in _BLOCKS:
            stages.setdefault(f"pool{int(name[0]) - 1}", [pool])
            stages[f"inception_{name}"] = [self[f"inc{name}"]]
        stages["pool5"] = [partial(F.average_pooling_2d, ksize=7, stride=1)]
        stages["loss3_fc"] = [partial(F.dropout, ratio=0.4), self.loss3_fc]
        stages["prob"] = [F.softmax]
        for side in "loss1", "loss2":
            conv, fc1, fc2 = (self[f"{side}_{name}"] for name in ("conv", "fc1", "fc2"))
            shrink = partial(F.average_pooling_2d, ksize=5, stride=3)
            stages[f"{side}_fc2"] = [shrink, conv, F.relu, fc1, F.relu, fc2]
        return stages
