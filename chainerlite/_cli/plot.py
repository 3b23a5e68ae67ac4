"""``chainerlite plot``: its options, and what it says."""

from __future__ import annotations

import argparse
import functools

from chainerlite._cli.output import print_error, print_result


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "plot",
        help="compare the logs of several runs in one picture",
        description="Draws a chart for each key, with a line for each run. It reads the logs of "
        "chainerlite (JSON, JSON Lines or CSV) and of Chainer.",
    )
    add = parser.add_argument
    add("-o", "--out", default="runs.png", help="a .png, .svg, .pdf or .jpg; by default runs.png")
    add("-x", "--x-key", help="such as epoch or elapsed_time; by default iteration")
    bands = add_runs(parser)
    bands.add_argument("--std", action="store_true", help="draw a band where the log has KEY.std")
    add("--log-y", action="store_true", help="use a logarithmic scale for the values")
    parser.set_defaults(work=work)


def add_runs(parser: argparse.ArgumentParser) -> argparse._MutuallyExclusiveGroup:
    """Adds what ``plot`` and ``compare`` share. It returns the options that exclude --group."""
    add, exclusive = parser.add_argument, parser.add_mutually_exclusive_group()
    add("runs", metavar="RUN", nargs="+", help="a log, or the folder that holds it")
    add("-k", "--key", action="append", help="a key, or a pattern such as '*loss'; repeat it")
    add("--label", action="append", help="a name to show; give one for each run")
    exclusive.add_argument(
        "--group",
        action="store_true",
        help="show the mean and 95%% t interval of runs that differ only in a seed, as adam_seed0 "
        "and adam_seed1 or adam/0 and adam/1 do, or that have the same --label",
    )
    return exclusive


def work(args: argparse.Namespace) -> None:
    from chainerlite._io.figures import expect_picture
    from chainerlite.training._runs.charts import draw_runs
    from chainerlite.training._runs.runs import Runs

    expect_picture("--out", args.out)
    x_keys = [args.x_key] if args.x_key else ["iteration", "epoch", "elapsed_time"]
    runs = Runs(args.runs, x_keys, args.label, args.group)
    warn = functools.partial(print_error, "plot")
    keys = draw_runs(runs, args.out, args.key, args.std, args.log_y, warn)
    print_result(f"Drew {', '.join(keys)} from {', '.join(map(str, runs.logs))} in {args.out}")
