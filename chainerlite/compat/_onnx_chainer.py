"""What ``import onnx_chainer`` gives: its ``export``, on top of chainerlite's."""

from __future__ import annotations

import contextlib
import functools
import os
import warnings
from collections.abc import Mapping
from typing import Any

from chainerlite import onnx
from chainerlite._io.files import replacing
from chainerlite._trace.nesting import flattened
from chainerlite.compat._absent import refuse
from chainerlite.compat._modules import CHAINER_VERSION
from chainerlite.configuration import using_config
from chainerlite.onnx._export import OPSETS
from chainerlite.training.updaters import _call_on_batch

__all__ = ["MAXIMUM_OPSET_VERSION", "MINIMUM_OPSET_VERSION", "export"]
__getattr__ = functools.partial(refuse, "onnx_chainer", __all__)
__path__: list[str] = []  # so that an import from one of its files is explained
__version__ = CHAINER_VERSION

MINIMUM_OPSET_VERSION, MAXIMUM_OPSET_VERSION = OPSETS[0], OPSETS[-1]


def export(
    model: Any,
    args: Any,
    filename: Any = None,
    export_params: bool = True,
    graph_name: str = "Graph",
    save_text: bool = False,
    opset_version: int | None = None,
    input_names: Any = None,
    output_names: Any = None,
    train: bool = False,
    return_named_inout: bool = False,
    external_converters: Any = None,
    external_opset_imports: Any = None,
    input_shapes: Any = None,
    no_testcase: bool = False,
) -> Any:
    """Returns the ModelProto. Without ``input_shapes`` the batch is free if the model allows."""
    for given, asked, cure in (
        ("export_params=False", not export_params, "the file always holds the weights"),
        ("train=True", train, "the file is of the model in test mode"),
        ("return_named_inout", return_named_inout, "read the names from the result's graph"),
        ("external_converters", external_converters, "use chainerlite.onnx.converter"),
        ("external_opset_imports", external_opset_imports, "only ONNX's own operators are written"),
    ):
        if asked:
            raise ValueError(f"onnx_chainer.export: chainerlite has no {given}; {cure}")
    if opset_version is not None and opset_version < OPSETS[0]:
        message = f"onnx_chainer.export: opset {opset_version} is too old, so this is {OPSETS[0]}"
        warnings.warn(message, stacklevel=2)
    if not all(param.is_initialized for param in getattr(model, "params", list)()):
        with using_config("train", False):  # as onnx-chainer's own call of the model would do
            _call_on_batch(model, tuple(args) if isinstance(args, list) else args)
    flattened(args, leaves := list[Any]())
    keys = list(args) if isinstance(args, Mapping) else range(len(leaves))
    if input_names is None:
        input_names = [f"Input_{i}" for i in range(len(leaves))]
    names = _listed(input_names, keys, isinstance(input_names, str))
    call = functools.partial(
        onnx.export,
        model,
        args,
        input_names=names,
        output_names=output_names,
        opset_version=max(opset_version or OPSETS[-1], OPSETS[0]),
    )
    exported, free = None, {}
    if input_shapes is None:
        with contextlib.suppress(ValueError):  # any other cause is raised again below
            exported = call()
    else:
        is_one = isinstance(input_shapes, tuple) and isinstance(input_shapes[0], int | str)
        for name, shape in zip(names, _listed(input_shapes, keys, is_one), strict=True):
            free[name] = {axis: n for axis, n in enumerate(shape) if isinstance(n, str)}
    exported = exported or call(free_batch=False, free_axes=free)
    exported.graph.name = graph_name
    if filename is not None:
        with replacing(filename) as file:
            file.write(exported.SerializeToString())
        if save_text:
            with replacing(f"{os.fspath(filename)}.txt") as file:
                file.write(str(exported).encode())
    return exported


def _listed(given: Any, keys: Any, is_one: bool) -> list[Any]:
    if isinstance(given, Mapping):
        return [given.get(key, key) for key in keys]
    return [given] if is_one else list(given)
