"""Turns a converted graph into ONNX's messages, and writes them."""

from __future__ import annotations

import hashlib
import os
from typing import Any

import numpy as np

from chainerlite._io.files import is_path, replacing
from chainerlite._io.optional import needing
from chainerlite._version import __version__
from chainerlite.onnx._builder import Tensor
from chainerlite.onnx._conversion import Conversion
from chainerlite.onnx._sizes import Size

with needing("onnx.export", "onnx"):
    import onnx
    from onnx import helper, numpy_helper

_MOST_BYTES = 2**31 - 2**26  # of weights in one message, which leaves room for the nodes
_LEAST_EXTERNAL = 1024  # bytes. Shape inference has to see the small constants.
_ALIGNMENT = 4096  # so that a runtime can map the weights


def _attribute(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return helper.np_dtype_to_tensor_dtype(value)
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value


def _described(x: Tensor, axes: dict[Size, str]) -> Any:
    shape = [axes.get(n) if isinstance(n, Size) else n for n in x.shape]
    return helper.make_tensor_value_info(x.name, _attribute(x.dtype), shape)


def written(
    found: Conversion, axes: dict[Size, str], name: str, opset_version: int, filename: Any
) -> Any:
    """Returns the ModelProto, which it has checked and, with a ``filename``, saved."""
    needed, nodes = {y.name for y in found.outputs}, []
    for op_type, inputs, outputs, attributes in reversed(found.builder._nodes):
        if not needed.isdisjoint(outputs):
            needed.update(inputs)
            given = {key: _attribute(value) for key, value in attributes.items()}
            nodes.append(helper.make_node(op_type, inputs, outputs, outputs[0], **given))
    arrays = {key: x for key, x in found.builder._arrays.items() if key in needed}
    large = {key: x for key, x in arrays.items() if x.nbytes >= _LEAST_EXTERNAL}
    takes, gives = ([_described(x, axes) for x in each] for each in (found.inputs, found.outputs))
    small = [numpy_helper.from_array(x, key) for key, x in arrays.items() if key not in large]
    model = helper.make_model_gen_version(
        helper.make_graph(nodes[::-1], name, takes, gives, small),
        opset_imports=[helper.make_opsetid("", opset_version)],
        producer_name="chainerlite",
        producer_version=__version__,
    )
    _check(model, large)
    if sum(x.nbytes for x in arrays.values()) > _MOST_BYTES:
        _write_beside(model, large, filename)
    else:
        model.graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in large.items())
    if filename is not None:
        with replacing(filename) as file:
            file.write(model.SerializeToString())
    return model


def _check(model: Any, large: dict[str, np.ndarray]) -> None:
    """The weights stand in as inputs, so that they are not copied."""
    count = len(inputs := model.graph.input)
    for name, x in large.items():
        inputs.append(helper.make_tensor_value_info(name, _attribute(x.dtype), x.shape))
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(f"ONNX does not accept the graph: {error}") from error
    del inputs[count:]


def _write_beside(model: Any, large: dict[str, np.ndarray], filename: Any) -> None:
    """The file is named for its contents, so an older model never finds newer weights in it."""
    if not is_path(filename):
        raise ValueError(f"a model of over 2 GiB needs a path as its filename, got {filename!r}")
    large, digest = {name: np.ascontiguousarray(x) for name, x in large.items()}, hashlib.sha256()
    for x in large.values():
        digest.update(b"%d:" % x.nbytes)
        digest.update(x.data)
    path = f"{os.fspath(filename)}.{digest.hexdigest()[:12]}.data"
    with replacing(path) as file:
        for name, x in large.items():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            tensor = model.graph.initializer.add(name=name, dims=x.shape)
            tensor.data_type, tensor.data_location = _attribute(x.dtype), onnx.TensorProto.EXTERNAL
            place = {"location": os.path.basename(path), "offset": file.tell(), "length": x.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(x.data)
