"""What a command says: its results, and one line and a status for a user's mistake."""

from __future__ import annotations

import argparse
import os
import sys

from chainerlite._io.console import encodable, printable


def print_result(line: str) -> None:
    """Prints a line. Control codes, and letters that the output has not, are spelled out."""
    print(encodable(printable(line), sys.stdout))


def print_error(command: str, message: str) -> None:
    print(f"chainerlite {command}: {printable(message)}", file=sys.stderr)


def status_of(args: argparse.Namespace) -> int:
    """Returns the status of the command's work, or 2 after telling of a ValueError or OSError."""
    try:
        return args.work(args) or 0
    except BrokenPipeError:  # the reader has seen enough, as head does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 1
    except OSError as error:
        what = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        print_error(args.command, ". ".join([what, *getattr(error, "__notes__", ())]))
    except (ValueError, ImportError) as error:  # a missing extra's says what to install
        print_error(args.command, str(error))
    return 2
