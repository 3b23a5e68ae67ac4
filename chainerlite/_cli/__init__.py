"""The ``chainerlite`` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from chainerlite._cli import check, run
from chainerlite._version import __version__


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("chainerlite", description="Runs Chainer's projects today.")
    parser.add_argument("--version", action="version", version=f"chainerlite {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    running = commands.add_parser(
        "run",
        help="run a script, with `import chainer` giving chainerlite",
        usage="chainerlite run [--old-numpy] (SCRIPT | -m MODULE) [ARGS ...]",
        description="Runs a script as python does. Everything after its name goes to the script.",
    )
    running.add_argument(
        "--old-numpy", action="store_true", help="bring back removed names such as np.float"
    )
    running.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is a module")
    running.add_argument("script", metavar="SCRIPT")
    checking = commands.add_parser(
        "check",
        help="list what a project uses that is not supported, without running it",
        description="Reads .py files and notebooks. The exit status is 1 if it finds anything.",
    )
    checking.add_argument("paths", metavar="PATH", nargs="+", help="a file or a folder")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    ours, theirs = list(sys.argv[1:] if argv is None else argv), []
    if ours[:1] == ["run"]:  # what follows the script is not for argparse, which would eat `--`
        end = next((i for i, word in enumerate(ours) if i and not word.startswith("-")), len(ours))
        ours, theirs = ours[: end + 1], ours[end + 1 :]
    args = _parser().parse_args(ours)
    if args.command == "check":
        return check.main(args.paths)
    return run.main(args.script, theirs, args.is_module, args.old_numpy)
