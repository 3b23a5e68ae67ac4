"""The ``chainerlite`` command.

Each command is a module whose ``add_parser`` adds a parser with a default ``work``, which takes the
parsed arguments and may return the exit status. It raises a ValueError or an OSError for a user's
mistake. All of these modules load for every command, so they import what is slow to load inside
their functions.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from chainerlite._cli import check, compare, nnp, plot, run
from chainerlite._cli.output import status_of
from chainerlite._version import __version__

_COMMANDS = (run, check, plot, compare, nnp)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("chainerlite", description="Runs Chainer's projects today.")
    parser.add_argument("--version", action="version", version=f"chainerlite {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for command in _COMMANDS:
        command.add_parser(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    ours, theirs = run.split_at_script(list(sys.argv[1:] if argv is None else argv))
    args = _parser().parse_args(ours, argparse.Namespace(script_arguments=theirs))
    return status_of(args)
