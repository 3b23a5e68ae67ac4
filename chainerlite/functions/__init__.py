"""Differentiable functions. Each takes Variables or arrays, and returns Variables."""

from chainerlite._autograd.arithmetic import matmul
from chainerlite._autograd.indexing import get_item, separate
from chainerlite._autograd.shaping import cast, reshape, transpose
from chainerlite._autograd.summation import average, broadcast_to, sum, sum_to
from chainerlite.functions._activation import (
    clipped_relu,
    elu,
    leaky_relu,
    log_softmax,
    relu,
    relu6,
    sigmoid,
    softmax,
    softplus,
    tanh,
)
from chainerlite.functions._array import (
    broadcast,
    concat,
    expand_dims,
    flatten,
    identity,
    select_item,
    split_axis,
    squeeze,
    stack,
    swapaxes,
    where,
)
from chainerlite.functions._convolution import convolution_2d, deconvolution_2d
from chainerlite.functions._embedding import embed_id
from chainerlite.functions._evaluation import accuracy, binary_accuracy
from chainerlite.functions._linear import linear
from chainerlite.functions._loss import (
    absolute_error,
    huber_loss,
    mean_absolute_error,
    mean_squared_error,
    sigmoid_cross_entropy,
    softmax_cross_entropy,
    squared_error,
)
from chainerlite.functions._lstm import lstm
from chainerlite.functions._math import (
    absolute,
    add,
    clip,
    cos,
    exp,
    floor,
    log,
    maximum,
    minimum,
    sin,
    sqrt,
    square,
)
from chainerlite.functions._n_step import (
    n_step_bigru,
    n_step_bilstm,
    n_step_birnn,
    n_step_gru,
    n_step_lstm,
    n_step_rnn,
)
from chainerlite.functions._noise import dropout, gaussian
from chainerlite.functions._normalization import (
    batch_normalization,
    fixed_batch_normalization,
    layer_normalization,
)
from chainerlite.functions._pooling import average_pooling_2d, max_pooling_2d
from chainerlite.functions._reduction import argmax, argmin, logsumexp, max, min
from chainerlite.functions._scaling import bias, scale
from chainerlite.functions._sequence import (
    pack_padded_sequence,
    pack_sequence,
    pad_packed_sequence,
    pad_sequence,
    transpose_sequence,
)
from chainerlite.utils.rnn import PackedSequence

mean = average

__all__ = [
    "PackedSequence",
    "absolute",
    "absolute_error",
    "accuracy",
    "add",
    "argmax",
    "argmin",
    "average",
    "average_pooling_2d",
    "batch_normalization",
    "bias",
    "binary_accuracy",
    "broadcast",
    "broadcast_to",
    "cast",
    "clip",
    "clipped_relu",
    "concat",
    "convolution_2d",
    "cos",
    "deconvolution_2d",
    "dropout",
    "elu",
    "embed_id",
    "exp",
    "expand_dims",
    "fixed_batch_normalization",
    "flatten",
    "floor",
    "gaussian",
    "get_item",
    "huber_loss",
    "identity",
    "layer_normalization",
    "leaky_relu",
    "linear",
    "log",
    "log_softmax",
    "logsumexp",
    "lstm",
    "matmul",
    "max",
    "max_pooling_2d",
    "maximum",
    "mean",
    "mean_absolute_error",
    "mean_squared_error",
    "min",
    "minimum",
    "n_step_bigru",
    "n_step_bilstm",
    "n_step_birnn",
    "n_step_gru",
    "n_step_lstm",
    "n_step_rnn",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "relu",
    "relu6",
    "reshape",
    "scale",
    "select_item",
    "separate",
    "sigmoid",
    "sigmoid_cross_entropy",
    "sin",
    "softmax",
    "softmax_cross_entropy",
    "softplus",
    "split_axis",
    "sqrt",
    "square",
    "squared_error",
    "squeeze",
    "stack",
    "sum",
    "sum_to",
    "swapaxes",
    "tanh",
    "transpose",
    "transpose_sequence",
    "where",
]

# ruff: noqa
from chainerlite.functions._new_math import *
from chainerlite.functions._new_math import __all__ as _math_names

__all__ += _math_names
from chainerlite.functions._new_arrays import *
from chainerlite.functions._new_arrays import __all__ as _arrays_names

__all__ += _arrays_names
from chainerlite.functions._new_losses import *
from chainerlite.functions._new_losses import __all__ as _losses_names

__all__ += _losses_names
from chainerlite.functions._new_windows import *
from chainerlite.functions._new_windows import __all__ as _windows_names

__all__ += _windows_names
from chainerlite.functions._new_sampling import *
from chainerlite.functions._new_sampling import __all__ as _sampling_names

__all__ += _sampling_names
from chainerlite.functions._new_core import *
from chainerlite.functions._new_core import __all__ as _core_names

__all__ += _core_names
