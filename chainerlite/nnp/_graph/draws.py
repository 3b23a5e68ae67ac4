"""Fills generator variables, and parameters that a file lacks, as their declarations say."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np

from chainerlite.backend._arrays import Shape
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._files.parameter_files import Stored
from chainerlite.nnp._graph.graph import Graph
from chainerlite.nnp._limits import count_values, expect_room

_SCALED = re.compile(
    r"(Normal|Uniform)(Affine|Convolution|CLConv)(Glorot|HeForward|HeBackward|He)?"
)


def draw(kind: str, multiplier: float, shape: Shape) -> np.ndarray:
    return np.asarray(multiplier * _unit(kind, shape), np.float32)


def _unit(kind: str, shape: Shape) -> np.ndarray:
    match kind:
        case "Constant":
            return np.ones(shape, np.float32)
        case "Normal":
            return np.random.standard_normal(shape)
        case "Uniform":
            return np.random.uniform(-1, 1, shape)
        case "Range":
            return np.broadcast_to(np.arange(shape[-1]), shape) if shape else np.zeros(())
    if not (match := _SCALED.fullmatch(kind)) or len(shape) < 2:
        raise NnpError(f"{kind!r} is no way to fill shape {shape}")
    distribution, layer, rule = match.groups()
    fan_in, fan_out = _fans(layer, shape)
    fans = {"Glorot": fan_in + fan_out, "HeBackward": fan_out}.get(rule, fan_in)
    variance = 2 / max(fans, 1)
    return _unit(distribution, shape) * math.sqrt(
        variance * (3 if distribution == "Uniform" else 1)
    )


def _fans(layer: str, shape: Shape) -> tuple[int, int]:
    first, rest = shape[0], math.prod(shape[1:])
    if layer == "Affine":
        return first, rest
    return rest, first * math.prod(shape[1:-1] if layer == "CLConv" else shape[2:])


def initial_values(graph: Graph, names: Sequence[str], limit: int) -> dict[str, Stored]:
    shapes = {name: graph.variables[name].shape for name in names}
    expect_room((sum(map(count_values, shapes.values())),), limit)
    values = {}
    for name, shape in shapes.items():
        kind, multiplier = graph.variables[name].initializer
        if not kind:
            kind, multiplier = _usual_initializer(name, shape)
        with blaming(f"parameter {name!r}", ValueError):
            values[name] = Stored(draw(kind, multiplier, shape), need_grad=True)
    return values


def _usual_initializer(name: str, shape: Shape) -> tuple[str, float]:
    """Chooses for a parameter that declares none, as those that nnabla's Python API saves."""
    leaf = name.rpartition("/")[2]
    if leaf in ("gamma", "var"):
        return "Constant", 1
    if leaf in ("b", "bias", "beta", "mean") or len(shape) < 2:
        return "Constant", 0
    return ("UniformAffineGlorot" if len(shape) == 2 else "UniformConvolutionGlorot"), 1
