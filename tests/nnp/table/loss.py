"""Losses and error rates, with ties, certainties and labels to ignore."""

import numpy as np

from tests.nnp.table.row import Row, integers, uniform

TIED = integers(-2, 3, 3, 4), integers(-2, 3, 3, 1)
CHANCES, LABELS = uniform(0, 1, 2, 3, 4), integers(0, 3, 2, 1, 4)

ROWS = [
    Row("SquaredError", (2, 1), (1, 3)),
    Row("AbsoluteError", *TIED),
    Row("HuberLoss", *TIED, delta=1),
    Row("HuberLoss", (3, 4), (3, 4), delta=0.4),
    Row("EpsilonInsensitiveLoss", *TIED, epsilon=1),
    Row("SigmoidCrossEntropy", (3, 4), integers(0, 2, 3, 4), grads=[0]),
    Row("SigmoidCrossEntropy", np.array([0, 200, -200]), np.array([1, 0, 1]), grads=[0]),
    Row("BinaryCrossEntropy", CHANCES, CHANCES),
    Row("BinaryCrossEntropy", np.array([0, 1]), np.array([0, 1])),
    Row("BinaryCrossEntropy", np.array([0, 1]), np.array([1, 0])),
    Row("BinaryCrossEntropy", np.array(0.3), np.array(1)),
    Row("SoftmaxCrossEntropy", (2, 3, 4), integers(-2, 3, 2, 1, 4), grads=[0], axis=1),
    Row("SoftmaxCrossEntropy", uniform(-200, 200, 4), np.array([2]), grads=[0]),
    Row("CategoricalCrossEntropy", CHANCES, integers(-2, 4, 2, 3, 1), grads=[0], axis=-1),
    Row("CategoricalCrossEntropy", np.array([0, 1]), np.array([0]), grads=[0]),
    Row("KLMultinomial", CHANCES, CHANCES, base_axis=1),
    Row("KLMultinomial", integers(0, 2, 2, 3, 4), CHANCES, base_axis=-1),
    Row("TopNError", (2, 3, 4), LABELS, grads=(), axis=1, n=1),
    Row("TopNError", integers(0, 3, 2, 3, 4), LABELS, grads=(), axis=-2, n=2),
    Row("BinaryError", np.array([0.5, 0.4, 0.5, 2]), np.array([1, 1, 0.4, 0.5]), grads=()),
    Row("ConfusionMatrix", integers(0, 3, 2, 3, 4), LABELS, grads=(), axis=1),
]
