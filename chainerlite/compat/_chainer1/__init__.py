"""``--chainer1``: the spellings of Chainer 1.24, with their meanings."""

from __future__ import annotations

import sys
from typing import Any

from chainerlite import links as stock_links
from chainerlite.compat import _modules
from chainerlite.compat._chainer1 import functions, links, training, variable


def enable() -> None:
    variable.patch()
    training.patch()
    links.patch()
    layers = links.adapted()
    _modules.overlay("links", layers)
    _modules.overlay("functions", functions.adapted(layers))
    _modules.overlay(
        "initializers", {"init_weight": links.init_weight, "_get_initializer": links.scaled}
    )
    sys.modules["chainer.functions.caffe"] = stock_links.caffe
    flags = {"Flag": variable.Flag, **variable.Flag.__members__}
    files: Any = {"flag": flags, "function_set": {"FunctionSet": links.FunctionSet}}
    names = {**flags, "FunctionSet": links.FunctionSet, "init_weight": links.init_weight}
    for name, contents in files.items():
        names[name] = sys.modules[f"chainer.{name}"] = type(sys)(f"chainer.{name}")
        vars(names[name]).update(contents)
    _modules.overlay("", names)
    vars(_modules.module_at(""))["__version__"] = "1.24.0"
