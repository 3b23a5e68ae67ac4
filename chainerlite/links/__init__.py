"""Layers: functions together with their parameters."""

from chainerlite.links._batch_normalization import BatchNormalization
from chainerlite.links._classifier import Classifier
from chainerlite.links._convolution import Convolution2D, Deconvolution2D
from chainerlite.links._embed_id import EmbedID
from chainerlite.links._layer_normalization import LayerNormalization
from chainerlite.links._linear import Linear
from chainerlite.links._n_step import (
    NStepBiGRU,
    NStepBiLSTM,
    NStepBiRNNReLU,
    NStepBiRNNTanh,
    NStepGRU,
    NStepLSTM,
    NStepRNNReLU,
    NStepRNNTanh,
)
from chainerlite.links._stepping import GRU, LSTM, StatefulGRU, StatelessGRU, StatelessLSTM

__all__ = [
    "GRU",
    "LSTM",
    "BatchNormalization",
    "Classifier",
    "Convolution2D",
    "Deconvolution2D",
    "EmbedID",
    "LayerNormalization",
    "Linear",
    "NStepBiGRU",
    "NStepBiLSTM",
    "NStepBiRNNReLU",
    "NStepBiRNNTanh",
    "NStepGRU",
    "NStepLSTM",
    "NStepRNNReLU",
    "NStepRNNTanh",
    "StatefulGRU",
    "StatelessGRU",
    "StatelessLSTM",
]

# ruff: noqa
from chainerlite.links._new_math import *
from chainerlite.links._new_math import __all__ as _math_names

__all__ += _math_names
from chainerlite.links._new_arrays import *
from chainerlite.links._new_arrays import __all__ as _arrays_names

__all__ += _arrays_names
from chainerlite.links._new_losses import *
from chainerlite.links._new_losses import __all__ as _losses_names

__all__ += _losses_names
from chainerlite.links._new_windows import *
from chainerlite.links._new_windows import __all__ as _windows_names

__all__ += _windows_names
from chainerlite.links._new_sampling import *
from chainerlite.links._new_sampling import __all__ as _sampling_names

__all__ += _sampling_names
from chainerlite.links._new_core import *
from chainerlite.links._new_core import __all__ as _core_names

__all__ += _core_names
