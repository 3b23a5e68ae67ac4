"""Models that a replay could get wrong, each with what `why_not_traced` says of it."""

import copy
import random
import threading

import numpy as np

import chainerlite
from chainerlite import Variable, functions as F, links as L


class Body(chainerlite.Chain):
    """A layer, and then any function of the link and the layer's result."""

    def __init__(self, body):
        super().__init__(layer=L.Linear(3, 3), lstm=L.LSTM(3, 3), norm=L.BatchNormalization(3))
        self.body, self.calls, self.factor = body, 0, 2.0
        self.buffer, self.generator = np.ones(3, np.float32), np.random.default_rng(0)

    def forward(self, x):
        return self.body(self, self.layer(x))


class Doubling(chainerlite.FunctionNode):
    def forward(self, inputs):
        return (inputs[0] * 2,)

    def backward(self, indexes, gys):
        return (gys[0] * 3,)


class OldDoubling(chainerlite.Function):
    def forward(self, inputs):
        return (inputs[0] * 2,)

    def backward(self, inputs, gys):
        return (gys[0] * 3,)


def counting(link, h):
    link.calls += 1
    return h * 2 if link.calls > 6 else h


def reusing(link, h):
    buffer = np.ones(3, np.float32)
    h = h * buffer
    buffer *= 2
    return h * buffer


def accumulating(link, h):
    link.buffer += 1
    return h * link.buffer


def in_a_thread(link, h):
    found = []
    (thread := threading.Thread(target=lambda: found.append(F.tanh(h)))).start()
    thread.join()
    return found[0]


def overwriting(link, h):
    h = F.tanh(h)
    h.array[0] = 0
    return h + 1


def replacing(link, h):
    h = h * 2
    h.array = np.ones(h.shape, h.dtype)
    return h + 1


def editing_a_product(link, h):
    W = link.layer.W * 2
    W.array[0] = 0
    return h @ W


def replacing_a_product(link, h):
    W = link.layer.W * 2
    W.array = W.array.T.copy()
    return h @ W


def halving_its_weights(link, h):
    link.layer.W.array *= 0.5
    return h


def noisy(link, h):
    return F.dropout(link.norm(h)) + F.gaussian(h, h)


def unpooling(link, h):
    y, indexes = F.max_pooling_1d(h[:, None], 3, return_indices=True)
    return y * indexes.astype(np.float32)


READS = "reads the values of a Variable"
ESCAPES = {
    "branch": (lambda link, h: h * 2 if float(F.sum(h).array) > 0 else -h, READS),
    "item": (lambda link, h: h / abs(F.sum(h).item()), READS),
    "mask": (lambda link, h: F.where(h.data > 0, h, h * h), READS),
    "as_array": (lambda link, h: h - np.sort(chainerlite.as_array(h), 1), READS),
    "text": (lambda link, h: h * (len(str(h)) % 2 + 1), READS),
    "node": (lambda link, h: h * h.node.data, "works on the graph"),
    "copy": (lambda link, h: h * copy.deepcopy(h), "copies a Variable"),
    "indexes": (unpooling, READS),
    "selection": (lambda link, h: h + F.sum(h[F.cast(F.relu(h), bool)]), "selects by a mask"),
    "overwriting": (overwriting, READS),
    "replacing": (replacing, READS),
    "state": (lambda link, h: link.lstm(h), "keeps '[ch]' between calls"),
    "counter": (counting, "the attribute 'calls' of '/' changes"),
    "function node": (lambda link, h: Doubling().apply((h,))[0], "reads|applies Doubling"),
    "function": (lambda link, h: OldDoubling()(h), "reads|applies OldDoubling"),
    "numpy.random": (lambda link, h: h * 2 if np.random.rand() < 0.1 else h, "draws random"),
    "random": (lambda link, h: h * 2 if random.random() < 0.1 else h, "draws random"),
    "generator": (lambda link, h: -h if link.generator.random() < 0.1 else h, "'generator'"),
    "reused buffer": (reusing, "writes into an array"),
    "accumulated buffer": (accumulating, "an array that it computes with changes"),
    "thread": (in_a_thread, "in another thread"),
    "edited product": (editing_a_product, f"writes into an array|{READS}"),
    "replaced product": (replacing_a_product, f"another array|{READS}"),
    "weights": (halving_its_weights, "writes into an array|of a parameter"),
}


def with_a_reset(link, h):
    link.lstm.reset_state()
    return link.lstm(link.lstm(h))


# These only look like escapes.
SAFE = {
    "shape": lambda link, h: h.reshape(h.data.shape[0], -1) * h.array.ndim * len(h.data),
    "module": lambda link, h: h + chainerlite.backend.get_array_module(h.array).ones(3, "f"),
    "none": lambda link, h: h if link.layer.W.array is None else -h,
    "constants": lambda link, h: h * Variable(np.float32([1, 2, 3])) + link.buffer * link.factor,
    "reset": with_a_reset,
    "noise": noisy,
    "several": lambda link, h: {"a": F.split_axis(h, 3, 1), "b": [h, None, 3]}["a"][1],
}
