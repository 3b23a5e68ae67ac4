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
        """Converts Caffe's weights for this network to an ``.npz`` file, which loads faster.

        Args:
            path_caffemodel: The ``.caffemodel`` file to read.
            path_npz: The file to write.
            *args: Any arguments of the class that follow ``pretrained_model``.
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
        """A mapping from the name of each layer, in order, to the list of calls that it makes."""
        raise NotImplementedError(f"{type(self).__name__} must define the property `functions`")

    @property
    def available_layers(self) -> list[str]:
        """The names that `forward` and `extract` take."""
        return list(self.functions)

    def forward(
        self, x: Operand, layers: Iterable[str] | None = None, **removed: Any
    ) -> dict[str, Variable]:
        """Returns a dictionary with the outputs of the wanted layers, by their names.

        Args:
            x: Prepared images (N, 3, 224, 224): BGR values from 0 to 255, less the mean of each
                channel. `extract` and `predict` prepare images for you.
            layers: Names from `available_layers`. It computes no further than those. None means
                "prob", the probabilities (N, 1000).
        """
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
        """Prepares images and returns the outputs of some layers, as `forward` does.

        It keeps the current mode, so turn ``config.train`` off for features that repeat.

        Args:
            images: PIL images, or RGB arrays (H, W, 3) or (3, H, W) with values from 0 to 255. Grey
                images will do too.
            layers: Names from `available_layers`. None means the last layer before the scores,
                which is "fc7" in a VGG network and otherwise "pool5".
            size: The width and height to resize each image to, or None to keep its own.
        """
        refuse_removed("extract", removed)
        x = self._as_input(self._prepared_batch("extract", images, size))
        return self(x, layers=[self._feature_layer] if layers is None else layers)

    def predict(self, images: Iterable[Any], oversample: bool = True) -> Variable:
        """Returns the probabilities (N, 1000) of the classes, in test mode and with no graph.

        Args:
            images: As in `extract`. Each is resized to 256 by 256, and cropped to 224 by 224.
            oversample: Take the mean over ten crops: the four corners, the middle, and their mirror
                images. Otherwise only the middle is used.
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
