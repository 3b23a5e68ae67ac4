"""Training steps of six other kinds of network, each written once for every library.

A model takes a library's ``Kit``, makes its layers with it, and returns the timed call.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, Protocol

import common
import numpy as np

Layer = Callable[..., Any]
Step = Callable[[], Any]
_seeds = itertools.count()


class Kit(Protocol):
    """What the models need, in each library's own best way. Biases start at zero."""

    relu: Layer
    relu6: Layer
    tanh: Layer
    softplus: Layer
    sqrt: Layer
    sum: Layer  # (x, axis)
    mean: Layer  # (x) or (x, axis)
    leaky_relu: Layer  # (x, slope)
    max_pool: Layer  # (x, ksize)
    cross_entropy: Layer  # (scores, labels)

    def send(self, array: np.ndarray) -> Any: ...
    def linear(self, w: np.ndarray) -> Layer: ...
    def conv(self, w: np.ndarray, stride: int, pad: int, groups: int, bias: bool) -> Layer: ...
    def deconv(self, w: np.ndarray, stride: int, pad: int) -> Layer: ...
    def batch_norm(self, size: int) -> Layer: ...
    def layer_norm(self, size: int) -> Layer: ...
    def embedding(self, w: np.ndarray) -> Layer: ...
    def lstm(self, w: np.ndarray, u: np.ndarray) -> Callable[[], Layer]:
        """Takes gates i, f, g and o. Calling the result gives a cell with a fresh state."""

    def attend(self, q: Any, k: Any, v: Any) -> Any:
        """Takes and returns (batch, step, head, feature)."""

    def slopes(self, layer: Layer, x: Any) -> Any:
        """Returns the gradient of the sum of ``layer(x)``, in a form that has a gradient."""

    def detach(self, x: Any) -> Any: ...
    def trainer(self) -> Callable[[Any], Any]:
        """Returns a function that takes a loss and moves the layers made since the last call."""


def _weight(*shape: int) -> np.ndarray:
    return common.weight(next(_seeds), *shape)


def _chain(*layers: Layer) -> Layer:
    def forward(x: Any) -> Any:
        for layer in layers:
            x = layer(x)
        return x

    return forward


def _classifier(kit: Kit, body: Layer, features: int, *shape: int) -> Step:
    """Trains on the means of the body's features over the axes from the third on."""
    head, (x, t) = kit.linear(_weight(10, features)), map(kit.send, common.batch(*shape))
    train = kit.trainer()
    return lambda: train(kit.cross_entropy(head(kit.mean(body(x), (2, 3))), t))


def vgg(kit: Kit) -> Step:
    first, second = (kit.conv(_weight(256, c, 3, 3), 1, 1, 1, True) for c in (128, 256))
    body = _chain(first, kit.relu, second, kit.relu, lambda x: kit.max_pool(x, 2))
    return _classifier(kit, body, 256, 2, 128, 56, 56)


def mobilenet(kit: Kit) -> Step:
    def conv_bn(inputs: int, outputs: int, k: int = 1, stride: int = 1, groups: int = 1) -> Layer:
        w = _weight(outputs, inputs // groups, k, k)
        return _chain(kit.conv(w, stride, k // 2, groups, False), kit.batch_norm(outputs))

    def block(inputs: int, outputs: int, stride: int) -> Layer:
        wide = 6 * inputs
        expand, depthwise = conv_bn(inputs, wide), conv_bn(wide, wide, 3, stride, wide)
        return _chain(expand, kit.relu6, depthwise, kit.relu6, conv_bn(wide, outputs))

    down, same = block(24, 32, 2), block(32, 32, 1)
    return _classifier(kit, _chain(down, lambda x: x + same(x)), 32, 8, 24, 56, 56)


def _critic(kit: Kit, normalized: bool) -> Layer:
    layers = []
    for inputs, outputs in itertools.pairwise((3, 64, 128, 256)):
        layers.append(kit.conv(_weight(outputs, inputs, 4, 4), 2, 1, 1, True))
        if normalized and inputs > 3:
            layers.append(kit.batch_norm(outputs))
        layers.append(lambda x: kit.leaky_relu(x, 0.2))
    return _chain(*layers, lambda x: x.reshape(len(x), -1), kit.linear(_weight(1, 256 * 4 * 4)))


def dcgan(kit: Kit) -> Step:
    layers = [kit.linear(_weight(256 * 4 * 4, 100)), lambda x: x.reshape(len(x), 256, 4, 4)]
    for inputs, outputs in itertools.pairwise((256, 128, 64, 3)):
        w = _weight(outputs, inputs, 4, 4).swapaxes(0, 1).copy()
        layers += [kit.batch_norm(inputs), kit.relu, kit.deconv(w, 2, 1)]
    generate, train_generator = _chain(*layers, kit.tanh), kit.trainer()
    judge, train_judge = _critic(kit, normalized=True), kit.trainer()
    noise, real = kit.send(common.normal(0, 16, 100)), kit.send(common.normal(1, 16, 3, 32, 32))

    def step() -> Any:
        fake = generate(noise)
        errors = kit.softplus(-judge(real)) + kit.softplus(judge(kit.detach(fake)))
        return train_judge(kit.mean(errors)) + train_generator(kit.mean(kit.softplus(-judge(fake))))

    return step


def wgan_gp(kit: Kit) -> Step:
    """A step of the critic, whose loss holds its own gradient."""
    judge, train = _critic(kit, normalized=False), kit.trainer()
    images = common.normal(0, 2, 16, 3, 32, 32)
    real, fake, between = map(kit.send, (*images, images.mean(0)))

    def step() -> Any:
        slopes = kit.slopes(judge, between)
        excess = kit.sqrt(kit.sum(slopes * slopes, (1, 2, 3))) - 1
        return train(kit.mean(judge(fake) - judge(real)) + 10 * kit.mean(excess * excess))

    return step


def transformer(kit: Kit) -> Step:
    batch, steps, width, heads = 16, 64, 256, 4
    q, k, v, mix = (kit.linear(_weight(width, width)) for _ in range(4))
    up, down = kit.linear(_weight(4 * width, width)), kit.linear(_weight(width, 4 * width))
    first_norm, second_norm, train = kit.layer_norm(width), kit.layer_norm(width), kit.trainer()
    x, t = (kit.send(common.normal(seed, batch * steps, width)) for seed in (0, 1))

    def step() -> Any:
        normal = first_norm(x)
        by_head = [layer(normal).reshape(batch, steps, heads, -1) for layer in (q, k, v)]
        h = x + mix(kit.attend(*by_head).reshape(batch * steps, width))
        error = h + down(kit.relu(up(second_norm(h)))) - t
        return train(kit.mean(error * error))

    return step


def word_lm(kit: Kit) -> Step:
    words, width, batch, steps = 10_000, 200, 20, 20
    embed, head = kit.embedding(common.normal(0, words, width)), kit.linear(_weight(words, width))
    start, train = kit.lstm(_weight(4 * width, width), _weight(4 * width, width)), kit.trainer()
    text = list(map(kit.send, np.random.RandomState(0).randint(words, size=(steps + 1, batch))))

    def step() -> Any:
        cell, loss = start(), 0
        for word, following in itertools.pairwise(text):
            loss = loss + kit.cross_entropy(head(cell(embed(word))), following)
        return train(loss)

    return step


def cases(make_kit: Callable[[], Kit]) -> dict[str, Callable[[], common.Case]]:
    def case(model: Callable[[Kit], Step]) -> common.Case:
        global _seeds
        _seeds = itertools.count()  # the same weights, whatever has run before
        return common.Case(model(make_kit()))

    models = vgg, mobilenet, dcgan, transformer, word_lm, wgan_gp
    return {model.__name__: functools.partial(case, model) for model in models}
