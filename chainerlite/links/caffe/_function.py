"""A Caffe network as a link."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from chainerlite._autograd import Operand, Variable
from chainerlite._errors import listed, refuse_removed
from chainerlite._io.blame import blaming
from chainerlite.configuration import config, using_config
from chainerlite.link._chain import Chain
from chainerlite.link._link import Link
from chainerlite.links.caffe._layers import LAYERS
from chainerlite.links.caffe._reading import array_of, layers_of


class CaffeFunction(Chain):
    """A network that Caffe saved, as a link that can predict and be trained further.

    A layer with weights becomes a child link under the layer's name, such as ``net["conv1"]``, and
    starts from the values in the file. Caffe calls the arrays between layers blobs, and `forward`
    takes and returns them by name::

        net = CaffeFunction("bvlc_reference_caffenet.caffemodel")
        with chainer.using_config("train", False):
            (scores,) = net({"data": x}, ["fc8"])

    It can run layers of the types AbsVal, BatchNorm, Concat, Convolution, Deconvolution, Dropout,
    Eltwise, InnerProduct, LRN, Pooling, PReLU, ReLU, Reshape, Scale, Sigmoid, Slice, Softmax,
    SoftmaxWithLoss, Split and TanH. Any other layer gives a warning as it is loaded, and an error
    if an output depends on it. So do stochastic pooling, LRN within a channel, and an InnerProduct
    or SoftmaxWithLoss along another axis than 1.

    Args:
        model_path: The path of a binary ``.caffemodel`` file. No ``.prototxt`` is needed.

    Attributes:
        layers: For each layer in order, its name and the names of its input and output blobs.
        variables: Every blob of the last call, by its name.
    """

    _fixed: frozenset[str] = frozenset()  # the normalizations that always use their averages

    def __init__(self, model_path: Any) -> None:
        super().__init__()
        self.forwards: dict[str, Callable[..., Any]] = {}
        self.layers: list[tuple[str, list[str], list[str]]] = []
        self.split_map: dict[str, str] = {}
        kinds = ArithmeticError, LookupError, TypeError, ValueError
        for kind, layer in layers_of(model_path):
            where = f"CaffeFunction: {model_path}, {kind} layer {layer.name!r}: "
            bottom = [self.split_map.get(name, name) for name in layer.bottom]
            if kind == "Split" and bottom:
                self.split_map |= dict.fromkeys(layer.top, bottom[0])
            elif bottom or kind in LAYERS:  # what has no input is a source of data
                self.layers.append((layer.name, bottom, list(layer.top)))
                try:
                    with blaming(where, kinds=kinds, into=(ValueError,)):
                        self._add(kind, layer)
                except NotImplementedError as error:
                    warnings.warn(f"{where}it is left out, as {error}", stacklevel=2)

    def _add(self, kind: str, layer: Any) -> None:
        if kind not in LAYERS:
            raise NotImplementedError("that type is not supported")
        self.forwards[layer.name] = made = LAYERS[kind](layer, *map(array_of, layer.blobs))
        if isinstance(made, Link):
            with self.init_scope():
                setattr(self, layer.name, made)
        if kind == "BatchNorm" and layer.batch_norm_param.use_global_stats:
            self._fixed |= {layer.name}

    def forward(
        self,
        inputs: Mapping[str, Operand],
        outputs: Iterable[str],
        disable: Iterable[str] = (),
        **removed: Any,
    ) -> tuple[Variable, ...]:
        """Runs every layer whose inputs are at hand, and returns a tuple of the wanted blobs.

        Args:
            inputs: The blobs to start from, by name, such as ``{"data": x}``. They may be those of
                a layer in the middle.
            outputs: The names of the blobs to return.
            disable: The names of layers to skip.
        """
        refuse_removed("CaffeFunction", removed)
        blobs, disabled, lost = dict(inputs), set(disable), dict[str, str]()
        for name, bottom, top in self.layers:
            if name in disabled:
                continue
            if cause := next((lost[each] for each in bottom if each in lost), None):
                lost |= dict.fromkeys(top, cause)
            elif not all(each in blobs for each in bottom):
                continue
            elif name not in self.forwards:  # even in place, its result is not its input
                lost |= dict.fromkeys(top, name)
            else:
                run = self[name] if name in self._children else self.forwards[name]
                with using_config("train", config.train and name not in self._fixed):
                    ys = run(*[blobs[each] for each in bottom])
                blobs.update(zip(top, ys if isinstance(ys, tuple | list) else [ys], strict=False))
        self.variables = blobs = {name: y for name, y in blobs.items() if name not in lost}
        for name in (outputs := list(outputs)):
            if name in lost:
                raise NotImplementedError(
                    f"CaffeFunction: {name!r} needs the layer {lost[name]!r}, which was left out; "
                    "to do without it, name it in disable"
                )
            if name not in blobs:
                raise KeyError(f"CaffeFunction: needs outputs among {listed(blobs)}, got {name!r}")
        return tuple(blobs[name] for name in outputs)
