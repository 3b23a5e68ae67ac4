"""``nnabla.functions``, made from the converters, the schema, and a table of what neither says."""

from __future__ import annotations

import ast
import functools
import inspect
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite.compat._nnabla.graph import NdArray, Variable, apply, blank_settings, slice_bounds
from chainerlite.nnp import _schema
from chainerlite.nnp._registry import converters

Arguments = dict[str, Any]

# A function takes its inputs, and then the settings in the schema's order. These are the usual
# defaults, and a flag's is False. What None stands for depends on the input: see `_for_none`.
_USUAL = """base_axis=1 seed=-1 axis=None axes=None pad=None stride=None dilation=None group=1
    output_padding=None shifts=None val=1 alpha=1.0 eps=1e-05 decay_rate=0.9 batch_stat=True
    ignore_border=True num_layers=1 dropout=0.0 training=True quantize_zero_to=1.0 num_bits=4
    inq_iterations=() selection_algorithm='largest_abs' border_mode='nearest' constant_value=0
    ste_fine_grained=True mode='linear' channel_axis=1 batch_axis=0 dim=0 nonlinearity='relu'"""

# After the colon are the inputs, unless they are x, or x0 and x1, or *x, and then the defaults that
# are not the usual. A row with "=" for a colon has all the arguments.
_ROWS = """
affine convolution deconvolution: x weight bias=None
depthwise_convolution depthwise_deconvolution: x weight bias=None multiplier=1 divisor=1
fused_convolution: x weight bias=None beta=None gamma=None mean=None variance=None z=None
    nonlinearity_args=() pad_mode='constant'
deformable_convolution: x weight offset mask=None bias=None deformable_group=1
adaptive_separable_convolution: x vertical_kernel horizontal_kernel
binary_connect_affine binary_connect_convolution: x weight binary_weight bias=None
binary_weight_affine binary_weight_convolution: x weight binary_weight alpha bias=None
inq_affine inq_convolution: x weight indicator_fixedweights bias=None
rnn gru: x h weight_l0 weight=None bias=None nonlinearity='tanh'
lstm: x h c weight_l0 weight=None bias=None
embed: x0 w
average_pooling: including_pad=True
max_pooling_backward: dy x
roi_align: input boxes spatial_scale=(1.0,1.0) sampling_ratio=-1
leaky_relu: alpha=0.1
selu: scale=1.05070098735548 alpha=1.673263242354377
crelu celu: axis=1
softplus: beta=1.0
batch_normalization= x beta gamma mean variance axes=(1,) decay_rate eps batch_stat output_stat
fused_batch_normalization= x beta gamma mean variance z=None axes=(1,) decay_rate eps batch_stat
    nonlinearity output_stat
group_normalization= x beta gamma num_groups channel_axis batch_axis eps output_stat
instance_normalization= x beta gamma channel_axis batch_axis eps output_stat
layer_normalization= x beta gamma batch_axis eps output_stat
weight_standardization= w channel_axis=0 eps output_stat
weight_normalization: w g eps=1e-12
norm_normalization: p=2 eps=1e-12
spectral_norm: w u itr=1 eps=1e-12
mean_subtraction: x mean t update_running_mean=True
clip_grad_by_value: x min max
clip_grad_by_norm: clip_norm=1.0
sum mean prod= x axis keepdims=False
max min= x axis keepdims=False with_index only_index
norm= x p=2 axis keepdims=False
cumsum cumprod split stack: axis=0
sort: axis=-1
equal_scalar not_equal_scalar greater_scalar greater_equal_scalar less_scalar less_equal_scalar: x0
logical_not isnan isinf reset_nan reset_inf: x0 val=0
logical_and_scalar logical_or_scalar logical_xor_scalar: x0 val
searchsorted: sorted_sequence values
where: condition x_true x_false
constant: val=0 shape=()
arange: step=1
batch_matmul: a b
slice: start=None stop=None step=None
pad: mode='constant'
transpose: axes
broadcast_to: x y axis=-1
reshape: inplace=True
shape: start=0 end=0
trilu eye_like: k=0 upper=True
assign: dst src
gather: x Indices axis=0 batch_dims=0
gather_nd: data indices
scatter_add: x0 indices x1 axis=0
bool_gather: input mask
bool_scatter: input mask output=None
bool_fill: data mask value=0
pack_padded_sequence: padded_sequence lengths
pad_packed_sequence: packed_sequence batch_sizes padding_value=0.0 total_length=-1
interpolate= x scale=None output_size=None mode align_corners half_pixel half_pixel_for_nn
    channel_last
onnx_resize: roi=() scales=() sizes=() mode='nearest' coordinate_transformation_mode='half_pixel'
    cubic_coeff_a=-0.75 exclude_outside=0 extrapolation_value=0.0 nearest_mode='round_prefer_floor'
stft: stride window_type='hanning' center=True pad_mode='reflect'
istft: y_r y_i stride window_type='hanning' center=True pad_mode='reflect'
dropout: p=0.5
top_k_data: reduce=True largest=True
rand randint randn rand_binomial rand_beta rand_gamma: low=0 high=1 mu=0 sigma=1 n=1 p=0.5 alpha=0.5
    beta=0.5 k=0.5 theta=1 shape=()
random_choice: x w shape=() replace=True
random_crop: shape=None
random_erase: prob=0.5 area_ratios=(0.02,0.4) aspect_ratios=(0.3,3.3333) replacements=(0.0,255.0)
    n=1 share=True
image_augmentation: shape=None pad=(0,0) min_scale=1.0 max_scale=1.0 angle=0.0 aspect_ratio=1.0
    distortion=0.0 brightness=0.0 contrast=1.0 contrast_center=0.0 noise=0.0
sigmoid_cross_entropy binary_cross_entropy softmax_cross_entropy categorical_cross_entropy: x target
top_n_error binary_error confusion_matrix: x target n=1
huber_loss: delta=1.0
kl_multinomial: p q
affine_grid: theta
warp_by_grid: x grid padding_mode='zero'
warp_by_flow: data flow
fixed_point_quantize= x sign=True n=8 delta=0.0625 quantize=True ste_fine_grained
pow2_quantize= x sign=True with_zero=True n=8 m=1 quantize=True ste_fine_grained
min_max_quantize= x qr_min qr_max ql_min ql_max decay=0.999 x_min_max ema ste_fine_grained eps=0.01
    quantize=True
dequantize_linear: x scale zero_point
prune: rate=0.9
vat_noise: x w eps=1.0
sink: one_input_grad=True
nms_detection2d: thresh=0.5 nms=0.45 nms_per_class=True
onnx_non_max_suppression: boxes scores center_point_box=0 max_output_boxes_per_class=0
    iou_threshold=0.0 score_threshold=0.0
unique: flatten=True axis=0 sorted=True
bit_shift: x shift direction='LEFT'
"""
# nnabla's Python does more for these than call the function type. A file may still use them.
_LEFT_OUT = "PatchCorrelation QuantizeLinear ScatterNd SyncBatchNormalization TensorNormalization"
_ONE_WORD = "IsInf IsNaN NonZero ReLU6 SoftSign".split()
_REQUIRED = inspect.Parameter.empty


def parse(text: str) -> Arguments:
    """Returns the names in a text such as "x axis=1", with their defaults."""
    pairs = (word.partition("=")[::2] for word in text.split())
    return {name: ast.literal_eval(value) if value else _REQUIRED for name, value in pairs}


def signed(name: str, defaults: Arguments, body: Callable[[Arguments], Any]) -> Any:
    """Returns a function that takes those arguments, and hands them all to ``body`` by name."""
    parameters: list[inspect.Parameter] = []
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    for key, default in defaults.items():
        if key.startswith("*"):
            parameters.append(inspect.Parameter(key[1:], inspect.Parameter.VAR_POSITIONAL))
            kind = inspect.Parameter.KEYWORD_ONLY
        else:
            parameters.append(inspect.Parameter(key, kind, default=default))
    signature = inspect.Signature(parameters)

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{name}{signature}: {error}") from None
        bound.apply_defaults()
        return body(bound.arguments)

    function.__name__ = function.__qualname__ = name
    vars(function)["__signature__"] = signature
    return function


def _for_none(kind: str, name: str, x: Any, given: Arguments) -> Any:
    if name in ("pad", "stride", "dilation", "output_padding"):
        if "kernel" in given:
            return given["kernel"] if name == "stride" else (0,) * np.size(given["kernel"])
        return (int("pad" not in name),) * len(x.shape[given["base_axis"] :][1:])
    if name == "output_size" and given.get("scale") is not None:
        sizes = x.shape[: -1 if given["channel_last"] else None][-len(given["scale"]) :]
        return [math.floor(n * scale) for n, scale in zip(sizes, given["scale"], strict=True)]
    axes = range(x.ndim)[-1 if "Flip" in kind else 0 :]
    return {"axis": x.ndim - 1, "axes": axes, "shape": x.shape, "shifts": (0,) * x.ndim}.get(name)


def _call(kind: str, fields: Arguments, defaults: Arguments, given: Arguments) -> Any:
    if not given.pop("quantize", True):
        return given["x"]
    if "keepdims" in given:
        given["axes"], given["keep_dims"] = given.pop("axis"), given.pop("keepdims")
    optional = {name for name, default in defaults.items() if default is None}
    if "no_bias" in fields:
        optional |= {"beta", "gamma"}
        given |= {"no_bias": given["beta"] is None, "no_scale": given["gamma"] is None}
    outputs = 1 + 2 * bool(given.pop("output_stat")) if "output_stat" in given else 0
    names = [n for n in given if n not in fields and (kind, n) != ("Interpolate", "scale")]
    inputs = [given[name] for name in names if given[name] is not None or name not in optional]
    if "*x" in defaults:
        inputs = list(given["x"])
    elif kind == "GatherNd" and not isinstance(inputs[1], Variable | NdArray):
        inputs[1] = Variable.from_numpy_array(inputs[1])
    x, settings = inputs[0] if inputs else None, {}
    if not isinstance(x, Variable | NdArray):
        x = Variable()  # and `apply` says what is wrong with the inputs
    for name in fields:
        value = given[name]
        if value is None and (value := defaults.get(name)) in (None, _REQUIRED):
            value = "rectangular" if name == "window_type" else _for_none(kind, name, x, given)
        settings[name] = np.ravel(value) if name in ("axes", "batch_axis", "reps") else value
    if kind == "Slice":
        whole = (0,) * x.ndim, x.shape, ()
        lists = [w if s is None else s for s, w in zip(settings.values(), whole, strict=True)]
        if max(map(len, lists)) > x.ndim:
            raise ValueError(f"slice: needs start, stop and step for {x.ndim} axes, got {lists}")
        lists = [[None] * (x.ndim - len(each)) + list(each) for each in lists]
        settings = slice_bounds(x.shape, [*map(slice, *lists)])
    return apply(kind, inputs, outputs, **settings)


def _function(kind: str, name: str, is_whole: bool, row: Arguments) -> Any:
    fields = _schema.as_dict(block) if (block := blank_settings(kind)) else {}
    flags = [field for field in fields if fields[field] is False]
    usual = dict.fromkeys([*flags, "output_stat"], False) | _USUAL_DEFAULTS
    if is_whole:
        defaults = {n: usual.get(n, d) if d is _REQUIRED else d for n, d in row.items()}
    else:
        inputs = {n: d for n, d in row.items() if n not in fields and d in (None, _REQUIRED)}
        given = inspect.signature(converters[kind].function).parameters.values()
        kinds = [each.kind for each in given if each.kind <= each.VAR_POSITIONAL]
        is_open = inspect.Parameter.VAR_POSITIONAL in kinds
        defaults = inputs or parse("*x" if is_open else ["", "x", "x0 x1"][len(kinds)])
        defaults |= {field: row.get(field, usual.get(field, _REQUIRED)) for field in fields}
    return signed(name, defaults, functools.partial(_call, kind, fields, defaults))


def _functions() -> dict[str, Any]:
    rows = {
        name: (mark == "=", parse(text))
        for names, mark, text in re.findall(r"^(\w[\w ]*)([:=])(.*(?:\n .*)*)", _ROWS, re.MULTILINE)
        for name in names.split()
    }
    found = {}
    for kind in converters.keys() - _LEFT_OUT.split():
        words = kind if kind in _ONE_WORD else re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind)
        name = _schema.parameter_fields().get(kind, words.lower()).removesuffix("_param")
        if converters[kind].is_stock or name in rows:
            found[name] = _function(kind, name, *rows.get(name, (False, {})))
    return found


def clip_by_value(x: Any, min: Any, max: Any) -> Any:
    for kind, bound in ("Maximum", min), ("Minimum", max):
        is_number = np.isscalar(bound)
        x = apply(f"{kind}Scalar", [x], val=bound) if is_number else apply(f"{kind}2", [x, bound])
    return x


_USUAL_DEFAULTS = parse(_USUAL)
FUNCTIONS: dict[str, Any] = _functions() | {"clip_by_value": clip_by_value}
