"""``chainerlite compare``: its options, and what it says."""

from __future__ import annotations

import argparse
from pathlib import Path

from chainerlite._cli.output import print_result
from chainerlite._cli.plot import add_runs


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "compare",
        help="tabulate the best and last values of several runs",
        description="Prints each run's best and last value of each key, with their epochs. It "
        "reads the logs of chainerlite (JSON, JSON Lines or CSV) and of Chainer.",
    )
    add = parser.add_argument
    add_runs(parser)
    add("--by", metavar="KEY", help="take every key from the entry in which this one is best")
    add("--mode", choices=["min", "max"], help="which is best; by default the key's name tells")
    add("-x", "--x-key", help="such as iteration; by default epoch")
    add("-o", "--out", metavar="FILE.csv", help="also write the table there, with all its digits")
    parser.set_defaults(work=work)


def work(args: argparse.Namespace) -> None:
    from chainerlite.training._runs.runs import Runs
    from chainerlite.training._runs.scores import compare_runs

    if args.out and Path(args.out).suffix.lower() != ".csv":
        raise ValueError(f"--out must end in .csv, got {args.out!r}")
    x_keys = [args.x_key] if args.x_key else ["epoch", "iteration", "elapsed_time"]
    runs = Runs(args.runs, x_keys, args.label, args.group)
    for line in compare_runs(runs, args.out, args.key, args.by, args.mode):
        print_result(line)
