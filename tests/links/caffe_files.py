"""Writes small ``.caffemodel`` files."""

from pathlib import Path

import numpy as np

from chainerlite.links.caffe._reading import messages
from tests.data.rare_links import ramp


def layer(kind, name, bottom="x", top=None, arrays=(), **settings):
    blobs = [{"shape": {"dim": x.shape}, "data": [x.astype("<f4").tobytes()]} for x in arrays]
    names = {"name": name, "bottom": bottom.split(), "top": (top or name).split()}
    return {"type": kind, "blobs": blobs, **names, **settings}


def save(*layers, path="net.caffemodel"):
    Path(path).write_bytes(messages()["Net"](layer=layers).SerializeToString())
    return path


X, W, B = ramp(2, 4, 5, 5), ramp(2, 2, 3, 3), ramp(4)
WINDOW = {"kernel_size": [3], "stride": [2], "pad": [1], "num_output": 2, "group": 2}
MOMENTS = [B * 2, B * 0 + 8, np.float32([2])]
GLOBAL = {"use_global_stats": True, "eps": 5}
# Each takes X, and gives "y".
NETWORKS = {
    "Convolution": [layer("Convolution", "y", arrays=[W, B[:2]], convolution_param=WINDOW)],
    "InnerProduct": [
        layer("InnerProduct", "y", arrays=[ramp(4, 100), B], inner_product_param={"num_output": 4})
    ],
    "BatchNorm": [layer("BatchNorm", "y", arrays=MOMENTS, batch_norm_param=GLOBAL)],
    "Scale": [layer("Scale", "y", arrays=[B, -B], scale_param={"bias_term": True})],
    "LRN": [layer("LRN", "y", lrn_param={"local_size": 3, "alpha": 0.6})],
    "Pooling": [layer("Pooling", "y", pooling_param={"kernel_size": 2, "stride": 2})],
    "Eltwise": [
        layer("Split", "split", top="a b"),
        layer("ReLU", "relu", "a", relu_param={"negative_slope": 0.5}),
        layer("Eltwise", "y", "relu b", eltwise_param={"coeff": [2, -1]}),
    ],
    "Concat": [
        layer("Slice", "slice", top="a b", slice_param={"slice_point": [1], "axis": 1}),
        layer("Concat", "y", "b a"),
    ],
    "Softmax": [layer("Softmax", "y")],
}
