"""``nnabla.parametric_functions``: functions that find their weights in the current scope."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite.backend._arrays import Shape
from chainerlite.compat._nnabla.functions import FUNCTIONS, Arguments, parse, signed
from chainerlite.compat._nnabla.graph import Variable
from chainerlite.compat._nnabla.parameters import get_parameter_or_create, parameter_scope


def _parameter(given: Arguments, name: str, shape: Any, initializer: Any = None) -> Variable:
    is_trained = name not in ("Wb", "alpha", "mean", "var", "t")
    is_free = not given["fix_parameters"]
    found = get_parameter_or_create(name, shape, initializer, is_trained, is_free)
    change = given.get({"W": "apply_w", "b": "apply_b"}.get(name, ""))
    return change(found) if change else found


def _call(name: str, given: Arguments, *inputs: Variable | None) -> Any:
    """Calls the function of that name with those of a layer's arguments that it takes."""
    settings = list(FUNCTIONS[name].__signature__.parameters)[len(inputs) :]
    return FUNCTIONS[name](*inputs, **{key: given[key] for key in settings if key in given})


def _weight_shapes(name: str, given: Arguments) -> tuple[Shape, Shape]:
    """Returns the shapes of the weight and the bias."""
    rest = given["inp"].shape[given["base_axis"] :]
    if name.endswith("affine"):
        outputs = tuple(np.ravel(given["n_outmaps"]).tolist())
        return (math.prod(rest), *outputs), outputs
    kernel, is_last = tuple(given["kernel"]), given.get("channel_last")
    channels = rest[-1 if is_last else 0]
    if name.startswith("depthwise"):
        channels *= given.get("multiplier", 1)
        return (channels, *kernel), (channels // given.get("divisor", 1),)
    outputs = given["outmaps"]
    first, second = (channels, outputs) if name == "deconvolution" else (outputs, channels)
    second //= given["group"]
    return (first, *kernel, second) if is_last else (first, second, *kernel), (outputs,)


def _weighted(name: str, given: Arguments) -> Variable:
    weight, bias = _weight_shapes(name, given)
    inputs = [given["inp"], _parameter(given, "W", weight, given["w_init"])]
    # Where a script brings the weights, the rest start as they do in nnabla.
    zeros = np.zeros if isinstance(given["w_init"], np.ndarray) else lambda shape: None
    if name.startswith("binary"):
        inputs.append(_parameter(given, "Wb", weight, zeros(weight)))
    if name.startswith("binary_weight"):
        inputs.append(_parameter(given, "alpha", bias, zeros(bias)))
    if given["with_bias"]:
        initializer = zeros(bias) if given["b_init"] is None else given["b_init"]
        inputs.append(_parameter(given, "b", bias, initializer))
    return _call(name, given, *inputs)


def _normalization(name: str, given: Arguments) -> Any:
    x, initializers = given["inp"], given["param_init"] or {}
    key = next(each for each in ("axes", "channel_axis", "batch_axis") if each in given)
    axes = np.ravel(given[key]) % x.ndim
    shape = [n if (axis in axes) != (key == "batch_axis") else 1 for axis, n in enumerate(x.shape)]
    names = ["beta", "gamma", "mean", "var"][: 4 if key == "axes" else 2]
    absent = {"beta": given["no_bias"], "gamma": given["no_scale"]}
    more = [
        None if absent.get(n) else _parameter(given, n, shape, initializers.get(n)) for n in names
    ]
    return _call(name, given, x, *more)


def _recurrent(name: str, given: Arguments) -> Any:
    x, (layers, directions, _, units) = given["x"], given["h"].shape
    gates, biases = {"rnn": ((), ()), "gru": ((3,), (4,)), "lstm": ((4,), (4,))}[name]
    shape = directions, *gates, units
    first = _parameter(given, "weight_l0", (*shape, x.shape[2] + units), given["w0_init"])
    later = bias = None
    if layers > 1:
        size = layers - 1, *shape, (directions + 1) * units
        later = _parameter(given, "weight", size, given["w_init"])
    if given["with_bias"]:
        bias = _parameter(given, "bias", (layers, directions, *biases, units), given["b_init"])
    states = [given[each] for each in "hc" if each in given]
    return _call(name, given | {"num_layers": layers}, x, *states, first, later, bias)


def _lstm_cell(name: str, given: Arguments) -> tuple[Variable, Variable]:
    sigmoid, tanh = FUNCTIONS["sigmoid"], FUNCTIONS["tanh"]
    joined = FUNCTIONS["concatenate"](given["x"], given["h"], axis=1)
    keywords = {key: given[key] for key in ("w_init", "b_init", "fix_parameters")}
    gates = LAYERS["affine"](joined, (4, given["state_size"]), **keywords)
    i, o, f, g = FUNCTIONS["split"](gates, 1)
    c = sigmoid(f) * given["c"] + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


def _embed(name: str, given: Arguments) -> Variable:
    shape = given["n_inputs"], given["n_features"]
    return _call(name, given, given["inp"], _parameter(given, "W", shape, given["initializer"]))


def _prelu(name: str, given: Arguments) -> Variable:
    x = given["inp"]
    shape = () if given["shared"] else (x.shape[given["base_axis"]],)
    return _call(name, given, x, _parameter(given, "slope", shape, given["slope_init"]))


def _mean_subtraction(name: str, given: Arguments) -> Variable:
    x = given["inp"]
    mean = _parameter(given, "mean", x.shape[given["base_axis"] :])
    return _call(name, given, x, mean, _parameter(given, "t", (1,)))


_FIX, _AXIS, _APPLY = "fix_parameters=False", "base_axis=1", "apply_w=None apply_b=None"
_INIT, _END = "w_init=None b_init=None", f"{_FIX} rng=None with_bias=True"
_WINDOW = "kernel pad=None stride=None dilation=None"
_CONVOLUTION, _TAIL = f"inp outmaps {_WINDOW} group=1", f"{_INIT} {_AXIS} {_END}"
_BINARY = "quantize_zero_to=1.0 w_init=None wb_init=None b_init=None"
_BATCH = "axes=(1,) decay_rate=0.9 eps=1e-05 batch_stat=True"
_NORMS = f"output_stat=False {_FIX} param_init=None no_scale=False no_bias=False"
_SAMPLE = f"batch_axis=0 eps=1e-05 {_NORMS}"
_STACK = f"w0_init=None {_INIT} num_layers=1"
_STEPS = f"dropout=0.0 bidirectional=False training=True rng=None with_bias=True {_FIX}"

# For each way to make the parameters: the layers, each with its scope if that is not its name.
_TABLE: dict[Callable[[str, Arguments], Any], dict[str, str]] = {
    _weighted: {
        "affine": f"inp n_outmaps {_AXIS} {_INIT} {_END} {_APPLY}",
        "convolution conv": f"{_CONVOLUTION} channel_last=False {_TAIL} {_APPLY}",
        "deconvolution deconv": (
            f"{_CONVOLUTION} channel_last=False output_padding=None {_TAIL} {_APPLY}"
        ),
        "depthwise_convolution depthwise_conv": f"inp {_WINDOW} multiplier=1 {_TAIL}",
        "depthwise_deconvolution depthwise_deconv": f"inp {_WINDOW} divisor=1 {_TAIL}",
        "binary_connect_affine bicon_affine": f"inp n_outmaps {_AXIS} {_BINARY} {_END}",
        "binary_weight_affine bwn_affine": f"inp n_outmaps {_AXIS} {_BINARY} {_END}",
        "binary_connect_convolution bicon_conv": f"{_CONVOLUTION} {_BINARY} {_AXIS} {_END}",
        "binary_weight_convolution bwn_conv": f"{_CONVOLUTION} {_BINARY} {_AXIS} {_END}",
    },
    _normalization: {
        "batch_normalization bn": f"inp {_BATCH} {_NORMS}",
        "fused_batch_normalization bn": f"inp z=None {_BATCH} nonlinearity='relu' {_NORMS}",
        "layer_normalization": f"inp {_SAMPLE}",
        "instance_normalization": f"inp channel_axis=1 {_SAMPLE}",
        "group_normalization": f"inp num_groups channel_axis=1 {_SAMPLE}",
    },
    _recurrent: {
        "rnn": f"x h {_STACK} nonlinearity='tanh' {_STEPS}",
        "gru": f"x h {_STACK} {_STEPS}",
        "lstm": f"x h c {_STACK} {_STEPS}",
    },
    _lstm_cell: {"lstm_cell lstm": f"x h c state_size {_INIT} {_FIX}"},
    _embed: {"embed": f"inp n_inputs n_features initializer=None {_FIX} apply_w=None"},
    _prelu: {"prelu": f"inp {_AXIS} shared=True {_FIX} slope_init=None"},
    _mean_subtraction: {"mean_subtraction": f"inp {_AXIS} update_running_mean=True {_FIX}"},
}


def _in_scope(make: Callable[..., Any], names: list[str], given: Arguments) -> Any:
    with parameter_scope(f"{given['name'] or ''}/{names[-1]}"):
        return make(names[0], given)


LAYERS: dict[str, Any] = {
    names[0]: signed(
        names[0], parse(f"{text} name=None"), functools.partial(_in_scope, make, names)
    )
    for make, layers in _TABLE.items()
    for names, text in zip(map(str.split, layers), layers.values(), strict=True)
}
