"""Training steps of kinds that the zoo lacks, each written once for every library.

A model takes a library's ``Kit``, makes its layers with it, and returns the timed call.
"""

import functools
import itertools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Protocol

import common
import numpy as np

Layer = Callable[..., Any]
Step = Callable[[], Any]
_seeds = itertools.count()


class Kit(Protocol):
    """What the models need, in each library's own best way. Biases start at zero."""

    # By the names of Chainer's, with max_pool(x, ksize, stride, pad), average_pool(x, ksize),
    # cross_entropy, detach, and attend(q, k, v) for (batch, step, head, feature).
    functions: dict[str, Layer]

    def send(self, array: np.ndarray) -> Any: ...
    def linear(self, w: np.ndarray) -> Layer: ...
    def conv(
        self, w: np.ndarray, stride: int, pad: int, groups: int, bias: bool, dilate: int = 1
    ) -> Layer: ...
    def deconv(self, w: np.ndarray, stride: int, pad: int) -> Layer: ...
    def batch_norm(self, size: int, ndim: int = 2) -> Layer: ...
    def layer_norm(self, size: int) -> Layer: ...
    def embedding(self, w: np.ndarray) -> Layer: ...
    def lstm(self, w: np.ndarray, u: np.ndarray) -> Callable[[], Layer]:
        """Takes gates i, f, g and o. Calling the result gives a cell with a fresh state."""

    def slopes(self, layer: Layer, x: Any) -> Any:
        """Returns the gradient of the sum of ``layer(x)``, in a form that has a gradient."""

    def trainer(
        self, model: Any = None, adam: bool = False, rate: float = common.SGD_LR
    ) -> Callable[[Any], Any]:
        """Returns a function that takes a loss, and moves the model or else the newest layers."""

    def model(self, forward: Layer) -> Any:
        """Returns an empty list of layers, whose call is ``forward(layers, x)``."""

    def predicting(self, model: Any, x: Any) -> Step: ...
    def frozen(self, model: Any, x: Any) -> Step: ...
    def static(self, model: Any) -> Layer: ...


def _weight(*shape: int) -> np.ndarray:
    return common.weight(next(_seeds), *shape)


def _chain(*layers: Layer) -> Layer:
    def forward(x: Any) -> Any:
        for layer in layers:
            x = layer(x)
        return x

    return forward


def _critic(kit: Kit, normalized: bool) -> Layer:
    F = SimpleNamespace(**kit.functions)
    layers = []
    for inputs, outputs in itertools.pairwise((3, 64, 128, 256)):
        layers.append(kit.conv(_weight(outputs, inputs, 4, 4), 2, 1, 1, True))
        if normalized and inputs > 3:
            layers.append(kit.batch_norm(outputs))
        layers.append(lambda x: F.leaky_relu(x, 0.2))
    return _chain(*layers, lambda x: x.reshape(len(x), -1), kit.linear(_weight(1, 256 * 4 * 4)))


def dcgan(kit: Kit) -> Step:
    F = SimpleNamespace(**kit.functions)
    layers = [kit.linear(_weight(256 * 4 * 4, 100)), lambda x: x.reshape(len(x), 256, 4, 4)]
    for inputs, outputs in itertools.pairwise((256, 128, 64, 3)):
        w = _weight(outputs, inputs, 4, 4).swapaxes(0, 1).copy()
        layers += [kit.batch_norm(inputs), F.relu, kit.deconv(w, 2, 1)]
    generate, train_generator = _chain(*layers, F.tanh), kit.trainer()
    judge, train_judge = _critic(kit, normalized=True), kit.trainer()
    noise, real = kit.send(common.normal(0, 16, 100)), kit.send(common.normal(1, 16, 3, 32, 32))

    def step() -> Any:
        fake = generate(noise)
        errors = F.softplus(-judge(real)) + F.softplus(judge(F.detach(fake)))
        return train_judge(F.mean(errors)) + train_generator(F.mean(F.softplus(-judge(fake))))

    return step


def wgan_gp(kit: Kit) -> Step:
    """A step of the critic, whose loss holds its own gradient."""
    F = SimpleNamespace(**kit.functions)
    judge, train = _critic(kit, normalized=False), kit.trainer()
    images = common.normal(0, 2, 16, 3, 32, 32)
    real, fake, between = map(kit.send, (*images, images.mean(0)))

    def step() -> Any:
        slopes = kit.slopes(judge, between)
        excess = F.sqrt(F.sum(slopes * slopes, (1, 2, 3))) - 1
        return train(F.mean(judge(fake) - judge(real)) + 10 * F.mean(excess * excess))

    return step


def word_lm(kit: Kit) -> Step:
    F = SimpleNamespace(**kit.functions)
    words, width, batch, steps = 10_000, 200, 20, 20
    embed, head = kit.embedding(common.normal(0, words, width)), kit.linear(_weight(words, width))
    start, train = kit.lstm(_weight(4 * width, width), _weight(4 * width, width)), kit.trainer()
    text = list(map(kit.send, np.random.RandomState(0).randint(words, size=(steps + 1, batch))))

    def step() -> Any:
        cell, loss = start(), 0
        for word, following in itertools.pairwise(text):
            loss = loss + F.cross_entropy(head(cell(embed(word))), following)
        return train(loss)

    return step


def cases(make_kit: Callable[[], Kit]) -> dict[str, Callable[[], common.Case]]:
    def case(model: Callable[[Kit], Step]) -> common.Case:
        global _seeds
        _seeds = itertools.count()  # the same weights, whatever has run before
        return common.Case(model(make_kit()))

    models = dcgan, word_lm, wgan_gp
    return {model.__name__: functools.partial(case, model) for model in models}
