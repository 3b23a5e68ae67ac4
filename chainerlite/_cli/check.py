"""``chainerlite check``: its options, and what it says."""

from __future__ import annotations

import argparse
import os
import shlex
from pathlib import Path

_FLAGS = "--old-numpy", "--cpu", "--chainer1"


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "check",
        help="list what a project uses that is not supported, without running it",
        description="Reads .py files and notebooks. The exit status is 1 if it finds anything.",
    )
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a file or a folder")
    parser.set_defaults(work=work)


def work(args: argparse.Namespace) -> int:
    from chainerlite.compat._advice import CONVERTER, PYTHON_2
    from chainerlite.compat._projects import problems_in, source_files

    if absent := [path for path in args.paths if not os.path.exists(path)]:
        raise ValueError(f"needs a file or a folder, got {absent[0]!r}")
    if not (files := [file for path in args.paths for file in source_files(Path(path))]):
        raise ValueError(f"found no .py or .ipynb file in {args.paths[0]!r}")
    said, own = list[str](), {part for file in files for part in file.with_suffix("").parts}
    for file in files:
        for place, message in problems_in(file, own):
            print(f"{file}:{place}: {message}")
            said.append(message)
    found = f"{len(said)} problem{'s' * (len(said) != 1)}" if said else "Nothing unsupported"
    print(f"{found} in {len(files)} file{'s' * (len(files) != 1)}")
    if any(PYTHON_2 in message for message in said):
        print(f"Convert it from Python 2, and check again: {CONVERTER} {shlex.join(args.paths)}")
    flags = [flag for flag in _FLAGS if any(f"run {flag}`" in message for message in said)]
    script = str(files[0]) if len(files) == 1 and files[0].suffix.lower() == ".py" else "SCRIPT"
    print(f"Run it with: {shlex.join(['chainerlite', 'run', *flags, script])}")
    return int(bool(said))
