"""The quantizers, on a grid that has their boundaries, and the layers with quantized weights."""

import numpy as np

from tests.nnp.table.row import Row, integers, uniform
from tests.nnp.table.weighted import PLANE

GRID = np.arange(-24, 25) / 8
SIGNED, FINE = {"sign": True}, {"ste_fine_grained": True}
LINEAR = (
    np.arange(-90, 90, 2.25).reshape(2, -1),
    np.array([[0.5], [0.3]]),
    np.array([[2.5], [-200]]),
)


def min_max(shape, low, high, first, last, **settings):
    bounds = uniform(low, low + 0.001, *shape), uniform(high, high + 0.001, *shape)
    inputs = (2, 3, 4), *bounds, np.full(shape, first), np.full(shape, last)
    return Row(
        "MinMaxQuantize", *inputs, stored=(1, 2, 3, 4), grads=[0, 1, 2], eps=0.01, **settings
    )


def layers(kind, x, W, b, **geometry):
    def row(name, *inputs, bias, **settings):
        grads = [0, 1] + [len(inputs) + 1] * bias
        stored = tuple(range(1, len(inputs) + 1))
        inputs = x, *inputs, *[b] * bias
        return Row(name + kind, *inputs, stored=stored, grads=grads, **settings, **geometry)

    zeros, fixed = integers(-2, 3, *W), integers(0, 2, *W)
    inq = {"selection_algorithm": "largest_abs", "seed": -1}
    return [
        row("BinaryConnect", W, W, bias=True),
        row("BinaryConnect", zeros, W, bias=False, quantize_zero_to=-1),
        row("BinaryWeight", W, W, b, bias=False),
        row("BinaryWeight", zeros, W, b, bias=True, quantize_zero_to=1),
        row("INQ", W, fixed, bias=True, num_bits=3, inq_iterations=(4,), **inq),
        row("INQ", W, fixed, bias=False, num_bits=4, inq_iterations=(0, 4), **inq),
        row("INQ", zeros, fixed, bias=False, num_bits=2, inq_iterations=(0,), **inq),
    ]


ROWS = [
    *(Row(kind, x) for kind in ("BinarySigmoid", "BinaryTanh") for x in (GRID, ())),
    Row("FixedPointQuantize", GRID, n=4, delta=0.25, **SIGNED, **FINE),
    Row("FixedPointQuantize", GRID, n=3, delta=0.1),
    Row("FixedPointQuantize", (), n=32, delta=0.01, **FINE),
    Row("Pow2Quantize", GRID, n=3, m=1, with_zero=True, **SIGNED, **FINE),
    Row("Pow2Quantize", GRID, n=3, m=-1, **SIGNED),
    Row("Pow2Quantize", GRID, n=2, **FINE),
    Row("Pow2Quantize", GRID, n=16, m=1, with_zero=True),
    Row("Pow2Quantize", (), n=3, m=2, with_zero=True, **SIGNED, **FINE),
    min_max((1, 1, 1), -1, 1.3, 0, 255, **FINE),
    min_max((1, 3, 1), 0.5, 2, -7, 7),
    min_max((1, 1, 1), 0.2, 0.2, 0, 3),
    min_max((2, 1, 4), -3, -1, 1, 15, x_min_max=True, **FINE),
    min_max((1, 3, 1), -1, 1, 0, 15, x_min_max=True, ema=True, decay=0.8, **FINE),
    min_max((1, 1, 1), -1, 1, 0, 15, ema=True, decay=0.8),
    *(Row("Prune", (11,), rate=rate) for rate in (0, 0.7, 1)),
    Row("Prune", integers(-3, 4, 4, 5), rate=0.5),
    *(
        Row("QuantizeLinear", *LINEAR, stored=(1, 2), grads=[0], **settings)
        for settings in (
            {"round_mode": "HALF_AWAY_FROM_ZERO", "dtype": 1},
            {"round_mode": "HALF_TO_EVEN", "dtype": 1, "narrow_range": True},
            {"round_mode": "HALF_TO_EVEN", "dtype": 2},
        )
    ),
    Row("DequantizeLinear", *LINEAR, grads=[0]),
    *layers("Affine", (2, 3, 4), (4, 2, 3), (2, 3), base_axis=-1),
    *layers("Convolution", (2, 4, 5, 6), (6, 2, 3, 2), (6,), **PLANE),
]
