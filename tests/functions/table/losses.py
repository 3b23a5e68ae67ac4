"""Losses and accuracies."""

import numpy as np

from chainerlite import functions as F
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, beside, labels, log_softmax, ones

PAIR = [(2, 3), (2, 3)]
GRID = labels(0, 2, -1, 1).reshape(2, 2)
BITS = labels(0, 1, -1, 1, 1, 0).reshape(2, 3)
SOFT = np.array([[0.25, 0.25, 0.5], [0.125, 0.75, 0.125]])


def cross_entropy(shape, t, unlike_chainer="", **options):
    def reference(x, t):
        counted = t != options.get("ignore_label", -1)
        picked = np.take_along_axis(log_softmax(x), (t * counted)[:, None], 1)[:, 0]
        losses = -picked * counted * options.get("class_weight", np.ones(x.shape[1]))[t * counted]
        if options.get("reduce") == "no":
            return losses
        return losses.sum() / max(1, counted.sum() if options.get("normalize", True) else len(x))

    def call(F, x, t):
        given = {k: beside(x, v) if k == "class_weight" else v for k, v in options.items()}
        return F.softmax_cross_entropy(x, t, **given)

    return Row(
        "softmax_cross_entropy", [shape, t], reference, call=call, unlike_chainer=unlike_chainer
    )


def soft_target(reference, unlike_chainer="", **options):
    def call(F, x):
        return F.softmax_cross_entropy(x, beside(x, SOFT.astype(x.dtype)), **options)

    return Row(
        "softmax_cross_entropy", [(2, 3)], reference, call=call, unlike_chainer=unlike_chainer
    )


def binary_cross_entropy(x, t):
    p = 1 / (1 + np.exp(-x))
    return -np.log(np.where(t == 1, p, 1 - p)) * (t != -1)


def huber(a, b, delta=1.5):
    return np.where(abs(a - b) < delta, (a - b) ** 2 / 2, delta * (abs(a - b) - delta / 2))


def divergence(mean, ln_var):
    return (mean**2 + np.exp(ln_var) - ln_var - 1) / 2


def bernoulli(x, y):
    p = 1 / (1 + np.exp(-y))
    return -x * np.log(p) - (1 - x) * np.log(1 - p)


def gaussian(x, mean, ln_var):
    var = np.exp(ln_var)
    return -np.log(np.exp(-((x - mean) ** 2) / (2 * var)) / np.sqrt(2 * np.pi * var))


ROWS = [
    Row("gaussian_kl_divergence", PAIR, lambda *a: divergence(*a).sum()),
    Row("gaussian_kl_divergence", [(2, 3), (3,)], divergence, reduce="no"),
    Row("bernoulli_nll", PAIR, lambda *a: bernoulli(*a).sum()),
    Row("bernoulli_nll", PAIR, lambda *a: bernoulli(*a).mean(), reduce="mean"),
    Row("gaussian_nll", [*PAIR, (2, 3)], lambda *a: gaussian(*a).sum()),
    Row("gaussian_nll", [(2, 3), (3,), ()], gaussian, reduce="no"),
    cross_entropy((4, 3), labels(0, 2, 2, 1)),
    cross_entropy((4, 3), labels(0, 2, 2, 1).astype(np.int64), reduce="no"),
    cross_entropy((4, 3), labels(0, -1, 2, 1)),
    cross_entropy((4, 3), labels(0, 1, 2, 1), ignore_label=1, normalize=False),
    cross_entropy((4, 3), labels(0, 1, 2, 1), class_weight=np.array([0.5, 2.0, 0.0])),
    cross_entropy((2, 3), labels(0, 2), ignore_label=None),
    cross_entropy((2, 3), labels(-1, -1)),
    cross_entropy((0, 3), labels(), "Chainer cannot reshape an empty batch"),
    cross_entropy((2, 3, 2), GRID),
    cross_entropy((2, 3, 2), GRID, reduce="no"),
    cross_entropy((2, 3, 2), abs(GRID), normalize=False),
    soft_target(lambda x: -(SOFT * log_softmax(x)).sum() / 2),
    soft_target(
        lambda x: (SOFT * (np.log(SOFT) - log_softmax(x))).sum(1),
        "it adds 1e-7 to each target",
        soft_target_loss="kl-divergence",
        reduce="no",
    ),
    Row("sigmoid_cross_entropy", [(2, 3), BITS], binary_cross_entropy, reduce="no"),
    Row("sigmoid_cross_entropy", [(2, 3), BITS], lambda *a: binary_cross_entropy(*a).sum() / 5),
    Row(
        "sigmoid_cross_entropy",
        [(2, 3), BITS],
        lambda *a: binary_cross_entropy(*a).sum() / 2,
        normalize=False,
    ),
    Row(
        "sigmoid_cross_entropy",
        [(2, 3), SOFT],
        lambda x, t: bernoulli(t, x).mean(),
        unlike_chainer="it takes only integer labels",
    ),
    Row("squared_error", PAIR, lambda a, b: (a - b) ** 2),
    Row("absolute_error", PAIR, lambda a, b: abs(a - b)),
    Row("mean_squared_error", PAIR, lambda a, b: ((a - b) ** 2).mean()),
    Row("mean_absolute_error", PAIR, lambda a, b: abs(a - b).mean()),
    Row("huber_loss", PAIR, lambda a, b: huber(a, b, 1).sum(1), delta=1.0),
    Row("huber_loss", [(5,), (5,)], huber, delta=1.5, reduce="no"),
    Row("huber_loss", [(), ()], huber, delta=1.5, reduce="no"),
    Row("accuracy", [(5, 3), labels(0, 1, 2, 1, 0)], lambda y, t: (y.argmax(1) == t).mean()),
    Row(
        "accuracy",
        [(2, 3, 2), GRID],
        lambda y, t: (y.argmax(1) == t)[t != -1].mean(),
        ignore_label=-1,
    ),
    Row("accuracy", [np.eye(3), labels(0, 1, 1)], lambda y, t: np.ones(()), ignore_label=1),
    Row(
        "accuracy",
        [np.eye(3), labels(0, -1, 2)],
        lambda y, t: np.ones(()),
        unlike_chainer="it counts padding as a wrong answer",
    ),
    Row("accuracy", [(2, 3), labels(1, 1)], lambda y, t: np.zeros(()), ignore_label=1),
    Row("binary_accuracy", [(2, 3), BITS], lambda y, t: ((y >= 0) == t)[t != -1].mean()),
]

X, T = ones(2, 3), labels(0, 1)
ERRORS = [
    Error(lambda: F.gaussian_kl_divergence(X, X, "max"), ValueError, "divergence: reduce .*'max'"),
    Error(lambda: F.bernoulli_nll(X, BITS), InvalidType, "bernoulli_nll: .*floating-point"),
    Error(lambda: F.gaussian_nll(X, ones(2), X), InvalidType, "gaussian_nll: .*broadcast"),
    Error(
        lambda: F.softmax_cross_entropy(X, labels(0, 3)),
        ValueError,
        r"softmax_cross_entropy: needs labels from 0 to 2 \(or -1, to be ignored\) .* got 3",
    ),
    Error(lambda: F.softmax_cross_entropy(X, labels(-2, 0)), ValueError, "labels .* got -2"),
    Error(
        lambda: F.softmax_cross_entropy(X, ones(2)),
        InvalidType,
        r"softmax_cross_entropy: needs integer labels, got t float32 \(2,\); .*int32",
    ),
    Error(lambda: F.softmax_cross_entropy(X, T[:, None]), InvalidType, r"t of shape \(2,\)"),
    Error(lambda: F.softmax_cross_entropy(ones(2), T), InvalidType, r"\(batch, classes"),
    Error(lambda: F.softmax_cross_entropy(X, T, reduce="sum"), ValueError, "reduce .* got 'sum'"),
    Error(lambda: F.softmax_cross_entropy(X, T, class_weight=ones(2)), InvalidType, "3 classes"),
    Error(lambda: F.softmax_cross_entropy(X, T, class_weight=X), ValueError, r"one axis.*\(2, 3"),
    Error(lambda: F.softmax_cross_entropy(X, T, soft_target_loss="kl"), ValueError, "loss .*'kl'"),
    Error(lambda: F.sigmoid_cross_entropy(X, X * 1.5), ValueError, "t from 0 to 1 .* got 1.5"),
    Error(lambda: F.sigmoid_cross_entropy(ones(2), T * 2), ValueError, "from 0 to 1 .* got 2"),
    Error(lambda: F.mean_squared_error(X, ones(3)), InvalidType, "mean_squared_error: .*one shape"),
    Error(lambda: F.mean_absolute_error(X, X.astype("d")), InvalidType, "error: .*one dtype"),
    Error(lambda: F.huber_loss(ones(2), ones(2), 1), InvalidType, "huber_loss: .*reduce='no'"),
    Error(lambda: F.accuracy(X, ones(2)), InvalidType, "accuracy: needs integer labels"),
    Error(lambda: F.accuracy(X, labels(0)), InvalidType, r"accuracy: .* and t int32 \(1,\)"),
    Error(lambda: F.binary_accuracy(X, T), InvalidType, "binary_accuracy: .*one shape"),
]
