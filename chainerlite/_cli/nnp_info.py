"""``chainerlite nnp info``: its options."""

from __future__ import annotations

import argparse

from chainerlite._cli.nnp_options import add_options, options_of
from chainerlite._cli.output import print_result


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "info",
        help="list a file's networks, layers and parameters, and what it lacks",
        description="Describes the files without running them, so it works on incomplete ones.",
    )
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help="a .nnp, or a network and its parameters")
    add("-n", "--network", action="append", help="describe only this network; repeat it")
    add_options(parser)
    parser.set_defaults(nnp_work=work)


def work(args: argparse.Namespace) -> None:
    from chainerlite.nnp import Nnp, describe

    archive = Nnp(*args.files, options=options_of(args, reads_environment=True))
    for line in describe(archive, args.network):
        print_result(line)
