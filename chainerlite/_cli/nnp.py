"""``chainerlite nnp``, the commands for nnabla's files.

Each is a module whose ``add_parser`` adds a parser with a default ``work``, which takes the parsed
arguments and may return a status. It raises a ValueError or an OSError for a user's mistake.
"""

from __future__ import annotations

import argparse

from chainerlite._cli import nnp_evaluate, nnp_info, nnp_predict, nnp_train
from chainerlite._cli.nnp_options import in_flags
from chainerlite._cli.output import status_of

_COMMANDS = (nnp_info, nnp_predict, nnp_evaluate, nnp_train)


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "nnp",
        help="describe, run, score and train the files of nnabla and Neural Network Console",
        description="Works with .nnp, .nntxt, .prototxt, .protobuf, .pb and .h5 files.",
    )
    own_commands = parser.add_subparsers(dest="nnp_command", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_parser(own_commands)
    parser.set_defaults(main=main)


def main(args: argparse.Namespace) -> int:
    return status_of(f"nnp {args.nnp_command}", _work, args)


def _work(args: argparse.Namespace) -> int | None:
    try:
        return args.work(args)
    except ValueError as error:
        raise ValueError(in_flags(str(error), args)) from error
