from chainerlite.links._convolution import DilatedConvolution2D
from chainerlite.links._convolution_nd import (
    Convolution1D,
    Convolution3D,
    ConvolutionND,
    Deconvolution1D,
    Deconvolution3D,
    DeconvolutionND,
)
from chainerlite.links._depthwise import DepthwiseConvolution2D
from chainerlite.links._mlp_convolution import MLPConvolution2D

__all__ = [
    "Convolution1D",
    "Convolution3D",
    "ConvolutionND",
    "Deconvolution1D",
    "Deconvolution3D",
    "DeconvolutionND",
    "DepthwiseConvolution2D",
    "DilatedConvolution2D",
    "MLPConvolution2D",
]
