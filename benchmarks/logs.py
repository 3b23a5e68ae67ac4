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
from types import SimpleNamespace

from compare import execute, format_time

KEYS = [f"{part}main/{name}" for part in ("", "validation/") for name in ("loss", "accuracy")]


def seconds_per_entry(library: str, kind: str, entries: int, seconds: float) -> float:
    """Returns the median time on the wall clock, which includes the disk's."""
    extensions = importlib.import_module(f"{library}.training.extensions")
    options = {} if kind == "json" else {"format": kind}
    report = extensions.LogReport(trigger=(1, "iteration"), **options)
    updater = SimpleNamespace(epoch=0, epoch_detail=0.0, iteration=entries)

    def values(n: int) -> dict[str, float]:
        return {key: 1 / (n + k + 3) for k, key in enumerate(KEYS)}

    report.log.extend(
        {**values(n), "epoch": 0, "iteration": n, "elapsed_time": n / 7} for n in range(entries)
    )
    times: list[float] = []
    with tempfile.TemporaryDirectory() as out:
        trainer = SimpleNamespace(updater=updater, out=out, is_before_training=False)
        while len(times) < 4 or (len(times) < 50 and sum(times[1:]) < seconds):
            updater.iteration += 1
            trainer.observation = values(updater.iteration)
            trainer.elapsed_time = updater.iteration / 7
            start = time.perf_counter()
            report(trainer)
            times.append(time.perf_counter() - start)
        with open(f"{out}/log") as file:
            written = json.load(file) if kind == "json" else file.readlines()[kind == "csv" :]
    assert len(written) == entries + len(times)
    return statistics.median(times[1:])  # the first also writes the entries that were there


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chainer", metavar="PY", help="command of a Python that has Chainer")
    parser.add_argument("--entries", type=int, nargs="+", default=[100, 10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="per cell and round")
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        for n in args.entries:
            record = {"name": n, "seconds": seconds_per_entry(*args.side, n, args.seconds)}
            print("RESULT", json.dumps(record))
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
