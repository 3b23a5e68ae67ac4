"""Inputs, initial weights and the timing loop that every side shares.

A workload is a function that sets up and returns a ``Case``. All sides start
from the same numbers, so ``compare.py`` can verify that they did the same work.
"""

import argparse
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

REPORT_KEYS = [f"metric{i}" for i in range(10)]
REPORT_ROUNDS = 200
SUMMARY_ADDS = 2000
TINY_OPS = 200
MLP_SIZES = (784, 256, 256, 10)
TRAINER_SIZES = (64, 64, 10)
TRAINER_BATCH, TRAINER_ITERATIONS = 32, 100
RESNET_BLOCKS = ((16, 16, 1), (16, 32, 2), (32, 64, 2))  # in, out, stride
LSTM_LAYERS, LSTM_WIDTH = 2, 128
SGD_LR, SGD_MOMENTUM = 0.01, 0.9


class Case(NamedTuple):
    run: Callable  # the timed call
    check: Callable = float  # result of run() -> number to compare; not timed
    per: int = 1  # the time of run() is divided by this


def normal(seed: int, *shape: int, scale: float = 1.0) -> np.ndarray:
    return (np.random.RandomState(seed).randn(*shape) * scale).astype(np.float32)


def weight(seed: int, *shape: int) -> np.ndarray:
    return normal(seed, *shape, scale=np.prod(shape[1:]) ** -0.5)


def batch(*shape: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns float32 inputs and int32 labels of ten classes."""
    labels = np.random.RandomState(1).randint(10, size=shape[0])
    return normal(0, *shape), labels.astype(np.int32)


def scalars(n: int) -> list[float]:
    return (normal(0, n) + 3).tolist()


def tiny_inputs() -> tuple[np.ndarray, ...]:
    """Returns x, a, b for the chain ``h = tanh(h * a + b) - x``."""
    return normal(0, 16), normal(1, 16, scale=0.5), normal(2, 16)


def mlp_weights(sizes: tuple[int, ...]) -> list[np.ndarray]:
    return [weight(i + 2, sizes[i + 1], sizes[i]) for i in range(len(sizes) - 1)]


def lenet_weights() -> list[np.ndarray]:
    shapes = [(6, 1, 5, 5), (16, 6, 5, 5), (120, 400), (84, 120), (10, 84)]
    return [weight(i + 2, *shape) for i, shape in enumerate(shapes)]


def resnet_weights() -> tuple[np.ndarray, list[Any], np.ndarray]:
    """Returns the stem, (conv1, conv2, shortcut or None, stride)s, the head."""
    blocks = [
        (
            weight(10 + i, o, c, 3, 3),
            weight(20 + i, o, o, 3, 3),
            weight(30 + i, o, c, 1, 1) if stride > 1 else None,
            stride,
        )
        for i, (c, o, stride) in enumerate(RESNET_BLOCKS)
    ]
    return weight(2, 16, 3, 3, 3), blocks, weight(3, 10, 64)


def lengths(count: int, longest: int) -> np.ndarray:
    """Returns sequence lengths from ``longest`` down to a fifth of it."""
    return np.linspace(longest, longest // 5, count).round().astype(np.int64)


def lstm_sequences(scale: int) -> list[np.ndarray]:
    return [normal(i, n * scale, LSTM_WIDTH) for i, n in enumerate(lengths(32, 50))]


def lstm_weights() -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns each layer's matrices for the input and the state, with gates i, f, g and o."""
    shape = 4 * LSTM_WIDTH, LSTM_WIDTH
    return [(weight(40 + i, *shape), weight(50 + i, *shape)) for i in range(LSTM_LAYERS)]


def padded() -> tuple[np.ndarray, np.ndarray]:
    """Returns a (step, sequence, feature) array whose padding is not zero, and its lengths."""
    return normal(0, 100, 64, 256), lengths(64, 100)


def checksum(array: Any) -> float:
    """Returns a number that depends on the values and on their order."""
    flat = np.asarray(array, np.float64).ravel()
    return float(flat @ np.cos(np.arange(flat.size)))


def report_case(library: Any, observer: object) -> Case:
    """Reports and summarises rows of values, with any library that has Chainer's Reporter."""
    reporter = library.Reporter()
    reporter.add_observer("main", observer)
    rows = [dict.fromkeys(REPORT_KEYS, v) for v in scalars(REPORT_ROUNDS)]

    def run() -> Any:
        summary = library.DictSummary()
        for row in rows:
            observation = {}
            with reporter.scope(observation):
                library.report(row, observer)
            summary.add(observation)
        return summary.compute_mean()["main/metric0"]

    return Case(run, per=len(rows))


def summary_add_case(library: Any) -> Case:
    values = scalars(SUMMARY_ADDS)

    def run() -> Any:
        summary = library.Summary()
        for value in values:
            summary.add(value)
        return summary.compute_mean()

    return Case(run, per=len(values))


def sgemm_case(send: Callable, check: Callable) -> Case:
    """A 512^3 float32 product: shows when a side has been given a slow BLAS."""
    a = send(normal(0, 512, 512))
    return Case(lambda: a @ a, check)


def _memory_kib(field: str) -> int:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field))


def measure(
    make_case: Callable[[], Case], args: argparse.Namespace, clock: Callable[[], float]
) -> dict:
    """Returns the best time per unit, the check value and the peak memory."""
    case = make_case()
    with_memory = sys.platform == "linux" and args.device < 0
    resident = _memory_kib("RssAnon") if with_memory else None
    case.run()
    case.run()
    start = clock()
    third = case.run()  # by now a loss depends on backward and update as well
    once = clock() - start
    result = {"check": case.check(third)}
    del third
    if with_memory:  # growth during the first three calls, less the libraries' code
        result["peak_mib"] = (_memory_kib("VmHWM") - _memory_kib("RssFile") - resident) / 1024
    # A sample lasts about 5 ms, so that periodic costs are counted in it.
    calls = max(1, min(1000, int(0.005 / max(once, 1e-7))))
    samples = []
    deadline = time.perf_counter() + args.seconds
    while args.seconds and (len(samples) < 2 or time.perf_counter() < deadline):
        start = clock()
        for _ in range(calls):
            case.run()
        samples.append((clock() - start) / calls)
    result["seconds"] = min(samples, default=once) / case.per
    return result


def _report(
    name: str, make_case: Callable[[], Case], args: argparse.Namespace, clock: Callable[[], float]
) -> None:
    try:
        result = measure(make_case, args, clock)
    except Exception as error:
        traceback.print_exc()
        result = {"error": f"{type(error).__name__}: {error}"}
    print("RESULT", json.dumps({"name": name, **result}), flush=True)


def parser() -> argparse.ArgumentParser:
    p = argparse.ArgumentParser()
    p.add_argument("--only", help="comma-separated workloads")
    p.add_argument("--threads", type=int, default=1)
    p.add_argument("--device", type=int, default=-1)
    p.add_argument("--seconds", type=float, default=0.25, help="per workload")
    return p


def run(
    workloads: dict[str, Callable[[], Case]], args: argparse.Namespace, wait: Callable[[], Any]
) -> None:
    """Prints one RESULT line for each requested workload. ``wait`` lets a GPU finish its work."""
    linux = sys.platform == "linux"

    def wall_clock() -> float:
        if args.device >= 0:
            wait()
        return time.perf_counter()

    # CPU time ignores other processes, but means little with several threads or a GPU.
    clock = time.process_time if linux and args.threads == 1 and args.device < 0 else wall_clock
    for name in args.only.split(",") if args.only else workloads:
        if name not in workloads:
            print("RESULT", json.dumps({"name": name, "absent": True}), flush=True)
        elif not linux or args.device >= 0:  # CUDA does not survive a fork
            _report(name, workloads[name], args, clock)
        elif pid := os.fork():  # own heap, own peak memory, own crash
            os.waitpid(pid, 0)
        else:
            try:
                _report(name, workloads[name], args, clock)
            finally:
                os._exit(0)
