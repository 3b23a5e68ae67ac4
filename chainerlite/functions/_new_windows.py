from chainerlite.functions._convolution import (
    convolution_1d,
    convolution_3d,
    convolution_nd,
    deconvolution_1d,
    deconvolution_3d,
    deconvolution_nd,
    depthwise_convolution_2d,
    dilated_convolution_2d,
)
from chainerlite.functions._im2col import im2col
from chainerlite.functions._pooling import (
    average_pooling_1d,
    average_pooling_3d,
    average_pooling_nd,
    max_pooling_1d,
    max_pooling_3d,
    max_pooling_nd,
    spatial_pyramid_pooling_2d,
)
from chainerlite.functions._unpooling import (
    unpooling_1d,
    unpooling_2d,
    unpooling_3d,
    unpooling_nd,
    upsampling_2d,
)

__all__ = [
    "average_pooling_1d",
    "average_pooling_3d",
    "average_pooling_nd",
    "convolution_1d",
    "convolution_3d",
    "convolution_nd",
    "deconvolution_1d",
    "deconvolution_3d",
    "deconvolution_nd",
    "depthwise_convolution_2d",
    "dilated_convolution_2d",
    "im2col",
    "max_pooling_1d",
    "max_pooling_3d",
    "max_pooling_nd",
    "spatial_pyramid_pooling_2d",
    "unpooling_1d",
    "unpooling_2d",
    "unpooling_3d",
    "unpooling_nd",
    "upsampling_2d",
]
