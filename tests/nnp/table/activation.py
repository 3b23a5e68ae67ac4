"""The activations, on draws and at their kinks."""

import numpy as np

from tests.nnp.table.row import Row, integers, uniform

KINKS = np.array([[0, 1, -1, 2.5, -2.5], [6, 7, 0.05, -0.3, -9]])
PLAIN = "Sigmoid Swish Tanh ReLU GELU Mish ReLU6 HardSigmoid HardTanh LogSigmoid SoftSign Sinc"

ROWS = [
    *(Row(kind, x) for kind in [*PLAIN.split(), "TanhShrink"] for x in (KINKS, ())),
    *(Row(kind, uniform(-200, 200, 8)) for kind in ("Sigmoid", "Swish", "GELU", "Sinc")),
    Row("LeakyReLU", KINKS, alpha=0.1),
    Row("LeakyReLU", KINKS, alpha=-2),
    Row("ELU", KINKS, alpha=1),
    Row("ELU", KINKS, alpha=0.3),
    Row("ELU", ()),
    Row("SELU", KINKS, scale=1.2, alpha=0.7),
    Row("SoftPlus", KINKS, beta=0.3),
    Row("Softmax", (2, 3, 4), axis=-2),
    Row("Softmax", uniform(-200, 200, 3, 2)),
    Row("LogSoftmax", (2, 3, 4), axis=2),
    Row("CReLU", KINKS, axis=-1),
    Row("CReLU", (2, 3)),
    Row("CELU", KINKS, alpha=0.6, axis=1),
    Row("PReLU", KINKS, (), base_axis=1),
    Row("PReLU", (2, 3, 4), (1,), stored=(1,)),
    Row("PReLU", (2, 3, 4), (2,)),
    Row("PReLU", integers(-2, 3, 2, 3, 4), (3,), base_axis=1),
    Row("PReLU", (2, 3, 4), (4,), base_axis=-1),
]
