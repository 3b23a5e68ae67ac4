"""The rarer layers and losses of Chainer."""

import itertools

import numpy as np

from chainerlite import functions as F
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, beside, labels, log_softmax, ones
from tests.functions.table.sampling import ONLY_FLOAT32
from tests.functions.table.special import FACTORS, NO_HALVES

TRAINING = "It is only for training."


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def seeded(name, **kwargs):
    def call(F, *xs):
        np.random.seed(3)
        return getattr(F, name)(*xs, **kwargs)

    return {"call": call, "draws": True}


def uniform(*shape):
    return np.random.RandomState(3).rand(*shape)


def shifted(x):
    """For a window of 3 by 1 with steps of 2: down comes last but one, as the middle is last."""
    y = np.zeros_like(x)
    y[:, 0, :-2], y[:, 1, 2:], y[:, 2:] = x[:, 0, 2:], x[:, 1, :-2], x[:, 2:]
    return y


def bilinear(e1, e2, W, V1=None, V2=None, b=None):
    e1 = e1.reshape(len(e1), -1)
    y = np.einsum("nj,nk,jkl->nl", e1, e2, W)
    return y if b is None else y + e1 @ V1 + e2 @ V2 + b


def local(x, W, b=0, stride=1):
    windows = np.lib.stride_tricks.sliding_window_view(x, W.shape[4:], (2, 3))
    return np.einsum("ncijyx,oijcyx->noij", windows[:, :, ::stride, ::stride], W) + b


def deformable(x, offset, W, b=None, stride=1, pad=0):
    y, (_, _, kh, kw) = np.zeros((len(x), len(W), *offset.shape[2:])), W.shape
    for n, i, j, u, v in np.ndindex(len(x), *y.shape[2:], kh, kw):
        across, down = offset[n, u * kw + v :: kh * kw, i, j]
        places = i * stride - pad + u + down, j * stride - pad + v + across
        rows, columns = (
            np.maximum(1 - abs(np.arange(x.shape[2 + k]) - places[k]), 0) for k in (0, 1)
        )
        y[n, :, i, j] += W[:, :, u, v] @ (rows @ x[n] @ columns)
    return y if b is None else y + b[:, None, None]


def offsets(*shape):
    return np.resize([0.25, -0.625, 1.375, 0.75, -1.5], shape)


def slstm(c1, c2, x1, x2):
    (a1, i1, f1, o1), (a2, i2, f2, o2) = ([x[:, k::4] for k in range(4)] for x in (x1, x2))
    c = np.tanh(a1) * sigmoid(i1) + np.tanh(a2) * sigmoid(i2) + sigmoid(f1) * c1 + sigmoid(f2) * c2
    return c, sigmoid(o1 + o2) * np.tanh(c)


def tree_lstm(*inputs):
    a, i, o, *fs = np.split(inputs[-1], len(inputs) + 2, 1)
    c = np.tanh(a) * sigmoid(i) + sum(map(np.multiply, map(sigmoid, fs), inputs))
    return c, sigmoid(o) * np.tanh(c)


def renormalizing(F, x, gamma, beta):
    """Both corrections are at their limits, where they are constants indeed."""
    mean, var = beside(x, [np.full(2, 1000, x.dtype), np.full(2, 100, x.dtype)])
    return F.batch_renormalization(x, gamma, beta, 2, 0.5, 0.5, mean, var)


def renormalized(x, gamma, beta):
    return ((x - x.mean(0)) / np.sqrt(x.var(0) + 0.5) / 2 - 0.5) * gamma + beta


def by_group(x, groups):
    return x.swapaxes(0, 1).reshape(groups, x.shape[1] // groups, -1)


def projected(x, mean, projection):
    y = projection @ (by_group(x, len(mean)) - mean[..., None])
    return y.reshape(x.swapaxes(0, 1).shape).swapaxes(0, 1)


def whitened(x):
    rows = by_group(x, 2)
    u, s, v = np.linalg.svd([np.cov(group, bias=True) + np.eye(2) / 4 for group in rows])
    return projected(x, rows.mean(2), u * s[:, None] ** -0.5 @ v)


def covariance(y, z):
    return np.cov(y.T, z.T, bias=True)[: y.shape[1], y.shape[1] :]


def decov(h):
    return covariance(h, h) * (1 - np.eye(h.shape[1]))


def black_out(x, t, W, samples):
    p = np.exp(log_softmax(np.einsum("nd,nsd->ns", x, W[np.c_[t, samples]])))
    return -np.log(p[:, 0]) - np.log(1 - p[:, 1:]).sum(1)


def clustering(norm, weights):
    def reference(x, t):
        pixels = [[x[n][:, t[n] == k + 1].T for n in range(len(x))] for k in range(2)]
        means = np.array([[each.mean(0) for each in cluster] for cluster in pixels])
        pull = [
            np.linalg.norm(np.concatenate([*map(np.subtract, cluster, mean)]), norm, 1) - 0.125
            for cluster, mean in zip(pixels, means, strict=True)
        ]
        push = np.maximum(5 - np.linalg.norm(means[0] - means[1], norm, 1), 0) ** 2
        size = np.linalg.norm(means.reshape(2, -1), norm, 1).mean() / len(x)
        terms = np.mean([(np.maximum(each, 0) ** 2).mean() for each in pull]), push.mean(), size
        return tuple(map(np.multiply, terms, weights))

    options = dict(zip(["alpha", "beta", "gamma"], weights, strict=True))
    return Row(
        "discriminative_margin_based_clustering_loss",
        [(2, 2, 2, 3), np.int32([[[1, 1, 0], [2, 0, 2]], [[2, 0, 1], [1, 0, 2]]])],
        reference,
        no_onnx=TRAINING,
        unlike_chainer="its gradient is NaN" * (norm == 2),
        **{"delta_v": 0.125, "delta_d": 2.5, "max_embedding_dim": 2, "norm": norm, **options},
    )


def ctc(*lengths, reduce="mean"):
    """The reference adds up every path there is."""

    def reference(x, t, steps=(4, 4), length=(2, 2)):
        p, totals = np.exp(log_softmax(x, 2)), np.zeros(2)
        for n in range(2):
            for path in itertools.product(range(3), repeat=steps[n]):
                if [k for k, _ in itertools.groupby(path) if k != 1] == list(t[n, : length[n]]):
                    totals[n] += p[range(steps[n]), n, path].prod()
        return -np.log(totals).mean() if reduce == "mean" else -np.log(totals)

    def call(F, x, t, *lengths):
        steps = [x[i] for i in range(len(x))]
        return F.connectionist_temporal_classification(steps, t, 1, *lengths, reduce=reduce)

    inputs = [(4, 2, 3), np.int32([[2, 2], [0, 2]]), *lengths]
    return Row(
        "connectionist_temporal_classification", inputs, reference, call=call, no_onnx=TRAINING
    )


KEPT = np.int32([[1, 0, 1], [0, 1, 1]])
WORDS = [(2, 3), labels(0, 3), (4, 3), np.int32([[1, 2], [0, 0]])]
ROWS = [
    Row(
        "as_strided", [(2, 3)], lambda x: x.ravel()[[[0, 2], [1, 3]]], shape=(2, 2), strides=(1, 2)
    ),
    Row("as_strided", [(5,)], lambda x: x[4::-2], shape=(3,), strides=(-2,), storage_offset=4),
    Row("shift", [(1, 4, 4, 2)], shifted, ksize=(3, 1), dilate=2),
    Row("bilinear", [(2, 3), (2, 2), (3, 2, 4)], bilinear, unlike_chainer=ONLY_FLOAT32),
    Row(
        "bilinear",
        [(2, 2, 2), (2, 3), (4, 3, 2), (4, 2), (3, 2), (2,)],
        bilinear,
        unlike_chainer=ONLY_FLOAT32,
    ),
    Row("local_convolution_2d", [(2, 2, 3, 3), (2, 2, 1, 2, 2, 3), (2, 2, 1)], local),
    Row(
        "local_convolution_2d",
        [(1, 1, 4, 2), (2, 2, 1, 1, 2, 2)],
        lambda x, W: local(x, W, stride=2),
        stride=2,
    ),
    Row(
        "deformable_convolution_2d_sampler",
        [(2, 2, 3, 3), offsets(2, 4, 3, 2), (2, 2, 1, 2)],
        deformable,
        unlike_chainer=ONLY_FLOAT32,
    ),
    Row(
        "deformable_convolution_2d_sampler",
        [(1, 2, 3, 2), offsets(1, 8, 2, 2), (3, 2, 2, 2), (3,)],
        lambda *xs: deformable(*xs, stride=2, pad=1),
        stride=2,
        pad=1,
        unlike_chainer=ONLY_FLOAT32,
    ),
    Row(
        "rrelu",
        [(2, 3)],
        lambda x: np.where(x < 0, x * (0.25 + uniform(2, 3) / 2), x),
        **seeded("rrelu", l=0.25, u=0.75),
    ),
    Row(
        "rrelu",
        [(2, 2)],
        lambda x: np.where(x < 0, x / 2, x),
        call=lambda F, x: F.rrelu(x, r=beside(x, np.full((2, 2), 0.5, x.dtype)), return_r=True)[0],
    ),
    Row(
        "zoneout",
        [(2, 3), (2, 3)],
        lambda h, x: np.where(uniform(2, 3) < 0.75, h, x),
        **seeded("zoneout", ratio=0.75),
    ),
    Row(
        "simplified_dropconnect",
        [(2, 3), (2, 3), (2,)],
        lambda x, W, b: np.einsum("ni,noi->no", x, W * (uniform(2, 2, 3) >= 0.25)) / 0.75 + b,
        **seeded("simplified_dropconnect", ratio=0.25),
    ),
    Row(
        "simplified_dropconnect",
        [(2, 3), (2, 3)],
        lambda x, W: x @ (W * (uniform(2, 3) >= 0.5)).T * 2,
        **seeded("simplified_dropconnect", use_batchwise_mask=False),
    ),
    Row(
        "simplified_dropconnect",
        [(2, 3), (2, 3)],
        lambda x, W: x @ (W * KEPT).T,
        call=lambda F, x, W: F.simplified_dropconnect(
            x, W, train=False, mask=beside(x, KEPT == 1), use_batchwise_mask=False
        ),
    ),
    Row("slstm", [(2, 2), (2, 2), (2, 8), (2, 8)], slstm),
    Row("tree_lstm", [(2, 2), (2, 8)], tree_lstm),
    Row("tree_lstm", [(2, 1), (2, 1), (2, 5)], tree_lstm),
    Row(
        "batch_renormalization",
        [(4, 2), (2,), (2,)],
        renormalized,
        call=renormalizing,
        no_onnx=TRAINING,
    ),
    Row(
        "fixed_batch_renormalization",
        [(3, 2), (2,), (2,), (2,), (2,)],
        lambda x, gamma, beta, mean, var: (x - mean) / np.sqrt(var + 0.5) * gamma + beta,
        positive=True,
        eps=0.5,
    ),
    Row(
        "decorrelated_batch_normalization",
        [(3, 4, 2)],
        whitened,
        groups=2,
        eps=0.25,
        no_onnx=FACTORS,
        unlike_chainer=NO_HALVES,
    ),
    Row(
        "fixed_decorrelated_batch_normalization",
        [(3, 4), (2, 2), (2, 2, 2)],
        projected,
        groups=2,
        unlike_chainer="its gradient of the mean has another shape",
    ),
    Row("cross_covariance", [(4, 2), (4, 3)], lambda y, z: (covariance(y, z) ** 2).sum() / 2),
    Row("cross_covariance", [(4, 2), (4, 3)], covariance, reduce="no"),
    Row("decov", [(4, 3)], lambda h: (decov(h) ** 2).sum() / 2),
    Row("decov", [(4, 3)], decov, reduce="no"),
    Row("black_out", WORDS, lambda *xs: black_out(*xs).mean(), no_onnx=TRAINING),
    Row("black_out", WORDS, black_out, reduce="no", no_onnx=TRAINING),
    clustering(1, (1, 1, 0.001)),
    clustering(2, (0.5, 0.25, 2)),
    ctc(),
    ctc(labels(3, 4), labels(2, 1), reduce="no"),
]

X, IMAGES, T = ones(2, 3), ones(1, 1, 3, 3), np.int32([[0], [0]])
CTC = F.connectionist_temporal_classification
ERRORS = [
    Error(lambda: F.as_strided(X, (4,), (2,)), ValueError, "as_strided: .* 0 to 5, got 0 to 6"),
    Error(lambda: F.as_strided(X, (2,), (-1,)), ValueError, "as_strided: .* got -1 to 0"),
    Error(lambda: F.as_strided(X, (2, 2), (1,)), ValueError, "as_strided: needs a stride for each"),
    Error(lambda: F.shift(IMAGES, 2), ValueError, "shift: ksize must be odd, got 2"),
    Error(lambda: F.bilinear(X, X, ones(3, 3, 1), b=X), ValueError, "bilinear: needs all of V1"),
    Error(
        lambda: F.bilinear(X, X, ones(3, 2, 1)), InvalidType, r"bilinear: .* W float32 \(3, 2, 1"
    ),
    Error(
        lambda: F.local_convolution_2d(IMAGES, ones(1, 1, 1, 1, 2, 2)),
        InvalidType,
        r"local_convolution_2d: .* for an output of \(2, 2\)",
    ),
    Error(
        lambda: F.deformable_convolution_2d_sampler(IMAGES, IMAGES, ones(1, 1, 1, 1)),
        InvalidType,
        r"needs an offset of shape \(1, 2, 3, 3\)",
    ),
    Error(lambda: F.rrelu(X, 0.5, 0.25), ValueError, "rrelu: needs 0 <= l < u < 1"),
    Error(lambda: F.zoneout(X, X.T), InvalidType, "zoneout: needs inputs of one shape"),
    Error(lambda: F.simplified_dropconnect(X, X, ratio=1), ValueError, "dropconnect: ratio must"),
    Error(lambda: F.simplified_dropconnect(X, X, mask=X.T), InvalidType, "needs a mask of shape"),
    Error(lambda: F.slstm(X, X, X, X), InvalidType, r"slstm: .* gates \(N, 4 \* units"),
    Error(lambda: F.tree_lstm(X), InvalidType, "tree_lstm: needs at least one cell"),
    Error(lambda: F.batch_renormalization(X, X[0], X[0], 1, 0), TypeError, "needs running_mean"),
    Error(lambda: F.decorrelated_batch_normalization(X), InvalidType, "with 16 equal groups"),
    Error(lambda: F.cross_covariance(X, X.T), InvalidType, "cross_covariance: needs matrices"),
    Error(lambda: F.decov(X, "sum"), ValueError, "decov: reduce must be"),
    Error(lambda: F.black_out(X, labels(0, 2), X, T), ValueError, "black_out: needs labels from 0"),
    Error(lambda: CTC(X, T, 1), TypeError, "needs a list with the scores of each step"),
    Error(lambda: CTC([X], T, 3), ValueError, "needs a blank below 3, got 3"),
    Error(lambda: CTC([X], T + 3, 1), ValueError, "needs labels from 0 to 2"),
    Error(
        lambda: CTC([X], T, 1, labels(1, 2)), ValueError, "needs input_length from 0 to 1, got 2"
    ),
]
