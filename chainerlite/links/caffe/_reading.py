"""Reads the layers of a ``.caffemodel``, and their arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from chainerlite._io.files import finding
from chainerlite._io.messages import message_classes

# The part of Caffe's messages that is used. Its enums are numbers, and its packed arrays bytes.
_SCHEMA = """
Net layers:OldLayer*=2 layer:Layer*=100
Layer name:string type:string bottom:string* top:string* blobs:Blob*=7 concat_param:Concat=104
    convolution_param:Convolution=106 dropout_param:Dropout=108 eltwise_param:Eltwise=110
    inner_product_param:InnerProduct=117 lrn_param:LRN pooling_param:Pooling=121
    relu_param:ReLU=123 softmax_param:Softmax=125 slice_param:Slice reshape_param:Reshape=133
    batch_norm_param:BatchNorm=139 scale_param:Scale=142
OldLayer bottom:string*=2 top:string* name:string type:int32 blobs:Blob* concat_param:Concat=9
    convolution_param:Convolution dropout_param:Dropout=12 inner_product_param:InnerProduct=17
    lrn_param:LRN pooling_param:Pooling eltwise_param:Eltwise=24 relu_param:ReLU=30
    slice_param:Slice softmax_param:Softmax=39
Shape dim:int64*
Blob num:int32 channels:int32 height:int32 width:int32 data:bytes* shape:Shape=7 double_data:bytes*
BatchNorm use_global_stats:bool moving_average_fraction:float(0.999) eps:float(1e-5)
Concat concat_dim:uint32(1) axis:int32(1)
Convolution num_output:uint32 bias_term:bool(true) pad:uint32* kernel_size:uint32* group:uint32(1)
    stride:uint32* pad_h:uint32=9 pad_w:uint32 kernel_h:uint32 kernel_w:uint32 stride_h:uint32
    stride_w:uint32 dilation:uint32*=18
Dropout dropout_ratio:float(0.5)
Eltwise operation:int32(1) coeff:float*
InnerProduct num_output:uint32 bias_term:bool(true) axis:int32=5(1) transpose:bool
LRN local_size:uint32(5) alpha:float(1) beta:float(0.75) norm_region:int32 k:float(1)
Pooling pool:int32 kernel_size:uint32 stride:uint32(1) pad:uint32 kernel_h:uint32 kernel_w:uint32
    stride_h:uint32 stride_w:uint32 pad_h:uint32 pad_w:uint32 global_pooling:bool=12
    round_mode:int32
ReLU negative_slope:float
Reshape shape:Shape axis:int32 num_axes:int32(-1)
Scale axis:int32(1) num_axes:int32(1) bias_term:bool=4
Slice slice_dim:uint32(1) slice_point:uint32* axis:int32(1)
Softmax axis:int32=2(1)
"""
# Before 2015 a layer's type was a number.
_OLD_TYPES = dict(
    pair.split(":")
    for pair in """1:Accuracy 3:Concat 4:Convolution 6:Dropout 14:InnerProduct 15:LRN 17:Pooling
    18:ReLU 19:Sigmoid 20:Softmax 21:SoftmaxWithLoss 22:Split 23:TanH 25:Eltwise 33:Slice 35:AbsVal
    39:Deconvolution""".split()
)


@functools.cache
def messages() -> dict[str, Any]:
    return message_classes(_SCHEMA, "proto2")


def layers_of(path: Any) -> Iterator[tuple[str, Any]]:
    """Yields each layer with its type."""
    try:
        with finding(path):
            net = messages()["Net"].FromString(Path(path).read_bytes())
    except DecodeError:
        net = None
    if net is None or not (net.layer or net.layers):
        raise ValueError(
            f"CaffeFunction: needs a whole, binary .caffemodel, got {path}; a .prototxt has no "
            "weights, and is not needed"
        )
    yield from ((layer.type, layer) for layer in net.layer)
    yield from ((_OLD_TYPES.get(str(each.type), str(each.type)), each) for each in net.layers)


def array_of(blob: Any) -> np.ndarray:
    """An old blob has four axes, whatever it holds."""
    old = blob.num, blob.channels, blob.height, blob.width
    shape = old if any(old) else tuple(blob.shape.dim)
    chunks, dtype = (blob.double_data, "<f8") if blob.double_data else (blob.data, "<f4")
    values = np.frombuffer(b"".join(chunks), dtype)
    if values.size != math.prod(shape):
        raise ValueError(f"needs {math.prod(shape)} values for shape {shape}, got {values.size}")
    return values.reshape(shape).astype(np.float32)
