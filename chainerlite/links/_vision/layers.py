"""What the classifiers share: named layers, features, predictions and finding their weights."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable, no_backprop_mode
from chainerlite._errors import refuse_removed
from chainerlite._io.blame import blaming
from chainerlite._io.files import is_path
from chainerlite.configuration import using_config
from chainerlite.dataset import get_dataset_directory
from chainerlite.link._chain import Chain
from chainerlite.links._batch_normalization import BatchNormalization
from chainerlite.links._vision.images import crops, prepared
from chainerlite.serializers import load_npz, save_npz

Stages: TypeAlias = Mapping[str, list[Callable[..., Any]]]


def weights_file(call: str, given: Any, stem: str) -> Any:
    """Returns the file that ``pretrained_model`` names, which may lie in Chainer's cache."""
    if given != "auto" and not (_is_caffes(given) and not os.path.exists(given)):
        return given
    folder = get_dataset_directory(os.path.join("pfnet", "chainer", "models"), False)
    source = f"{stem}.caffemodel" if given == "auto" else given
    paths = [os.path.join(folder, name) for name in (f"{stem}.npz", source)]
    if (path := next(filter(os.path.exists, paths), None)) is None:
        raise FileNotFoundError(
            f"{call}: needs the weights, and does not download them; put them at {paths[0]} or "
            f"{paths[1]}, or give their path as pretrained_model, or None for random weights"
        )
    return path


def _is_caffes(file: Any) -> bool:
    return is_path(file) and os.fsdecode(file).lower().endswith(".caffemodel")


class NamedLayers(Chain):
    """A classifier that can return the output of any of its layers."""

    _mean_pixel: ClassVar[tuple[float, float, float]]
    _feature_layer: ClassVar[str]
    _branches: ClassVar[dict[str, str]] = {}  # the layers that follow another than the one before

    @classmethod
    def convert_caffemodel_to_npz(cls, path_caffemodel: Any, path_npz: Any, *args: Any) -> None:
        """Saves the weights at ``path_caffemodel`` to ``path_npz``, which loads faster.

        ``args`` go to the class, such as the number of layers of `ResNetLayers`.
        """
        (model := cls(None, *args))._load_caffemodel(path_caffemodel)  # type: ignore[call-arg]
        save_npz(path_npz, model, compression=False)

    def _load(self, file: Any) -> None:
        if _is_caffes(file):
            self._load_caffemodel(file)
        elif file:
            load_npz(file, self)

    def _load_caffemodel(self, file: Any) -> None:
        from chainerlite.links.caffe import CaffeFunction  # which imports protobuf

        with warnings.catch_warnings(action="ignore"):  # of layers that only its training had
            source: dict[str, Any] = dict(CaffeFunction(file)._named_children())
        where = f"{type(self).__name__}: {file} is not this network: "
        with blaming(where, kinds=(LookupError, ValueError), into=(ValueError,)):
            for path, link in self.namedlinks():
                if isinstance(link, BatchNormalization):
                    moments, scale = (source[name] for name in self._caffes_names(path))
                    pairs = [(link.gamma, scale.W), (link.beta, scale.bias.b)]
                    link.avg_mean[...], link.avg_var[...] = moments.avg_mean, moments.avg_var
                elif link._params:
                    (layer,) = (source[name] for name in self._caffes_names(path))
                    pairs = [(vars(link)[name], vars(layer)[name]) for name in layer._params]
                else:
                    continue
                for param, values in pairs:
                    param.copydata(values)  # type: ignore[union-attr]

    def _caffes_names(self, path: str) -> list[str]:
        """Returns the layer that has a link's weights, or the two that have a normalization's."""
        return [path[1:]]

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
        forks = dict.fromkeys(self._branches.values())
        for name, steps in self.functions.items():
            if len(outputs) == len(wanted):
                break
            x = forks[self._branches[name]] if name in self._branches else x
            for step in steps:
                x = step(x)
            if name in forks:
                forks[name] = x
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
