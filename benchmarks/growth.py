"""Times work of one size and of ten times that, and watches memory over a long training.

The method and the current figures are in docs/performance.md.
"""

import argparse
import io
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from compare import environment, format_time

os.environ.update(environment(threads=1))  # before NumPy starts its own

import numpy as np
from common import _memory_kib, batch, normal

import chainerlite
from chainerlite import (
    datasets,
    functions as F,
    iterators,
    links as L,
    nnp,
    optimizers,
    serializers,
    training,
)
from chainerlite.training import extensions

Work = Callable[[], Any]
MOST_TIME = 12  # for ten times the work
MOST_GROWTH = 1024  # KiB


def mlp(*sizes: int) -> chainerlite.Sequential:
    layers = [(L.Linear(m, n), F.relu) for m, n in itertools.pairwise(sizes)]
    return chainerlite.Sequential(*[*itertools.chain(*layers)][:-1])


def step(predictor: chainerlite.Link, *shape: int) -> Work:
    model, (x, t) = L.Classifier(predictor), batch(*shape)
    optimizer = optimizers.Adam().setup(model)
    return lambda: optimizer.update(model, x, t)


def batch_of_an_mlp(size: int) -> Work:
    return step(mlp(784, 256, 256, 10), size, 784)


def batch_of_a_convnet(size: int) -> Work:
    block = chainerlite.Sequential(
        L.Convolution2D(16, 16, 3, pad=1), L.BatchNormalization(16), F.relu
    )
    return step(block.repeat(3) + chainerlite.Sequential(L.Linear(10)), size, 16, 32, 32)


def batch_of_examples(size: int) -> Work:
    iterator = iterators.SerialIterator(list(zip(*batch(50_000, 64), strict=True)), size)
    return lambda: chainerlite.dataset.concat_examples(iterator.next())


def _chain(ops: int) -> tuple[chainerlite.Variable, chainerlite.Variable]:
    h = x = chainerlite.Variable(normal(0, 16))
    for _ in range(ops // 2):
        h = F.tanh(h) + x
    return F.sum(h), x


def ops_in_a_chain(ops: int) -> Work:
    return lambda: _chain(ops)[0].backward()


def ops_differentiated_twice(ops: int) -> Work:
    def work() -> None:
        y, x = _chain(ops)
        F.sum(*chainerlite.grad([y], [x], enable_double_backprop=True)).backward()

    return work


def rows_split_and_stacked(rows: int) -> Work:
    x = chainerlite.Variable(normal(0, rows, 16))
    return lambda: F.sum(F.stack([F.tanh(row) for row in F.separate(x)])).backward()


def rows_split_and_stacked_in_an_nnp(rows: int) -> Work:
    parts = [f"row{i}" for i in range(rows)]
    variables = " ".join(f'variable {{ name: "{name}" shape {{ dim: 256 }} }}' for name in parts)
    text = f"""network {{ name: "net" {variables}
        variable {{ name: "x" shape {{ dim: {rows} dim: 256 }} }}
        variable {{ name: "y" shape {{ dim: {rows} dim: 256 }} }}
        function {{ type: "Split" input: "x" output: {parts} }}
        function {{ type: "Stack" input: {parts} output: "y" }} }}"""
    network = nnp.Nnp(text.encode()).get_network("net")
    x = chainerlite.Variable(normal(0, rows, 256))
    return lambda: F.sum(network(x)).backward()


def rows_indexed_one_by_one(rows: int) -> Work:
    x = chainerlite.Variable(normal(0, rows, 64))
    return lambda: F.sum(F.stack([x[i] for i in range(rows)])).backward()


def steps_of_an_lstm(steps: int) -> Work:
    lstm, xs = L.LSTM(32, 32), normal(0, steps, 8, 32)

    def work() -> None:
        lstm.reset_state()
        loss = F.sum(F.stack([lstm(x) for x in xs]))
        loss.backward()
        loss.unchain_backward()

    return work


def values_in_the_weights(thousands: int) -> Work:
    return step(mlp(500, 2 * thousands, 10), 32, 500)


def layers_trained(layers: int) -> Work:
    return step(mlp(*[10] * (layers + 1)), 4, 10)


def layers_built_and_copied(layers: int) -> Work:
    return lambda: optimizers.Adam().setup(mlp(*[10] * (layers + 1)).copy())


def _trainer(predictor: chainerlite.Link, iterations: int, out: str) -> training.Trainer:
    iterator = iterators.SerialIterator(datasets.TupleDataset(*batch(3200, 10)), 32)
    optimizer = optimizers.Adam().setup(L.Classifier(predictor))
    updater = training.StandardUpdater(iterator, optimizer)
    return training.Trainer(updater, (iterations, "iteration"), out)


def layers_saved_and_resumed(layers: int) -> Work:
    trainer = _trainer(mlp(*[10] * (layers + 1)), 1, "")
    trainer.updater.update()

    def work() -> None:
        serializers.save_npz(file := io.BytesIO(), trainer, compression=False)
        file.seek(0)
        serializers.load_npz(file, trainer)

    return work


SIZES: dict[Callable[[int], Work], int] = {
    batch_of_an_mlp: 128,
    batch_of_a_convnet: 16,
    batch_of_examples: 256,
    ops_in_a_chain: 5000,
    ops_differentiated_twice: 2000,
    rows_split_and_stacked: 1000,
    rows_split_and_stacked_in_an_nnp: 500,
    rows_indexed_one_by_one: 1000,
    steps_of_an_lstm: 100,
    values_in_the_weights: 500,
    layers_trained: 200,
    layers_built_and_copied: 200,
    layers_saved_and_resumed: 50,
}


def best_times(make: Callable[[int], Work], size: int, rounds: int) -> tuple[float, float]:
    """The sizes take turns. The small one runs ten times in each, to get its share of pauses."""

    def timed(work: Work, calls: int) -> float:
        start = time.process_time()
        for _ in range(calls):
            work()
        return (time.process_time() - start) / calls

    small, large = make(size), make(10 * size)
    small(), large()
    times = [(timed(small, 10), timed(large, 1)) for _ in range(rounds)]
    return min(pair[0] for pair in times), min(pair[1] for pair in times)


def resident_while_training(iterations: int) -> list[int]:
    """Returns the KiB after each tenth of a run that reports, logs, evaluates and saves."""
    found: list[int] = []
    tenth, hundredth = ((max(iterations // n, 1), "iteration") for n in (10, 100))
    with tempfile.TemporaryDirectory() as out:
        trainer = _trainer(mlp(10, 32, 10), iterations, out)
        held_out = iterators.SerialIterator(datasets.TupleDataset(*batch(64, 10)), 32, False)
        model = trainer.updater.get_optimizer("main").target
        trainer.extend(extensions.Evaluator(held_out, model), trigger=hundredth)
        trainer.extend(extensions.LogReport(trigger=hundredth))
        trainer.extend(extensions.snapshot(filename="snapshot"), trigger=hundredth)
        trainer.extend(lambda _: found.append(_memory_kib("RssAnon")), trigger=tenth, priority=-999)
        trainer.run()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows whose names have this word")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--iterations", type=int, default=100_000, help="0 skips the training")
    args = parser.parse_args()
    np.random.seed(0)
    # First, while the heap has no freed space in which a leak could hide.
    watch = args.iterations and sys.platform == "linux"
    resident = resident_while_training(args.iterations) if watch else []
    print("| what grows | from | time | at ten times | ratio |\n|---|---|---|---|---|")
    for make, size in SIZES.items():
        if args.only in make.__name__:
            size = max(round(size * args.scale), 2)
            small, large = best_times(make, size, args.rounds)
            ratio = f"{large / small:.1f}" + " (too high)" * (large > MOST_TIME * small)
            cells = make.__name__.replace("_", " "), size, *map(format_time, (small, large)), ratio
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    if resident:
        growth = max(resident) - resident[0]
        print(f"\nResident KiB after each tenth of {args.iterations} iterations:", *resident)
        print(f"Growth: {growth} KiB" + " (too high)" * (growth > MOST_GROWTH))


if __name__ == "__main__":
    main()
