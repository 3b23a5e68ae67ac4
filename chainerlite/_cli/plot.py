"""``chainerlite plot``: its options, and what it says."""

from __future__ import annotations

import argparse
import functools

from chainerlite._cli.mistakes import say, status_of, tell


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "plot",
        help="compare the logs of several runs in one picture",
        description="Draws a chart for each key, with a line for each run. It reads the logs of "
        "chainerlite (JSON, JSON Lines or CSV) and of Chainer.",
    )
    add = parser.add_argument
    add("runs", metavar="RUN", nargs="+", help="a log, or the folder that holds it")
    add("-o", "--out", default="runs.png", help="a .png, .svg, .pdf or .jpg; by default runs.png")
    add(
        "-k",
        "--key",
        action="append",
        help="a key to draw, or a pattern such as '*loss'; repeat it",
    )
    add("-x", "--x-key", help="such as epoch or elapsed_time; by default iteration")
    add("--label", action="append", help="a name in the legend; give one for each run")
    add("--std", action="store_true", help="draw a band where the log has KEY.std")
    add("--log-y", action="store_true", help="use a logarithmic scale for the values")
    parser.set_defaults(main=main)


def main(args: argparse.Namespace) -> int:
    return status_of("plot", _plot, args)


def _plot(args: argparse.Namespace) -> None:
    from chainerlite._cli.comparison import compare

    say(compare(args, functools.partial(tell, "plot")))
