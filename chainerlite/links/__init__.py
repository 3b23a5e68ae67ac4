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
