"""``chainerlite compare``: its options, and what it says."""

from __future__ import annotations

import argparse

from chainerlite._cli.output import print_result, status_of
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
    parser.set_defaults(main=main)


def main(args: argparse.Namespace) -> int:
    return status_of("compare", _compare, args)


def _compare(args: argparse.Namespace) -> None:
    from chainerlite._cli.scores import compare_runs

    for line in compare_runs(args):
        print_result(line)
