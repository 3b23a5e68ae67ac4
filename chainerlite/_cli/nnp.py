"""``chainerlite nnp``, the commands for nnabla's files.

Each has a default ``nnp_work`` in place of ``work``, whose errors are reworded to name flags.
"""

from __future__ import annotations

import argparse

from chainerlite._cli import nnp_convert, nnp_evaluate, nnp_info, nnp_predict, nnp_train
from chainerlite._cli.nnp_options import in_flags

_COMMANDS = (nnp_info, nnp_predict, nnp_evaluate, nnp_train, nnp_convert)


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "nnp",
        help="describe, run, score, train and convert files of nnabla and Neural Network Console",
        description="Works with .nnp, .nntxt, .prototxt, .protobuf, .pb and .h5 files.",
    )
    own_commands = parser.add_subparsers(dest="nnp_command", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_parser(own_commands)
    parser.set_defaults(work=work)


def work(args: argparse.Namespace) -> int | None:
    args.command += f" {args.nnp_command}"
    try:
        return args.nnp_work(args)
    except ValueError as error:
        raise ValueError(in_flags(str(error), args)) from error
