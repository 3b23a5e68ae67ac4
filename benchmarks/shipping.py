"""Times a Predictor and static_graph beside the same links called plainly.

The method and the current figures are in docs/shipping.md.
"""

import argparse
import functools
import time
from collections.abc import Callable

import numpy as np

import chainerlite
from chainerlite import functions as F, links as L


class Mlp(chainerlite.ChainList):
    example = (784,)

    def __init__(self):
        super().__init__(L.Linear(256), L.Linear(256), L.Linear(10))

    def forward(self, x):
        return self[2](F.relu(self[1](F.relu(self[0](x)))))


class SteppedCell(chainerlite.ChainList):
    example = 40, 32

    def __init__(self):
        super().__init__(L.Linear(32), L.Linear(32), L.Linear(10))

    def forward(self, x):
        h = x[:, 0]
        for step in range(1, x.shape[1]):
            both = F.concat([x[:, step], h])
            gate = F.sigmoid(self[0](both))
            h = gate * h + (1 - gate) * F.tanh(self[1](both))
        return self[2](h)


class ResNet(chainerlite.ChainList):
    example = 3, 32, 32

    def __init__(self):
        layers = (
            chainerlite.Sequential(L.Convolution2D(32, 3, pad=1), L.BatchNormalization(32))
            for _ in range(7)
        )
        super().__init__(*layers, L.Linear(10))

    def forward(self, x):
        h = F.relu(self[0](x))
        for i in 1, 3, 5:
            h = F.relu(h + self[i + 1](F.relu(self[i](h))))
        return self[7](F.mean(h, (2, 3)))


def examples(kind: type, count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, *kind.example), np.float32)


def predicting(kind: type) -> list[Callable]:
    model, x = kind(), examples(kind, 1)

    def plain():
        with chainerlite.using_config("train", False), chainerlite.no_backprop_mode():
            return model(x).array

    plain()
    return [plain, functools.partial(chainerlite.Predictor(model), x)]


def training(kind: type) -> list[Callable]:
    static = type("Static", (kind,), {"forward": chainerlite.static_graph(kind.forward)})
    x, t = examples(kind, 16), np.arange(16) % 10

    def stepper(predictor: chainerlite.Link) -> Callable:
        np.random.seed(0)
        predictor(x)
        optimizer = chainerlite.optimizers.SGD(1e-3).setup(model := L.Classifier(predictor))
        return lambda: optimizer.update(model, x, t) or model.loss.array

    return [stepper(kind()), stepper(static())]


def ratio(sides: list[Callable], seconds: float) -> float:
    """Returns the first side's best time over the second's, after checking that they agree."""
    np.testing.assert_allclose(*[[side() for _ in range(4)] for side in sides], atol=1e-4)
    times, end = [], time.monotonic() + seconds
    while not times or time.monotonic() < end:
        for side in sides:
            start = time.perf_counter()
            side()
            times.append(time.perf_counter() - start)
    return min(times[::2]) / min(times[1::2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="for each figure")
    seconds = parser.parse_args().seconds
    chainerlite.set_num_threads(1)
    print("| Model | Predictor | static_graph |")
    for kind in Mlp, SteppedCell, ResNet:
        ratios = (f"{ratio(sides(kind), seconds):.2f}" for sides in (predicting, training))
        print(f"| {kind.__name__} | {' | '.join(ratios)} |")


if __name__ == "__main__":
    main()
