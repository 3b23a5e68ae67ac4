"""Sums, extremes and matrix products."""

import numpy as np

from chainerlite import functions as F
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, beside, ones

AXES = [{}, {"axis": -1}, {"axis": (0, 2), "keepdims": True}]
PRODUCTS = [
    [(2, 3), (3, 4)],
    [(2, 1, 2, 3), (3, 3, 2)],
    [(3,), (3,)],
    [(2, 3), (3,)],
    [(3,), (2, 3, 2)],
    [(2, 0), (0, 3)],
    [(2, 3, 1), (1, 2)],
]


def like_numpy(name, shape, **options):
    return Row(name, [shape], lambda x: getattr(np, name)(x, **options), **options)


ROWS = [
    *[like_numpy(name, (2, 3, 2), **o) for name in ("sum", "mean", "max", "min") for o in AXES],
    *[like_numpy(name, ()) for name in ("sum", "average", "max")],
    *[like_numpy(name, (2, 3), **o) for name in ("argmax", "argmin") for o in AXES[:2]],
    like_numpy("sum", (0, 3), axis=0),
    like_numpy("mean", (700, 2, 3), axis=(0, 1)),
    Row(
        "average",
        [(2, 3), (3,)],
        lambda x, w: np.average(x, 1, w),
        call=lambda F, x, w: F.average(x, 1, w),
        positive=True,
    ),
    Row(
        "average",
        [(2, 3), (2, 3)],
        lambda x, w: np.average(x, weights=w),
        call=lambda F, x, w: F.average(x, weights=w),
        positive=True,
    ),
    Row(
        "average",
        [(2, 3), (3,)],
        lambda x, w: np.average(x, weights=np.broadcast_to(w, x.shape)),
        call=lambda F, x, w: F.average(x, weights=w),
        unlike_chainer="it divides by the sum of the weights before they are broadcast",
        positive=True,
    ),
    Row("sum_to", [(2, 3, 4)], lambda x: x.sum((0, 2))[:, None], shape=(3, 1)),
    Row("logsumexp", [(2, 3)], lambda x: np.log(np.exp(x).sum())),
    Row("logsumexp", [(2, 3)], lambda x: np.log(np.exp(x).sum(0)), axis=0),
    Row("logsumexp", [(2, 3, 2)], lambda x: np.log(np.exp(x).sum((0, 2))), axis=(-1, 0)),
    Row("logsumexp", [()], lambda x: x),
    *[Row("matmul", shapes, np.matmul) for shapes in PRODUCTS],
    Row("matmul", [(3, 2), (4, 3)], lambda a, b: a.T @ b.T, transa=True, transb=True),
    Row("operator", [(2, 3), (3, 4)], np.matmul, call=lambda F, a, b: a @ b),
    Row(
        "operator", [(3, 4)], lambda b: ones(2, 3) @ b, call=lambda F, b: beside(b, ones(2, 3)) @ b
    ),
]

X = ones(2, 3)
ERRORS = [
    Error(lambda: F.sum(X, 2), InvalidType, "sum: .* 2-dimensional array, got axis 2"),
    Error(lambda: F.sum(X, (0, -2)), ValueError, "sum: needs each axis once"),
    Error(lambda: F.sum(X, 0.5), TypeError, "sum: axis must be an integer, got 0.5"),
    Error(lambda: F.mean(X.astype("i")), InvalidType, "mean: needs floating-point input"),
    Error(lambda: F.mean(X, 0, ones(3)), InvalidType, r"mean: needs weights of shape \(2,\)"),
    Error(lambda: F.sum_to(X, (2,)), InvalidType, "sum_to: needs"),
    Error(lambda: F.max(ones(0, 2), 0), InvalidType, "max: needs at least one element"),
    Error(lambda: F.min(ones(0, 2), 0), ValueError, "min: needs at least one element"),
    Error(lambda: F.argmin(ones(0)), InvalidType, "argmin: needs at least one element"),
    Error(lambda: F.logsumexp(X, 5), InvalidType, "logsumexp: .* got axis 5"),
    Error(lambda: F.matmul(X, X), InvalidType, r"matmul: .* got a float32 \(2, 3\) and b"),
    Error(lambda: F.matmul(ones(2, 1, 1), ones(3, 1, 1)), InvalidType, "matmul: needs shapes"),
    Error(lambda: F.matmul(ones(), X), InvalidType, "matmul: needs inputs with at least one axis"),
]
