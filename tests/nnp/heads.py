"""A small model with a choice of last layers."""

import numpy as np

from tests.nnp.building import executor, function, load, network
from tests.nnp.recipes import dataset, monitor, optimizer
from tests.nnp.small_models import ONE_BY_ONE, normal, statistics

AFFINE = function("Affine", "h fc/W fc/b", "y", base_axis=1)
LOSS = function("SoftmaxCrossEntropy", "y t", "loss", axis=1)
NORMALIZED = ["scores", "bn/beta", "bn/gamma", "bn/mean", "bn/var"]
HEADS = {
    "fc": [AFFINE, LOSS],
    "bn, fc": [
        function("Affine", "h fc/W", "scores", base_axis=1),
        function("BatchNormalization", NORMALIZED, "z", axes=(1,), eps=1, decay_rate=0.5),
        function("Softmax", "z", "y", axis=1),
        function("CategoricalCrossEntropy", "y t", "loss", axis=1),
    ],
    "top": [
        function("Convolution", "h top/W", "maps", **ONE_BY_ONE | {"pad": (0, 1)}),
        function("Mean", "maps", "y", axes=(2, 3)),
        LOSS,
    ],
}


def write_model(*head, classes=2, **more):
    """It takes grey images of 1 by 3. Its first layer is not trained."""
    weights = {"stem/W": np.ones((1, 1, 1, 1)), "fc/W": normal(3, classes), "fc/b": normal(classes)}
    weights |= {"top/W": normal(classes, 1, 1, 5), **statistics("bn", 1, classes), **more}
    weights = {name: x for name, x in weights.items() if name in "stem/W" + "".join(head)}
    buffers = {"x": (-1, 1, 1, 3), "h": (-1, 1, 1, 3), "y": (-1, classes)}
    buffers |= dict.fromkeys(["t", "u", "loss"], (-1, 1))
    stem = function("Convolution", "x stem/W", "h", **ONE_BY_ONE)
    text = network("Main", buffers, weights, stem, *head) + executor("run", "Main", ["x"], ["y"])
    text += dataset(uri="train") + dataset("Validation", "valid")
    text += optimizer(trains=[*weights][1:]) + monitor(on=["Validation"], network_name="Main")
    load(text, weights).save("model.nnp")
