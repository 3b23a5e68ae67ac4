"""Times one entry of a LogReport as its log grows, beside Chainer's.

The method and the current figures are in docs/performance.md.
"""

import argparse
import importlib
import json
import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from types import SimpleNamespace

from compare import execute, format_time

KEYS = [f"{part}main/{name}" for part in ("", "validation/") for name in ("loss", "accuracy")]


def values(n: int) -> dict[str, float]:
    return {key: 1 / (n + k + 3) for k, key in enumerate(KEYS)}


class Log:
    """A LogReport that holds some entries already, and the least of a trainer that it needs."""

    def __init__(self, library: str, kind: str, entries: int, out: str) -> None:
        extensions = importlib.import_module(f"{library}.training.extensions")
        options = {} if kind == "json" else {"format": kind}
        self.report = extensions.LogReport(None, (1, "iteration"), None, str(entries), **options)
        self.report.log.extend(
            {**values(n), "epoch": 0, "iteration": n, "elapsed_time": n / 7} for n in range(entries)
        )
        self.updater = SimpleNamespace(epoch=0, epoch_detail=0.0, iteration=entries)
        self.out, self.is_before_training = out, False
        self.time_an_entry()  # the first also writes those that were there

    def time_an_entry(self) -> float:
        self.updater.iteration += 1
        self.observation = values(self.updater.iteration)
        self.elapsed_time = self.updater.iteration / 7
        start = time.perf_counter()  # the wall clock includes the wait for the disk
        self.report(self)
        return time.perf_counter() - start


def measure(library: str, kind: str, sizes: list[int], seconds: float) -> Iterator[float]:
    """Yields the median time of an entry for each size. The sizes take turns of five entries."""
    with tempfile.TemporaryDirectory() as out:
        logs = [Log(library, kind, size, out) for size in sizes]
        times: list[list[float]] = [[] for _ in sizes]
        while not times[0] or (len(times[0]) < 50 and sum(map(sum, times)) < seconds):
            for log, taken in zip(logs, times, strict=True):
                taken += [log.time_an_entry() for _ in range(5)]
        for size, taken in zip(sizes, times, strict=True):
            with open(f"{out}/{size}") as file:
                written = json.load(file) if kind == "json" else file.readlines()[kind == "csv" :]
            assert len(written) == size + 1 + len(taken)
            yield statistics.median(taken)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chainer", metavar="PY", help="command of a Python that has Chainer")
    parser.add_argument("--entries", type=int, nargs="+", default=[100, 10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="per format and round")
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        times = measure(*args.side, args.entries, args.seconds)
        for n, seconds in zip(args.entries, times, strict=True):
            print("RESULT", json.dumps({"name": n, "seconds": seconds}))
        return
    sides = {("chainerlite", kind): [sys.executable] for kind in ("json", "jsonl", "csv")}
    if args.chainer:
        sides["chainer", "json"] = shlex.split(args.chainer)
    options = ["--seconds", str(args.seconds), "--entries", *map(str, args.entries)]
    best: dict[tuple[str, str], list[float]] = {}
    for side, python in list(sides.items()) * args.rounds:
        records, reason = execute([*python, __file__, "--side", *side, *options], threads=1)
        if len(records) < len(args.entries):
            sys.exit(f"{side}: {reason}")
        times = [records[n]["seconds"] for n in args.entries]
        best[side] = list(map(min, times, best.get(side, times)))
    print("| entries |", " | ".join(map(str, args.entries)), "|")
    for side, times in best.items():
        print("|", *side, "|", " | ".join(map(format_time, times)), "|")
    if args.chainer:
        pairs = zip(best["chainer", "json"], best["chainerlite", "json"], strict=True)
        print("| chainer / chainerlite |", " | ".join(f"{a / b:.1f}" for a, b in pairs), "|")


if __name__ == "__main__":
    main()
