"""Special functions, Fourier transforms, and rarer matrix products."""

import math
import sys
from statistics import NormalDist

import numpy as np

import chainerlite
from chainerlite import functions as F
from chainerlite.utils import to_coo
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, beside, labels, ones

SPECIAL = "ONNX has no special function but erf."
FOURIER = "There is no converter for a Fourier transform."
FACTORS = "ONNX cannot factor a matrix."
SPARSE = "ONNX has no sparse product."
NO_HALVES = "it takes no float16"
UNIT = np.array([[0.125, 0.25], [0.625, 0.875]])
QUANTILE = NormalDist().inv_cdf


def zeta(s, q, terms=2000):
    """The series, with Euler and Maclaurin's estimate of its tail."""
    end = q + terms
    tail = end ** (1 - s) / (s - 1) + end**-s / 2 + s * end ** (-s - 1) / 12
    return math.fsum((q + k) ** -s for k in range(terms)) + tail


def digamma(x, terms=2000):
    end = x + terms
    return math.log(end) - 0.5 / end - end**-2 / 12 - math.fsum(1 / (x + k) for k in range(terms))


def polygamma(n, x):
    return (-1) ** (n + 1) * math.factorial(n) * zeta(n + 1.0, x) if n else digamma(x)


def special(name, x, function, **more):
    return Row(name, [x], np.vectorize(function), no_onnx=SPECIAL, **more)


def fourier(name, shape):
    def reference(real, imaginary):
        z = getattr(np.fft, name)(real + 1j * imaginary)
        return z.real, z.imag

    def call(F, *x):
        return tuple(getattr(F, name)(x))

    return Row(name, [shape, shape], reference, call=call, no_onnx=FOURIER)


def cholesky(a, unlike_chainer):
    """Its gradient is that for a symmetric matrix."""
    floor = 4 * np.eye(2)
    return Row(
        "cholesky",
        [a],
        lambda a: np.linalg.cholesky((a + a.swapaxes(-1, -2)) / 2 + floor),
        call=lambda F, a: F.cholesky(
            (a + F.swapaxes(a, -1, -2)) / 2 + beside(a, floor.astype(a.dtype))
        ),
        no_onnx=FACTORS,
        unlike_chainer=unlike_chainer,
    )


def sparse(rows, columns, dense, is_first=True, **flags):
    """A sparse matrix (2, 3), or a batch of them."""

    def reference(data, x):
        whole = np.zeros((*rows.shape[:-1], 2, 3))
        for place in zip(*np.nonzero(rows >= 0), strict=True):
            whole[(*place[:-1], rows[place], columns[place])] += data[place]
        pair = zip((whole, x) if is_first else (x, whole), ("transa", "transb"), strict=True)
        a, b = (each.swapaxes(-1, -2) if flags.get(flag) else each for each, flag in pair)
        return a @ b

    def call(F, data, x):
        utils = sys.modules[F.__name__.partition(".")[0]].utils
        matrix = utils.CooMatrix(ones(*rows.shape), *beside(data, [rows, columns]), (2, 3), "other")
        matrix.data = data if hasattr(data, "array") else chainerlite.as_variable(data)
        return F.sparse_matmul(*((matrix, x) if is_first else (x, matrix)), **flags)

    more = {"no_onnx": SPARSE, "unlike_chainer": NO_HALVES}
    return Row("sparse_matmul", [rows.shape, dense], reference, call=call, **more)


DEFINITE = np.array([[[2, -0.5], [-0.5, 1.5]], [[3, 1], [1, 2]]])
ENTRIES = labels(0, 1, 1, 1), labels(2, 0, 1, 0)
PADDED = np.int32([[1, 0, 0], [1, -1, -1]]), np.int32([[2, 0, 1], [1, -1, -1]])
ROWS = [
    special("erfc", (2, 3), math.erfc),
    special("erfcx", (2, 3), lambda x: math.exp(x * x) * math.erfc(x)),
    special("erfinv", UNIT, lambda x: QUANTILE((x + 1) / 2) / math.sqrt(2)),
    special("erfcinv", UNIT, lambda x: -QUANTILE(x / 2) / math.sqrt(2)),
    special("ndtr", (2, 3), NormalDist().cdf),
    special("ndtri", UNIT, QUANTILE),
    special("log_ndtr", (2, 3), lambda x: math.log(NormalDist().cdf(x))),
    special("lgamma", UNIT * 5 - 1, math.lgamma),
    special("lgamma", np.array(2.5), math.lgamma),
    special("digamma", UNIT * 3, digamma),
    special("zeta", UNIT + 1, lambda q: zeta(2.5, q), call=lambda F, q: F.zeta(2.5, q)),
    Row(
        "polygamma",
        [np.int32([[0, 1], [2, 1]]), UNIT + 1],
        np.vectorize(lambda n, x: polygamma(int(n), x)),
        no_onnx=SPECIAL,
    ),
    Row("fix", [(2, 3)], np.trunc),
    Row("fmod", [np.array([5.25, -5.25, 0.5]), np.array([2, 1.5, -2.0])], np.fmod),
    Row("linear_interpolate", [(2, 3)] * 3, lambda p, x, y: p * x + (1 - p) * y),
    fourier("fft", (2, 3)),
    fourier("ifft", (4,)),
    cholesky(DEFINITE[0], NO_HALVES),
    cholesky(DEFINITE, "it takes no batch"),
    sparse(*ENTRIES, (3, 2)),
    sparse(*ENTRIES, (4, 2), transa=True, transb=True),
    sparse(*PADDED, (2, 3, 2)),
    sparse(*PADDED, (2, 1, 3), is_first=False, transb=True),
]

X, COO = ones(2, 3), to_coo(ones(2, 3))
ERRORS = [
    Error(lambda: F.lgamma(labels(1)), InvalidType, "lgamma: needs floating"),
    Error(lambda: F.polygamma(0.5, X), InvalidType, "polygamma: needs an integer n"),
    Error(lambda: F.zeta(ones(2), X), InvalidType, "zeta: needs shapes that broadcast"),
    Error(lambda: F.fmod(X, ones(2)), InvalidType, "fmod: needs shapes that broadcast"),
    Error(lambda: F.linear_interpolate(X, X, X.T), InvalidType, "linear_interpolate: .*one shape"),
    Error(lambda: F.fft([X]), ValueError, r"fft: needs a pair \(real, imaginary\), got 1"),
    Error(lambda: F.ifft(ones(2, 0)), InvalidType, "ifft: needs a last axis that is not empty"),
    Error(lambda: F.cholesky(X), InvalidType, r"cholesky: needs a of shape \(n, n\)"),
    Error(lambda: F.cholesky(-ones(2, 2)), np.linalg.LinAlgError, "cholesky: needs positive"),
    Error(lambda: F.sparse_matmul(X, X), ValueError, "sparse_matmul: needs one CooMatrix"),
    Error(lambda: F.sparse_matmul(COO, X), InvalidType, "sparse_matmul: .* inner sizes agree"),
    Error(
        lambda: F.sparse_matmul(type(COO)(ones(1), labels(2), labels(0), (2, 3)), X.T),
        ValueError,
        "sparse_matmul: needs labels from 0 to 1 for 2 rows, got 2",
    ),
]
