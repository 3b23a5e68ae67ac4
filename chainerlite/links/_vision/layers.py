"""What the classifiers share: named layers, features, predictions and finding their weights."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable, no_backprop_mode
from chainerlite._errors import refuse_removed
from chainerlite.configuration import using_config
from chainerlite.dataset import get_dataset_directory
from chainerlite.link._chain import Chain
from chainerlite.links._vision.images import crops, prepared

Stages: TypeAlias = Mapping[str, list[Callable[..., Any]]]


def cached_weights(call: str, name: str) -> str:
    """Returns the path of a file that Chainer has converted and left in its cache."""
    folder = get_dataset_directory(os.path.join("pfnet", "chainer", "models"), False)
    path = os.path.join(folder, name)
    if not os.path.exists(path):
        raise FileNotFoundError(
            f"{call}: needs the weights that Chainer converted from Caffe, and neither downloads "
            f"nor converts them; put that file at {path}, or give its path as pretrained_model, "
            "or None for random weights"
        )
    return path


class NamedLayers(Chain):
    """A classifier that can return the output of any of its layers."""

    _mean_pixel: ClassVar[tuple[float, float, float]]
    _feature_layer: ClassVar[str]

    @property
    def functions(self) -> Stages:
        """The name of each layer in order, with the functions and links that it applies."""
        raise NotImplementedError(f"{type(self).__name__} must define the property `functions`")

    @property
    def available_layers(self) -> list[str]:
        """The names that `forward` and `extract` take."""
        return list(self.functions)

    def forward(
        self, x: Operand, layers: Iterable[str] | None = None, **removed: Any
    ) -> dict[str, Variable]:
        """Returns the outputs of ``layers``, or of "prob", and computes no further than those."""
        refuse_removed(type(self).__name__, removed)
        if isinstance(layers, str):
            layers = [layers]
        wanted, outputs = {"prob"} if layers is None else set(layers), dict[str, Variable]()
        for name, steps in self.functions.items():
            if len(outputs) == len(wanted):
                break
            for step in steps:
                x = step(x)
            if name in wanted:
                outputs[name] = x
        return outputs

    def extract(
        self,
        images: Iterable[Any],
        layers: Iterable[str] | None = None,
        size: Any = (224, 224),
        **removed: Any,
    ) -> dict[str, Variable]:
        """`forward` for pictures, which it prepares. The default layer is the last of features.

        It keeps the current mode, so set ``train`` to False for features that repeat.
        """
        refuse_removed("extract", removed)
        x = self._as_input(self._prepared_batch("extract", images, size))
        return self(x, layers=[self._feature_layer] if layers is None else layers)

    def predict(self, images: Iterable[Any], oversample: bool = True) -> Variable:
        """Returns the probability of each class for pictures, in test mode and with no graph.

        With ``oversample`` it is the mean over ten crops, and otherwise that of the middle one.
        """
        x = crops(self._prepared_batch("predict", images, (256, 256)), 224, oversample)
        with no_backprop_mode(), using_config("train", False):
            y = self(self._as_input(x), layers=["prob"])["prob"]
            return F.sum(y.reshape(-1, 10, *y.shape[1:]), axis=1) / 10 if oversample else y

    def _prepared_batch(self, call: str, images: Iterable[Any], size: Any) -> np.ndarray:
        arrays = [prepared(image, size, self._mean_pixel) for image in images]
        if len(shapes := {array.shape[1:] for array in arrays}) != 1:
            raise ValueError(f"{call}: needs images of one size, got {sorted(shapes) or 'none'}")
        return np.stack(arrays)

    def _as_input(self, x: np.ndarray) -> Variable:
        return Variable(self._location.send(x))
