"""Attention, and the activations, normalizations and loss that go with it."""

import math

import numpy as np

from chainerlite import functions as F
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, beside, labels, log_softmax, ones

ATTENTION = "scaled_dot_product_attention"
HEADS = [(2, 2, 3, 4), (2, 2, 5, 4), (2, 2, 5, 2)]
SEEN = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 1, 1, 1, 1]], bool)
NEW = "it lacks this form"


def attention(q, k, v, mask=True, is_causal=False, scale=None):
    scores = q @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5)
    weights = np.exp(scores + mask) if np.asarray(mask).dtype.kind == "f" else np.exp(scores) * mask
    if is_causal:
        weights = np.tril(weights)
    total = weights.sum(-1, keepdims=True)
    return weights / (total + (total == 0)) @ v


def attending(inputs, **options):
    return Row(ATTENTION, inputs, lambda *xs: attention(*xs, **options), **options)


def tanh_gelu(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def layer_normalization(x, gamma, beta):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(x.var(-1, keepdims=True) + 0.5) * gamma + beta


def rms_normalization(x, gamma):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5) * gamma


def smoothed(shape, t, class_weight=None, **options):
    def reference(x, t):
        used = t != options.get("ignore_label", -1)
        targets = np.eye(x.shape[1])[t * used] * 0.75 + 0.25 / x.shape[1]
        targets = targets * (1 if class_weight is None else class_weight)
        losses = -(np.moveaxis(targets, -1, 1) * log_softmax(x)).sum(1) * used
        if options.get("reduce") == "no":
            return losses
        return losses.sum() / (used.sum() if options.get("normalize", True) else len(x))

    def call(F, x, t):
        weight = None if class_weight is None else beside(x, class_weight)
        return F.softmax_cross_entropy(x, t, class_weight=weight, label_smoothing=0.25, **options)

    return Row("softmax_cross_entropy", [shape, t], reference, call=call, unlike_chainer=NEW)


SOFT = np.array([[0.25, 0.25, 0.5], [0, 1, 0]])
GRID = labels(0, 2, -1, 1).reshape(2, 2)

ROWS = [
    Row("gelu", [(2, 3)], lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2),
    Row("gelu", [(2, 3)], tanh_gelu, approximate="tanh"),
    Row("gelu", [()], tanh_gelu, approximate="tanh"),
    Row("silu", [(2, 3)], lambda x: x / (1 + np.exp(-x))),
    attending(HEADS),
    attending([(3, 4), (5, 4), (5, 2)], scale=0.25),
    attending([(2, 2, 3, 4), (2, 1, 5, 4), (5, 2)], is_causal=True),
    attending([*HEADS, SEEN]),
    attending([*HEADS, SEEN], is_causal=True),
    attending([*HEADS, (2, 1, 3, 5)]),
    Row(
        "layer_normalization",
        [(2, 3, 4), (4,), (4,)],
        layer_normalization,
        eps=0.5,
        unlike_chainer=NEW,
    ),
    Row(
        "layer_normalization", [(4,), (4,), (4,)], layer_normalization, eps=0.5, unlike_chainer=NEW
    ),
    Row("rms_normalization", [(2, 3, 4), (4,)], rms_normalization, eps=0.5),
    Row("rms_normalization", [(4,), (4,)], rms_normalization, eps=0.5),
    smoothed((3, 4), labels(0, 3, 1)),
    smoothed((3, 4), labels(0, 3, 1), np.array([0.5, 2, 0, 1], "f"), ignore_label=3),
    smoothed((2, 3, 2), GRID, normalize=False),
    smoothed((2, 3, 2), GRID, reduce="no"),
    Row(
        "softmax_cross_entropy",
        [(2, 3)],
        lambda x: -((SOFT * 0.7 + 0.1) * log_softmax(x)).sum(1).mean(),
        call=lambda F, x: F.softmax_cross_entropy(
            x, beside(x, SOFT.astype(x.dtype)), label_smoothing=0.3
        ),
        unlike_chainer=NEW,
    ),
]

Q, K = ones(2, 3, 4), ones(2, 5, 4)
attend = F.scaled_dot_product_attention
ERRORS = [
    Error(lambda: F.gelu(Q, True), ValueError, "gelu: approximate must be 'none' or 'tanh'"),
    Error(lambda: F.silu(labels(1)), InvalidType, "silu: needs floating-point"),
    Error(lambda: attend(Q, K, Q), InvalidType, r"attention: needs query \(..., L, E\)"),
    Error(lambda: attend(Q, K[:, :0], K[:, :0]), InvalidType, "with S and E above 0"),
    Error(lambda: attend(Q, K, K, ones(2, 5, dtype=bool)), InvalidType, r"scores \(2, 3, 5\)"),
    Error(lambda: attend(Q, K, K, ones(3, 5, dtype=int)), InvalidType, r"astype\(bool\)"),
    Error(lambda: F.rms_normalization(Q, ones(3)), InvalidType, r"and gamma \(size,\)"),
    Error(
        lambda: F.softmax_cross_entropy(ones(1, 2), labels(0), label_smoothing=10),
        ValueError,
        "label_smoothing must be from 0 to 1",
    ),
    Error(
        lambda: F.softmax_cross_entropy(ones(1, 2), labels(2), label_smoothing=0.1),
        ValueError,
        "needs labels from 0 to 1",
    ),
    Error(lambda: F.linear(Q, ones(6, 4)), InvalidType, "flattens to 12; .* n_batch_axes=2"),
]
