"""The variants of convolution, and correlation."""

import numpy as np

from tests.nnp.table.row import Row, uniform

PLANE = {"base_axis": 1, "pad": (1, 0), "stride": (2, 1), "dilation": (1, 2)}
LINE = {"base_axis": -2, "pad": (2,), "stride": (3,), "dilation": (1,)}
X, W, Y, CHANNELS = (2, 4, 5, 6), (6, 2, 3, 2), (2, 6, 3, 4), (1, 6, 1, 1)
NORM = *[CHANNELS] * 3, uniform(0.5, 2, *CHANNELS)


def fused(*more, **fields):
    if len(more) >= 4:
        grads = [i for i in range(len(more) + 2) if i not in (4, 5)]
        fields |= {"stored": (4, 5), "grads": grads, "decay_rate": 0.8, "eps": 0.01}
    return Row(
        "FusedConvolution", X, W, *more, group=2, **{"pad_mode": "constant"} | PLANE | fields
    )


def deformable(*more, groups=1):
    return Row("DeformableConvolution", X, W, *more, group=2, deformable_group=groups, **PLANE)


def correlation(shift, shift_step, **fields):
    shapes = [(2, 4, 5, 3)] * 2
    return Row("PatchCorrelation", *shapes, shift=shift, shift_step=shift_step, **fields)


ROWS = [
    Row("DepthwiseConvolution", X, (8, 3, 2), (8,), multiplier=2, **PLANE),
    Row("DepthwiseConvolution", (2, 2, 3, 7), (3, 4), multiplier=1, **LINE),
    Row("DepthwiseDeconvolution", X, (4, 3, 2), (2,), divisor=2, **PLANE),
    Row("DepthwiseDeconvolution", (2, 2, 3, 4), (3, 4), divisor=1, **LINE),
    fused(),
    fused((6,), nonlinearity="relu6", pad_mode="reflect"),
    fused(Y, nonlinearity="sigmoid", pad_mode="repeat"),
    fused((6,), Y, nonlinearity="tanh", constant_value=1.5),
    fused(nonlinearity="identity", pad=(2, 0, 0, 1)),
    fused(nonlinearity="elu", nonlinearity_args=(0.5,)),
    fused(*NORM, nonlinearity="leaky_relu", nonlinearity_args=(0.3,)),
    fused(*NORM, Y, nonlinearity="relu", batch_stat=True),
    deformable(np.zeros((2, 12, 5, 6))),
    deformable((2, 12, 5, 6), (6,)),
    deformable((2, 12, 5, 6), (2, 6, 5, 6)),
    deformable((2, 24, 5, 6), (2, 12, 5, 6), (6,), groups=2),
    Row("AdaptiveSeparableConvolution", (2, 3, 5, 4), (2, 3, 3, 3), (2, 2, 3, 3)),
    correlation((1, 2), (1, 3), patch=(2, 3), patch_step=(2, 1), padding=(1, 0, 0, 2)),
    correlation((6, 7), (2, 20), patch=(1, 1), patch_step=(1, 2), padding=(0, 0, 0, 0)),
]
