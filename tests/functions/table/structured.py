"""Losses over pairs, sequences and vocabularies, scores by class, and normalizations."""

import itertools

import numpy as np

from chainerlite import functions as F
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, beside, labels, ones

ALIKE, CLASSES = labels(1, 0, 0, 0), labels(2, 0, 1, 2)


def contrastive(x0, x1, y, margin):
    distance = np.linalg.norm(x0 - x1, axis=1)
    return np.where(y, distance, np.maximum(margin - distance, 0)) ** 2 / 2


def triplet(a, p, n, margin):
    return np.maximum(((a - p) ** 2).sum(1) - ((a - n) ** 2).sum(1) + margin, 0)


def hinge(x, t):
    return np.maximum(np.where(np.eye(x.shape[1])[t], 1 - x, 1 + x), 0)


STEPS = [(3, 2), (2, 2), (2, 2), (1, 2)]
TAGS = [labels(0, 1, 1), labels(1, 1), labels(0, 1), labels(1)]


def sequences(steps):
    return [np.array([x[i] for x in steps if i < len(x)]) for i in range(len(steps[0]))]


def path_scores(cost, x):
    """Returns the score of every path through one sequence."""
    return {
        path: x[range(len(x)), path].sum() + sum(cost[pair] for pair in itertools.pairwise(path))
        for path in itertools.product(range(len(cost)), repeat=len(x))
    }


def crf(count, reduce):
    def reference(cost, *steps):
        losses = []
        for x, y in zip(sequences(steps[:count]), sequences(steps[count:]), strict=True):
            scores = path_scores(cost, x)
            losses.append(np.logaddexp.reduce(list(scores.values())) - scores[tuple(y)])
        return np.mean(losses) if reduce == "mean" else np.array(losses)

    def call(F, cost, *steps):
        return F.crf1d(cost, steps[:count], steps[count:], reduce)

    return Row("crf1d", [(2, 2), *STEPS[:count], *TAGS[:count]], reference, call=call)


def viterbi(cost, *steps):
    tables = [path_scores(cost, x) for x in sequences(steps)]
    paths = [max(table, key=table.get) for table in tables]
    return np.array([max(table.values()) for table in tables]), *sequences(paths)


def best_paths(F, cost, *steps):
    score, path = F.argmax_crf1d(cost, steps)
    return score, *map(F.identity, path)


PATHS = "The paths leave as plain arrays, which a recording cannot follow."
SAMPLER = "The sampler is a Python function."
DRAWS = labels(0, 1, 1, 0, 2, 3, 0, 3, 0).reshape(3, 3)


def negative_sampling(t, reduce, return_samples=False):
    def reference(x, t, W):
        scores = np.exp(x @ W.T)
        right, drawn = scores[range(3), t], np.take_along_axis(scores, DRAWS[:, 1:], 1)
        losses = (np.log1p(1 / right) + np.log1p(drawn).sum(1)) * (t != -1)
        loss = losses.sum() if reduce == "sum" else losses
        return (loss, np.column_stack([t, DRAWS[:, 1:]])) if return_samples else loss

    def call(F, x, t, W):
        arguments = x, t, W, lambda shape: beside(x, DRAWS.copy()), 2, reduce
        if not return_samples:
            return F.negative_sampling(*arguments)
        loss, samples = F.negative_sampling(*arguments, return_samples=True)
        return loss, F.identity(samples)

    return Row("negative_sampling", [(3, 2), t, (4, 2)], reference, call=call, no_onnx=SAMPLER)


TABLES = "The result carries a table for the reporter, which is a plain array."
GUESSES = np.eye(3)[[0, 0, 1, 1, 2, 2, 2, 0]]
TRUTH = labels(0, 1, 1, 1, 2, 0, 0, -1)
SUPPORT = labels(3, 3, 1)
PRECISION, RECALL = np.array([1 / 2, 1, 1 / 3]), np.array([1 / 3, 2 / 3, 1])
FIRST_TWO = {"label_num": 2, "ignore_label": -2}


def by_class(name, *expected, **options):
    def call(F, y, t):  # the results are float64 and int64 whatever the scores are
        *shares, support = getattr(F, name)(y, t, **options)
        return *(F.cast(share, y.dtype) for share in shares), F.cast(support, "int32")

    truth = np.where(TRUTH == -1, options.get("ignore_label", -1), TRUTH)
    first = tuple(each[: options.get("label_num")] for each in (*expected, SUPPORT))
    waits = "label_num" not in options
    return Row(name, [GUESSES, truth], lambda *_: first, call=call, waits=waits, no_onnx=TABLES)


def r2(pred, true):
    return 1 - ((pred - true) ** 2).mean(0) / true.var(0)


def r2_score(reference, **options):
    def call(F, pred, true):  # in steps, since it has no gradient for finite differences to match
        return F.floor(F.r2_score(pred, true, **options) * 8)

    return Row(
        "r2_score",
        [(4, 2), (4, 2)],
        lambda *a: np.floor(reference(*a) * 8),
        call=call,
        no_onnx=TABLES,
    )


def unit(x, axis, eps=1e-5):
    return x / (np.sqrt((x**2).sum(axis, keepdims=True)) + eps)


def local_response(x, n=5, k=2, alpha=1e-4, beta=0.75):
    near = [x[:, max(c - n // 2, 0) : c + n // 2 + 1] for c in range(x.shape[1])]
    return x / (k + alpha * np.stack([(part**2).sum(1) for part in near], 1)) ** beta


def groups(shape, count, eps):
    def reference(x, gamma, beta):
        axes = tuple(range(1, x.ndim))
        parts = [
            (part - part.mean(axes, keepdims=True)) / np.sqrt(part.var(axes, keepdims=True) + eps)
            for part in np.split(x, count, 1)
        ]
        return np.moveaxis(np.moveaxis(np.concatenate(parts, 1), 1, -1) * gamma + beta, -1, 1)

    def call(F, x, gamma, beta):
        return F.group_normalization(x, count, gamma, beta, eps)

    return Row("group_normalization", [shape, shape[1:2], shape[1:2]], reference, call=call)


STRONG = {"n": 3, "k": 1, "alpha": 0.5, "beta": 0.6}
ROWS = [
    Row("contrastive", [(4, 2), (4, 2), ALIKE], lambda *a: contrastive(*a, 1).mean()),
    Row(
        "contrastive", [(4, 2), (4, 2), ALIKE], lambda *a: contrastive(*a, 3), margin=3, reduce="no"
    ),
    Row("triplet", [(4, 3)] * 3, lambda *a: triplet(*a, 0.2).mean()),
    Row("triplet", [(4, 3)] * 3, lambda *a: triplet(*a, 2), margin=2, reduce="no"),
    Row("hinge", [(4, 3), CLASSES], lambda *a: hinge(*a).sum() / 4),
    Row("hinge", [(4, 3), CLASSES], lambda *a: hinge(*a) ** 2, norm="L2", reduce="no"),
    crf(4, "no"),
    crf(1, "mean"),
    Row("argmax_crf1d", [(2, 2), *STEPS], viterbi, call=best_paths, no_onnx=PATHS),
    negative_sampling(labels(1, 3, 0), "sum"),
    negative_sampling(labels(2, -1, 2), "no", return_samples=True),
    by_class(
        "classification_summary",
        PRECISION,
        RECALL,
        5 / (1 / PRECISION + 4 / RECALL),
        beta=2,
        **FIRST_TWO,
    ),
    by_class("precision", PRECISION),
    by_class("precision", PRECISION, **FIRST_TWO),
    by_class("recall", RECALL, **FIRST_TWO),
    by_class("f1_score", 2 / (1 / PRECISION + 1 / RECALL), **FIRST_TWO),
    r2_score(lambda *a: r2(*a).mean()),
    r2_score(r2, multioutput="raw_values"),
    Row("normalize", [(2, 3)], lambda x: unit(x, 1)),
    Row("normalize", [(2, 3, 2)], lambda x: unit(x, (0, 2), 0.5), eps=0.5, axis=(0, -1)),
    Row("local_response_normalization", [(2, 7, 2)], local_response),
    Row("local_response_normalization", [(2, 4)], lambda x: local_response(x, **STRONG), **STRONG),
    groups((2, 4, 2, 2), 2, 1e-5),
    groups((2, 6), 1, 0.5),
]

X, T, SQUARE, THREE = ones(2, 3), labels(0, 1), ones(3, 3), ones(3)
ERRORS = [
    Error(lambda: F.contrastive(X, X, T, margin=0), ValueError, "contrastive: margin .* got 0"),
    Error(lambda: F.contrastive(X, X, labels(0)), InvalidType, r"contrastive: .*labels \(batch,"),
    Error(lambda: F.triplet(X, X, SQUARE), InvalidType, "triplet: .*one shape"),
    Error(lambda: F.triplet(*[X[:0]] * 3), InvalidType, "triplet: needs at least one example"),
    Error(lambda: F.hinge(X, T, norm="L3"), NotImplementedError, "hinge: norm .* got 'L3'"),
    Error(lambda: F.hinge(X, T - 1), ValueError, "hinge: needs labels from 0 to 2 .* got -1"),
    Error(lambda: F.crf1d(SQUARE, [X, X], [T]), InvalidType, r"crf1d: needs ys of shapes \[\(2,"),
    Error(lambda: F.crf1d(SQUARE, [X], [T + 2]), ValueError, "crf1d: needs labels .* got 3"),
    Error(lambda: F.crf1d(X, [X], [T]), InvalidType, r"crf1d: needs cost \(labels, labels\)"),
    Error(lambda: F.argmax_crf1d(SQUARE, [X, SQUARE]), InvalidType, "argmax_crf1d: .* 3 after 2"),
    Error(lambda: F.argmax_crf1d(SQUARE, []), InvalidType, "argmax_crf1d: needs at least one"),
    Error(
        lambda: F.negative_sampling(X, T, SQUARE, np.ones, 2),
        InvalidType,
        r"negative_sampling: needs a sampler .* \(2, 3\), got samples float64",
    ),
    Error(
        lambda: F.negative_sampling(X, T, SQUARE, lambda shape: DRAWS[:2], 2),
        ValueError,
        "negative_sampling: needs labels from 0 to 2 for 3 rows of W, got 3",
    ),
    Error(lambda: F.negative_sampling(X, T, X.T, None, 2), InvalidType, r"W \(words, size\)"),
    Error(lambda: F.classification_summary(X, X), InvalidType, "summary: needs integer labels"),
    Error(lambda: F.precision(X, labels(1, -2)), ValueError, "precision: needs labels .* got -2"),
    Error(lambda: F.recall(X, labels(0)), InvalidType, r"recall: needs y \(batch, classes"),
    Error(lambda: F.f1_score(T, T), InvalidType, "f1_score: needs floating-point"),
    Error(lambda: F.r2_score(X, X.T), InvalidType, "r2_score: needs inputs of one shape"),
    Error(lambda: F.r2_score(X, X, multioutput="sum"), ValueError, "multioutput .* got 'sum'"),
    Error(lambda: F.normalize(THREE), InvalidType, "normalize: needs an axis .* got axis 1"),
    Error(lambda: F.local_response_normalization(THREE), InvalidType, r"\(batch, channel"),
    Error(lambda: F.group_normalization(X, 2, THREE, THREE), ValueError, "3 channels, got 2"),
    Error(lambda: F.group_normalization(X, 1.0, THREE, THREE), TypeError, "groups .* got 1.0"),
    Error(lambda: F.group_normalization(X.T, 1, THREE, THREE), InvalidType, r"shape \(channel,\)"),
    Error(
        lambda: F.batch_normalization(X, THREE, THREE, train=False),
        ValueError,
        "batch_normalization: Chainer 2 removed train=; .*using_config",
    ),
]
