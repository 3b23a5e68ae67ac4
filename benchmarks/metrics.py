"""Times counting a batch beside torchmetrics, and measures what each metric holds.

Run it with a Python that has chainerlite and torchmetrics. The current figures are in
docs/performance.md.
"""

import argparse
import gc
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
from compare import format_time

import chainerlite
from chainerlite.metrics import Classification, Quantiles, Ranking, Regression

BATCH, CLASSES = 128, 10
BATCHES = 2000  # in a round, which ends by reading the matrix


def batch(random: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    return random.standard_normal((size, CLASSES), np.float32), random.integers(0, CLASSES, size)


def counting_sides() -> dict[str, Callable[[], np.ndarray]]:
    """Each side counts the same batches, and returns their confusion matrix."""
    import torch
    from torchmetrics.classification import MulticlassConfusionMatrix

    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    arrays = [batch(random, BATCH) for _ in range(BATCHES)]
    tensors = [(torch.from_numpy(y), torch.from_numpy(t)) for y, t in arrays]

    def theirs(**options: bool) -> np.ndarray:
        metric = MulticlassConfusionMatrix(CLASSES, **options)
        for y, t in tensors:
            metric.update(y, t)
        return metric.compute().numpy()

    def ours(batches: list) -> np.ndarray:
        metric = Classification()
        for y, t in batches:
            metric.add(y, t)
        return metric.confusion_matrix

    def reported() -> np.ndarray:
        summary = chainerlite.DictSummary()
        for y, t in arrays:
            summary.add({"classes": Classification(y, t)})
        return summary.metrics["classes"].confusion_matrix

    def bare() -> np.ndarray:
        counts = np.zeros(CLASSES**2, np.int64)
        for y, t in arrays:
            counts += np.bincount(t * CLASSES + y.argmax(1), minlength=CLASSES**2)
        return counts.reshape(CLASSES, CLASSES)

    return {
        "torchmetrics": theirs,
        "torchmetrics with validate_args=False": lambda: theirs(validate_args=False),
        "Classification.add": lambda: ours(arrays),
        "Classification.add of tensors": lambda: ours(tensors),
        "A new Classification, merged by a DictSummary": reported,
        "Bare NumPy, with no checks": bare,
    }


def print_times(rounds: int) -> None:
    sides, best = counting_sides(), {}
    expected = sides["torchmetrics"]()
    for name, side in list(sides.items()) * rounds:
        start = time.process_time()
        matrix = side()
        best[name] = min(best.get(name, np.inf), (time.process_time() - start) / BATCHES)
        assert (matrix == expected).all(), name
    print("| Side | A batch | torchmetrics' time divided by it |")
    for name, seconds in best.items():
        print(f"| {name} | {format_time(seconds)} | {best['torchmetrics'] / seconds:.2f} |")


def memory(kind: type, arguments: Callable[..., tuple], examples: int) -> str:
    """Returns the MiB that it holds, and the peak while its statistics are computed."""
    random, size = np.random.default_rng(0), 1000
    kind(*arguments(*batch(random, size))).make_statistics()  # whatever loads at first use
    gc.collect()
    tracemalloc.start()
    metric = kind()
    for _ in range(examples // size):
        metric.add(*arguments(*batch(random, size)))
    held = tracemalloc.get_traced_memory()[0]
    metric.make_statistics()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{held / 2**20:.3g} ({peak / 2**20:.3g})"


def print_memory(sizes: list[int]) -> None:
    rows = {
        "Classification": (Classification, lambda y, t: (y, t)),
        "Ranking, binary": (Ranking, lambda y, t: (y[:, 0], t % 2)),
        f"Ranking, {CLASSES} classes": (Ranking, lambda y, t: (y, t)),
        "Regression": (Regression, lambda y, t: (y[:, 0], y[:, 1])),
        "Quantiles": (Quantiles, lambda y, t: (y[:, 0],)),
    }
    print("| MiB held (and at the peak) |", " | ".join(f"{n:,}" for n in sizes), "|")
    for name, row in rows.items():
        print(f"| {name} |", " | ".join(memory(*row, n) for n in sizes), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="0 leaves out the times")
    parser.add_argument("--examples", type=int, nargs="*", default=[1_000_000, 10_000_000])
    args = parser.parse_args()
    if args.rounds:
        print_times(args.rounds)
    if args.examples:
        print_memory(args.examples)


if __name__ == "__main__":
    main()
