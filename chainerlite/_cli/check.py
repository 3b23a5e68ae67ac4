"""``chainerlite check``: its options, and what it says."""

from __future__ import annotations

import argparse
import os
from pathlib import Path


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "check",
        help="list what a project uses that is not supported, without running it",
        description="Reads .py files and notebooks. The exit status is 1 if it finds anything.",
    )
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a file or a folder")
    parser.set_defaults(work=work)


def work(args: argparse.Namespace) -> int:
    from chainerlite.compat._projects import problems_in, source_files

    if absent := [path for path in args.paths if not os.path.exists(path)]:
        raise ValueError(f"needs a file or a folder, got {absent[0]!r}")
    if not (files := [file for path in args.paths for file in source_files(Path(path))]):
        raise ValueError(f"found no .py or .ipynb file in {args.paths[0]!r}")
    count, own = 0, {part for file in files for part in file.with_suffix("").parts}
    for file in files:
        for place, message in problems_in(file, own):
            print(f"{file}:{place}: {message}")
            count += 1
    found = f"{count} problem{'s' * (count != 1)}" if count else "Nothing unsupported"
    print(f"{found} in {len(files)} file{'s' * (len(files) != 1)}")
    return int(count > 0)
