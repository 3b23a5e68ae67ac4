"""Further mathematics: inverse and special functions, running totals, matrices, learned slopes."""

import math

import numpy as np

from chainerlite import functions as F
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, log_softmax, ones

ANYWHERE = {
    "arctan": np.arctan,
    "ceil": np.ceil,
    "cosh": lambda x: (np.exp(x) + np.exp(-x)) / 2,
    "erf": np.vectorize(math.erf),
    "expm1": lambda x: np.exp(x) - 1,
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "sign": np.sign,
    "sinh": lambda x: (np.exp(x) - np.exp(-x)) / 2,
}
POSITIVE = {
    "log10": lambda x: np.log(x) / np.log(10),
    "log1p": lambda x: np.log(1 + x),
    "log2": lambda x: np.log(x) / np.log(2),
    "rsqrt": lambda x: x**-0.5,
}
WITHIN_ONE = {"arccos": np.arccos, "arcsin": np.arcsin, "arctanh": np.arctanh, "tan": np.tan}
UNARY = [*ANYWHERE, *POSITIVE, *WITHIN_ONE, "hard_sigmoid"]

SMALL = np.array([[-0.8, -0.3, 0.0], [0.1, 0.5, 0.7]])
WITH_ZEROS = np.array([[1.5, 0.0, -0.5, 1.2, 0.7], [0.0, 1.1, 0.0, -0.9, 1.3]])
MATRICES = np.array([[[2.0, 0.5], [-0.7, 1.5]], [[0.3, 1.8], [1.2, -0.4]]])


def einsum(subscripts, *shapes):
    def reference(*xs):
        return np.einsum(subscripts, *xs)

    return Row("einsum", shapes, reference, call=lambda F, *xs: F.einsum(subscripts, *xs))


def seeded_gumbel_softmax(F, x):
    np.random.seed(3)
    return F.gumbel_softmax(x, tau=2.0, axis=0)


def gumbel_softmax(x):
    return np.exp(log_softmax((x + np.random.RandomState(3).gumbel(size=x.shape)) / 2, 0))


def determinant(a):
    return a[..., 0, 0] * a[..., 1, 1] - a[..., 0, 1] * a[..., 1, 0]


NO_INVERSE = "ONNX has no inverse. That of a parameter is computed during the export."

ROWS = [
    *[Row(name, [(2, 3)], reference) for name, reference in ANYWHERE.items()],
    *[Row(name, [(2, 3)], reference, positive=True) for name, reference in POSITIVE.items()],
    *[Row(name, [SMALL], reference) for name, reference in WITHIN_ONE.items()],
    Row("erf", [()], ANYWHERE["erf"]),
    Row("arcsin", [np.array(0.4)], np.arcsin),
    Row("arctan2", [(2, 3), (2, 3)], np.arctan2),
    Row("arctan2", [(2, 1), (3,)], np.arctan2, unlike_chainer="its gradient does not broadcast"),
    Row("squared_difference", [(2, 3), (2, 3)], lambda a, b: (a - b) ** 2),
    Row("hard_sigmoid", [SMALL * 4], lambda x: np.clip(x / 5 + 0.5, 0, 1)),
    Row("crelu", [(2, 3)], lambda x: np.hstack([x * (x > 0), -x * (x < 0)])),
    Row("crelu", [(2, 3)], lambda x: np.vstack([x * (x > 0), -x * (x < 0)]), axis=0),
    Row("selu", [(2, 3)], lambda x: np.where(x > 0, x / 2, np.expm1(x)), alpha=2.0, scale=0.5),
    Row("maxout", [(3, 3)], lambda x: x.max(0, keepdims=True), pool_size=3, axis=0),
    Row("maxout", [(2, 4, 2)], lambda x: np.maximum(x[:, ::2], x[:, 1::2]), pool_size=2),
    Row("prelu", [(2, 3, 2), (3,)], lambda x, W: np.where(x < 0, W[:, None] * x, x)),
    Row("prelu", [(4,), ()], lambda x, W: np.where(x < 0, W * x, x)),
    Row("swish", [(2, 3, 2), (3,)], lambda x, beta: x / (1 + np.exp(-beta[:, None] * x))),
    Row("gumbel_softmax", [(2, 3)], gumbel_softmax, call=seeded_gumbel_softmax, draws=True),
    Row("cumsum", [(2, 3)], np.cumsum),
    Row("cumsum", [(2, 3, 2)], lambda x: x.cumsum(1), axis=-2),
    Row("cumprod", [(2, 3)], np.cumprod),
    Row("cumprod", [WITH_ZEROS], lambda x: x.cumprod(1), axis=1),
    Row("prod", [WITH_ZEROS], lambda x: x.prod(1), axis=-1),
    Row("prod", [(2, 3, 2)], lambda x: x.prod((0, 2), keepdims=True), axis=(2, 0), keepdims=True),
    Row("prod", [(2, 3, 2)], lambda x: x.prod(0), axis=0),
    Row("prod", [()], np.prod),
    Row("det", [MATRICES[0]], determinant),
    Row("batch_det", [MATRICES], determinant),
    Row("inv", [MATRICES[0]], lambda a: np.linalg.solve(a, np.eye(2)), no_onnx=NO_INVERSE),
    Row("batch_inv", [MATRICES], np.linalg.inv, no_onnx=NO_INVERSE),
    Row(
        "batch_matmul",
        [(2, 3), (2, 2, 3)],
        lambda a, b: a[:, None] @ b.swapaxes(1, 2),
        transa=True,
        transb=True,
        unlike_chainer="it takes only float32",
    ),
    Row("batch_l2_norm_squared", [(2, 3, 2)], lambda x: (x * x).sum((1, 2))),
    einsum("...ij,...kj->...ki", (2, 2, 3), (2, 1, 3)),
    einsum("iji,k", (2, 3, 2), (2,)),
    einsum("ij,kl,jk->i", (2, 3), (2, 2), (3, 2)),
    einsum("i...i,k->k...", (2, 2, 1, 2), (2,)),
    Row("tensordot", [(2, 3, 2), (3, 2)], np.tensordot),
    Row("tensordot", [(3, 2), (2, 3)], lambda a, b: a.T @ b.T, axes=(0, 1)),
    Row(
        "tensordot",
        [(2, 3), (3, 2)],
        np.matmul,
        axes=(-1, -2),
        unlike_chainer="its gradient takes no negative axes",
    ),
]

X, INTEGERS = ones(2, 3), ones(2, 2, dtype="int32")
ONE_INPUT = "batch_inv batch_l2_norm_squared crelu cumprod cumsum det gumbel_softmax inv prod"
ERRORS = [
    *[
        Error(lambda name=name: getattr(F, name)(INTEGERS), InvalidType, f"^{name}: needs floating")
        for name in [*UNARY, *ONE_INPUT.split()]
        if name not in ("ceil", "sign")
    ],
    Error(lambda: F.ceil([0.5]), TypeError, "ceil: input 0 must be .* got list"),
    Error(lambda: F.sign(None), TypeError, "sign: input 0"),
    Error(lambda: F.arctan2(X, ones(2)), InvalidType, "arctan2: needs shapes that broadcast"),
    Error(lambda: F.arctan2(X, INTEGERS), InvalidType, "arctan2: needs floating.* x2 int32"),
    Error(lambda: F.squared_difference(X, ones(3)), InvalidType, "squared_difference: .*one shape"),
    Error(lambda: F.crelu(X, 2), InvalidType, "crelu: .* got axis 2"),
    Error(lambda: F.maxout(X, 2), InvalidType, r"maxout: needs axis 1 to divide by 2, .*\(2, 3\)"),
    Error(lambda: F.maxout(X, 0), ValueError, "maxout: pool_size must be positive, got 0"),
    Error(lambda: F.prelu(X, ones(2)), InvalidType, r"prelu: needs x of shape .* W float32 \(2,\)"),
    Error(lambda: F.swish(X, ones(3, dtype="d")), InvalidType, "swish: needs inputs of one dtype"),
    Error(lambda: F.gumbel_softmax(ones(3)), InvalidType, "gumbel_softmax: .* got axis 1"),
    Error(lambda: F.cumsum(X, (0,)), TypeError, "cumsum: axis must be an integer"),
    Error(lambda: F.cumprod(X, -3), InvalidType, "cumprod: .* got axis -3"),
    Error(lambda: F.prod(X, (0, 0)), ValueError, "prod: needs each axis once"),
    Error(lambda: F.det(X), InvalidType, r"det: needs a of shape \(n, n\)"),
    Error(lambda: F.batch_det(ones(2, 2)), InvalidType, r"batch_det: .* \(batch, n, n\)"),
    Error(lambda: F.inv(ones(2, 2)), ValueError, "inv: .* got a singular one"),
    Error(lambda: F.batch_inv(ones(1, 2, 2)), ValueError, "batch_inv: .* got a singular one"),
    Error(lambda: F.batch_matmul(X, X), InvalidType, "batch_matmul: needs shapes"),
    Error(lambda: F.batch_matmul(X, ones(3)), InvalidType, "batch_matmul: .* 2 or 3 axes"),
    Error(lambda: F.batch_l2_norm_squared(ones(3)), InvalidType, "batch_l2_norm_squared: needs x"),
    Error(lambda: F.einsum("ii", X), InvalidType, "einsum: needs one size for each subscript"),
    Error(lambda: F.einsum("i", X), ValueError, r"einsum: 'i' does not fit x0 float32 \(2, 3\)"),
    Error(lambda: F.einsum("ij,j", X), ValueError, "einsum: 'ij,j' needs 2 inputs, got 1"),
    Error(lambda: F.einsum("ij->k", X), ValueError, "einsum: the output needs distinct"),
    Error(lambda: F.einsum("...j->j", X), ValueError, r"einsum: the output needs '\.\.\.'"),
    Error(lambda: F.einsum("i..", X), ValueError, "einsum: needs subscripts such as"),
    Error(lambda: F.einsum(X, ["i", "j"]), TypeError, "einsum: a list of axes takes integers"),
    Error(lambda: F.einsum(X, [0, 52]), ValueError, "einsum: .* from 0 to 51, got 52"),
    Error(lambda: F.tensordot(X, X, 1), ValueError, "tensordot: .* sizes match, got axes 1"),
    Error(lambda: F.tensordot(X, X, 1.0), TypeError, "tensordot: axes must be an integer or a"),
]
