"""Layers: functions together with their parameters."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.links._activation import Maxout, PReLU, Swish
    from chainerlite.links._batch_normalization import BatchNormalization
    from chainerlite.links._classifier import Classifier
    from chainerlite.links._convolution import Convolution2D, Deconvolution2D, DilatedConvolution2D
    from chainerlite.links._convolution_nd import (
        Convolution1D,
        Convolution3D,
        ConvolutionND,
        Deconvolution1D,
        Deconvolution3D,
        DeconvolutionND,
    )
    from chainerlite.links._crf import CRF1d
    from chainerlite.links._depthwise import DepthwiseConvolution2D
    from chainerlite.links._embed_id import EmbedID
    from chainerlite.links._group_normalization import GroupNormalization
    from chainerlite.links._highway import Highway
    from chainerlite.links._layer_normalization import LayerNormalization
    from chainerlite.links._linear import Linear
    from chainerlite.links._mlp_convolution import MLPConvolution2D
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
    from chainerlite.links._negative_sampling import NegativeSampling
    from chainerlite.links._parameter import Parameter
    from chainerlite.links._scaling import Bias, Scale
    from chainerlite.links._stepping import GRU, LSTM, StatefulGRU, StatelessGRU, StatelessLSTM
    from chainerlite.links._vision.resnet import ResNet50Layers, ResNet101Layers, ResNet152Layers
    from chainerlite.links._vision.vgg import VGG16Layers, VGG19Layers
else:
    _lazy.defer_imports()

__all__ = [
    "GRU",
    "LSTM",
    "BatchNormalization",
    "Bias",
    "CRF1d",
    "Classifier",
    "Convolution1D",
    "Convolution2D",
    "Convolution3D",
    "ConvolutionND",
    "Deconvolution1D",
    "Deconvolution2D",
    "Deconvolution3D",
    "DeconvolutionND",
    "DepthwiseConvolution2D",
    "DilatedConvolution2D",
    "EmbedID",
    "GroupNormalization",
    "Highway",
    "LayerNormalization",
    "Linear",
    "MLPConvolution2D",
    "Maxout",
    "NStepBiGRU",
    "NStepBiLSTM",
    "NStepBiRNNReLU",
    "NStepBiRNNTanh",
    "NStepGRU",
    "NStepLSTM",
    "NStepRNNReLU",
    "NStepRNNTanh",
    "NegativeSampling",
    "PReLU",
    "Parameter",
    "ResNet50Layers",
    "ResNet101Layers",
    "ResNet152Layers",
    "Scale",
    "StatefulGRU",
    "StatelessGRU",
    "StatelessLSTM",
    "Swish",
    "VGG16Layers",
    "VGG19Layers",
]
