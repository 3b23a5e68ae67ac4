"""Networks at the sizes that people use, each written once for every library."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import common
import numpy as np
from models import Kit

_LARGE_BATCH = 64  # for a GPU


class Layers:
    """Hands out a model's layers in the order of the calls, and makes each when it is first due.

    It has the kit's functions too.
    """

    def __init__(self, kit: Kit, model: Any) -> None:
        self._kit, self._model, self.position = kit, model, 0
        vars(self).update(kit.functions)

    def _next(self, make: Callable[[], Any]) -> Any:
        if self.position == len(self._model):
            self._model.append(make())
        self.position += 1
        return self._model[self.position - 1]

    def _weight(self, *shape: int) -> np.ndarray:
        return common.weight(self.position + 2, *map(int, shape))

    def conv(
        self,
        x: Any,
        out: int,
        k: int,
        stride: int = 1,
        pad: int = 0,
        groups: int = 1,
        bias: bool = True,
        dilate: int = 1,
    ) -> Any:
        def make() -> Any:
            w = self._weight(out, x.shape[1] // groups, *[k] * (x.ndim - 2))
            return self._kit.conv(w, stride, pad, groups, bias, dilate)

        return self._next(make)(x)

    def deconv(self, x: Any, out: int, k: int, stride: int, pad: int) -> Any:
        shape = x.shape[1], out, *[k] * (x.ndim - 2)
        return self._next(lambda: self._kit.deconv(self._weight(*shape), stride, pad))(x)

    def linear(self, x: Any, out: int) -> Any:
        return self._next(lambda: self._kit.linear(self._weight(out, x.shape[1])))(x)

    def embed(self, x: Any, count: int, size: int) -> Any:
        return self._next(lambda: self._kit.embedding(self._weight(count, size)))(x)

    def batch_norm(self, x: Any) -> Any:
        return self._next(lambda: self._kit.batch_norm(x.shape[1], x.ndim - 2))(x)

    def layer_norm(self, x: Any) -> Any:
        return self._next(lambda: self._kit.layer_norm(x.shape[1]))(x)


class Network(NamedTuple):
    forward: Callable[[Layers, Any], Any]
    example: tuple[int, ...]  # the shape of one input
    batch: int  # for training; a prediction is of one example
    vocabulary: int = 0  # if there is one, the inputs are the numbers of words
    adam: bool = False  # or else SGD with momentum


def conv_bn(n: Layers, x: Any, out: int, k: int, stride: int = 1, groups: int = 1) -> Any:
    return n.batch_norm(n.conv(x, out, k, stride, k // 2, groups, bias=False))


def resnet(n: Layers, x: Any, depths: tuple[int, ...], bottleneck: bool, width: int = 64) -> Any:
    x = n.max_pool(n.relu(conv_bn(n, x, width, 7, 2)), 3, 2, 1)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            mid, stride = width << stage, 2 if stage and not block else 1
            if bottleneck:
                h = n.relu(conv_bn(n, x, mid, 1))
                h = n.relu(conv_bn(n, h, mid, 3, stride))
                h = conv_bn(n, h, 4 * mid, 1)
            else:
                h = conv_bn(n, n.relu(conv_bn(n, x, mid, 3, stride)), mid, 3)
            x = n.relu(h + (x if x.shape == h.shape else conv_bn(n, x, h.shape[1], 1, stride)))
    return n.linear(n.mean(x, (2, 3)), 1000)


def mobilenet(n: Layers, x: Any) -> Any:
    x = n.relu6(conv_bn(n, x, 32, 3, 2))
    for expand, out, depth, first_stride in (
        (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2),
        (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1),
    ):  # fmt: skip
        for block in range(depth):
            h = n.relu6(conv_bn(n, x, expand * x.shape[1], 1)) if expand > 1 else x
            h = n.relu6(conv_bn(n, h, h.shape[1], 3, 1 if block else first_stride, h.shape[1]))
            h = conv_bn(n, h, out, 1)
            x = x + h if block else h
    return n.linear(n.mean(n.relu6(conv_bn(n, x, 1280, 1)), (2, 3)), 1000)


def densenet(n: Layers, x: Any, growth: int = 12, depth: int = 6) -> Any:
    x = n.conv(x, 2 * growth, 3, 1, 1)
    for stage in range(3):
        for _ in range(depth):
            h = n.conv(n.relu(n.batch_norm(x)), 4 * growth, 1, bias=False)
            x = n.concat([x, n.conv(n.relu(n.batch_norm(h)), growth, 3, 1, 1, bias=False)], 1)
        x = n.relu(n.batch_norm(x))
        if stage < 2:
            x = n.average_pool(n.conv(x, x.shape[1] // 2, 1, bias=False), 2)
    return n.linear(n.mean(x, (2, 3)), 10)


def unet(n: Layers, x: Any, width: int = 16, levels: int = 3) -> Any:
    def twice(h: Any, out: int) -> Any:
        return n.relu(conv_bn(n, n.relu(conv_bn(n, h, out, 3)), out, 3))

    skips = []
    for level in range(levels):
        skips.append(twice(x, width << level))
        x = n.max_pool(skips[-1], 2, 2, 0)
    x = twice(x, width << levels)
    for skip in reversed(skips):
        x = twice(n.concat([skip, n.deconv(x, skip.shape[1], 2, 2, 0)], 1), skip.shape[1])
    return n.conv(x, 2, 1)


def upscaler(n: Layers, x: Any) -> Any:
    for out in 16, 32, 64, 128, 128, 256:
        x = n.leaky_relu(n.conv(x, out, 3), 0.1)
    return n.deconv(x, 3, 4, 2, 3)


def transformer(n: Layers, x: Any, vocabulary: int, width: int, heads: int, depth: int) -> Any:
    batch, steps = x.shape
    x = n.layer_norm(n.embed(x, vocabulary, width).reshape(batch * steps, width))
    for _ in range(depth):
        q, k, v = (n.linear(x, width).reshape(batch, steps, heads, -1) for _ in range(3))
        h = n.attend(q, k, v).reshape(batch * steps, width)
        x = n.layer_norm(x + n.linear(h, width))
        x = n.layer_norm(x + n.linear(n.gelu(n.linear(x, 4 * width)), width))
    return n.linear(x.reshape(batch, steps, width)[:, 0], 2)


def wavenet(n: Layers, x: Any, width: int = 64, depth: int = 8) -> Any:
    x, total = n.conv(x, width, 1), 0
    for level in range(depth):
        h = n.conv(x, 2 * width, 3, 1, 1 << level, dilate=1 << level)
        z = n.tanh(h[:, :width]) * n.sigmoid(h[:, width:])
        x, total = x + n.conv(z, width, 1), total + n.conv(z, 2 * width, 1)
    return n.conv(n.relu(total + n.conv(x, 2 * width, 1)), 256, 1)


def stepped_gru(n: Layers, x: Any, vocabulary: int, width: int) -> Any:
    """A cell written by hand and stepped in Python, as most old sequence models are."""
    words = n.embed(x, vocabulary, width)
    h, start = n.tanh(words[:, 0]), n.position
    for step in range(1, x.shape[1]):
        n.position = start  # every step uses the same layers
        both = n.concat([words[:, step], h], 1)
        z, r = n.sigmoid(n.linear(both, width)), n.sigmoid(n.linear(both, width))
        h = (1 - z) * h + z * n.tanh(n.linear(n.concat([words[:, step], r * h], 1), width))
    return n.linear(h, 10)


def mlp(n: Layers, x: Any, widths: tuple[int, ...]) -> Any:
    for out in widths[:-1]:
        x = n.relu(n.linear(x, out))
    return n.linear(x, widths[-1])


NETWORKS = {
    "resnet18": Network(lambda n, x: resnet(n, x, (2, 2, 2, 2), False), (3, 224, 224), 4),
    "resnet50": Network(lambda n, x: resnet(n, x, (3, 4, 6, 3), True), (3, 224, 224), 4),
    "mobilenet_v2": Network(mobilenet, (3, 224, 224), 4),
    "densenet": Network(densenet, (3, 32, 32), 16),
    "unet": Network(unet, (3, 128, 128), 4, adam=True),
    "unet_3d": Network(lambda n, x: unet(n, x, 16, 2), (1, 32, 32, 32), 2, adam=True),
    "upscaler": Network(upscaler, (3, 78, 78), 2, adam=True),
    "bert": Network(lambda n, x: transformer(n, x, 8000, 512, 8, 4), (128,), 8, 8000, adam=True),
    "wavenet": Network(wavenet, (16, 2048), 2, adam=True),
    "stepped_gru": Network(lambda n, x: stepped_gru(n, x, 2000, 128), (40,), 16, 2000, adam=True),
    "policy": Network(lambda n, x: mlp(n, x, (64, 64, 6)), (17,), 64, adam=True),
}


def case(make_kit: Callable[[], Kit], table: str, network: Network) -> common.Case:
    kit, trains = make_kit(), table not in ("infer", "frozen")
    batch = _LARGE_BATCH if table == "large" else network.batch if trains else 1
    shape = batch, *network.example
    words = np.random.RandomState(0).randint(network.vocabulary or 1, size=shape)
    x = kit.send(words if network.vocabulary else common.normal(0, *shape))
    model = kit.model(lambda layers, x: network.forward(Layers(kit, layers), x))
    kit.predicting(model, x)()  # which makes the layers
    if not trains:
        predict = kit.predicting(model, x) if table == "infer" else kit.frozen(model, x)
        return common.Case(predict, lambda y: float(abs(y).mean()))
    train = kit.trainer(model, network.adam, 1e-5 if network.adam else 1e-4)
    forward, mean = kit.static(model) if table == "static" else model, kit.functions["mean"]
    return common.Case(lambda: train(mean(kit.functions["square"](forward(x)))))


def cases(make_kit: Callable[[], Kit], tables: tuple[str, ...]) -> dict[str, Callable]:
    return {
        f"{table}/{name}": functools.partial(case, make_kit, table, network)
        for table in tables
        for name, network in NETWORKS.items()
    }
