"""Turns a user's mistake into one line and an exit status."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable

from chainerlite.utils._console import printable


def tell(command: str, message: str) -> None:
    print(f"chainerlite {command}: {printable(message)}", file=sys.stderr)


def status_of(
    command: str, work: Callable[[argparse.Namespace], int | None], args: argparse.Namespace
) -> int:
    """Returns the status that ``work`` does, or 2 after telling of a ValueError or an OSError."""
    try:
        return work(args) or 0
    except OSError as error:
        tell(command, f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ValueError as error:
        tell(command, str(error))
    return 2
