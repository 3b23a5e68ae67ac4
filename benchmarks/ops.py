"""Single functions, forward and backward, by which to find the slow corners."""

from typing import Any, NamedTuple

import common
import numpy as np

IMAGE, ROWS, WORDS = (8, 64, 56, 56), (512, 768), (256, 10000)

# The shape of x and y, the expression in Chainer's API, and PyTorch's if that differs.
OPS = {
    "add": (IMAGE, "x + y"),
    "scale_and_shift": (IMAGE, "x * 0.5 + 1"),
    "channel_product": (IMAGE, "x * y[:, :, :1, :1]"),
    "divide": (IMAGE, "x / (y * y + 1)"),
    "cube": (ROWS, "x ** 3"),
    "power": (ROWS, "(x * x + 1) ** 0.75"),
    "absolute": (IMAGE, "abs(x)"),
    "exp": (ROWS, "F.exp(x)", "x.exp()"),
    "log": (ROWS, "F.log(x * x + 1)", "(x * x + 1).log()"),
    "sin": (ROWS, "F.sin(x)", "x.sin()"),
    "tanh": (IMAGE, "F.tanh(x)"),
    "sigmoid": (IMAGE, "F.sigmoid(x)"),
    "elu": (IMAGE, "F.elu(x)"),
    "selu": (IMAGE, "F.selu(x)"),
    "softplus": (IMAGE, "F.softplus(x)"),
    "leaky_relu": (IMAGE, "F.leaky_relu(x, 0.2)"),
    "prelu": (IMAGE, "F.prelu(x, y[0, :, 0, 0])"),
    "clipped_relu": (IMAGE, "F.clipped_relu(x, 6.0)", "F.relu6(x)"),
    "erf_gelu": (ROWS, "0.5 * x * (1 + F.erf(x * 0.5**0.5))", "F.gelu(x)"),
    "clip": (IMAGE, "F.clip(x, -1.0, 1.0)", "x.clamp(-1, 1)"),
    "maximum": (IMAGE, "F.maximum(x, y)", "x.maximum(y)"),
    "where": (IMAGE, "F.where(y.array > 0, x, y)", "x.where(y > 0, y)"),
    "dropout": (IMAGE, "F.dropout(x, 0.3)"),
    "sum_all": (IMAGE, "F.sum(x)", "x.sum()"),
    "spatial_mean": (IMAGE, "F.mean(x, (2, 3))", "x.mean((2, 3))"),
    "channel_sum": (IMAGE, "F.sum(x, 1)", "x.sum(1)"),
    "max_over_time": ((32, 256, 400), "F.max(x, 2)", "x.amax(2)"),
    "logsumexp": (WORDS, "F.logsumexp(x, 1)", "x.logsumexp(1)"),
    "cumsum": (ROWS, "F.cumsum(x, 1)", "x.cumsum(1)"),
    "normalize": (ROWS, "F.normalize(x)"),
    "softmax": (WORDS, "F.softmax(x, 1)"),
    "pixel_softmax": (IMAGE, "F.softmax(x, 1)"),
    "cross_entropy": (WORDS, "F.softmax_cross_entropy(x, t)", "F.cross_entropy(x, t)"),
    "pixel_cross_entropy": (IMAGE, "F.softmax_cross_entropy(x, t)", "F.cross_entropy(x, t)"),
    "squared_error": (IMAGE, "F.mean_squared_error(x, y)", "F.mse_loss(x, y)"),
    "absolute_error": (IMAGE, "F.mean_absolute_error(x, y)", "F.l1_loss(x, y)"),
    "layer_norm": (
        ROWS,
        "F.layer_normalization(x, y[0], y[1])",
        "F.layer_norm(x, [768], y[0], y[1])",
    ),
    "group_norm": (
        IMAGE,
        "F.group_normalization(x, 8, y[0, :, 0, 0], y[1, :, 0, 0])",
        "F.group_norm(x, 8, y[0, :, 0, 0], y[1, :, 0, 0])",
    ),
    "response_norm": (
        IMAGE,
        "F.local_response_normalization(x)",
        "F.local_response_norm(x, 5, 5e-4, 0.75, 2)",
    ),
    "concat": (IMAGE, "F.concat([x, y], 1)", "torch.cat([x, y], 1)"),
    "half_channels": (IMAGE, "x[:, :32] * x[:, 32:]"),
    "zero_pad": (
        IMAGE,
        "F.pad(x, ((0, 0), (0, 0), (2, 2), (2, 2)), 'constant')",
        "F.pad(x, [2] * 4)",
    ),
    "reflect_pad": (
        IMAGE,
        "F.pad(x, ((0, 0), (0, 0), (2, 2), (2, 2)), 'reflect')",
        "F.pad(x, [2] * 4, 'reflect')",
    ),
    "unpool": (IMAGE, "F.unpooling_2d(x, 2, cover_all=False)", "F.interpolate(x, scale_factor=2)"),
    "resize": (
        IMAGE,
        "F.resize_images(x, (96, 96))",
        "F.interpolate(x, (96, 96), mode='bilinear', align_corners=True)",
    ),
    "depth_to_space": (IMAGE, "F.depth2space(x, 2) + 1", "F.pixel_shuffle(x, 2) + 1"),
    "max_pool": (
        IMAGE,
        "F.max_pooling_2d(x, 3, 2, 1, cover_all=False)",
        "F.max_pool2d(x, 3, 2, 1)",
    ),
    "average_pool": (IMAGE, "F.average_pooling_2d(x, 3, 1, 1)", "F.avg_pool2d(x, 3, 1, 1)"),
    "embed": ((10000, 256), "F.embed_id(t, x)", "F.embedding(t, x)"),
    "gather_rows": ((10000, 256), "x[t]"),
    "batch_matmul": ((96, 128, 64), "F.matmul(x, y, transb=True)", "x @ y.mT"),
    "einsum": (
        (96, 128, 64),
        "F.einsum('bik,bjk->bij', x, y)",
        "torch.einsum('bik,bjk->bij', x, y)",
    ),
}


class Inputs(NamedTuple):
    """Transposed by ``axes``, images are channels-last, as a convolution leaves them."""

    x: np.ndarray
    y: np.ndarray
    axes: tuple[int, ...]
    labels: np.ndarray


def inputs(name: str) -> Inputs:
    shape = OPS[name][0]
    axes = (0, 3, 1, 2) if len(shape) == 4 else tuple(range(len(shape)))
    x, y = (common.normal(seed, *shape).transpose(np.argsort(axes)).copy() for seed in (0, 1))
    return Inputs(
        x, y, axes, np.random.RandomState(2).randint(shape[1], size=shape[:1] + shape[2:])
    )


def function(name: str, **names: Any) -> Any:
    """Returns it as a function of x and y: in PyTorch's terms, if ``torch`` is among the names."""
    return eval(f"lambda x, y: {OPS[name][-1 if 'torch' in names else 1]}", names)
