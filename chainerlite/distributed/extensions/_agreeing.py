"""Resumes every rank from the same point, whatever files each of them has."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from chainerlite.distributed.communicators import CommunicatorBase
from chainerlite.serializers._loading import UnreadableError
from chainerlite.utils._undo import undone_on_failure


def in_common(comm: CommunicatorBase, call: str, mine: Sequence[Hashable] | None) -> list[Any]:
    """Returns what is in every list, in the order of the first. A rank with no say gives None."""
    first, *others = [each for each in comm._allgather(call, mine) if each is not None]
    shared = set(first).intersection(*others)
    return [item for item in first if item in shared]


def load_newest(
    comm: CommunicatorBase,
    call: str,
    saved: Sequence[Hashable] | None,
    load: Callable[[Any], None],
) -> Any:
    """Calls ``load`` with the last of ``saved`` that every rank has and can read, and returns it.

    If there is none, everything is left as it was on all of them, and the result is None.
    """
    for choice in reversed(in_common(comm, call, saved)):
        try:
            with undone_on_failure():
                _load_or_fail_together(comm, call, load, choice)
        except UnreadableError as error:
            warnings.warn(f"{call}: skipping {choice!r}: {error}", stacklevel=1)
        else:
            return choice
    if any(comm._meet(call, bool(saved))) and saved is not None:
        message = f"{call}: starting afresh, as no snapshot can be read on every rank"
        warnings.warn(f"{message}; rank {comm.rank} has {list(saved)}", stacklevel=1)
    return None


def _load_or_fail_together(
    comm: CommunicatorBase, call: str, load: Callable[[Any], None], choice: Any
) -> None:
    failure, report = None, None
    try:
        load(choice)
    except Exception as error:
        failure, report = error, (isinstance(error, UnreadableError), f"rank {comm.rank}: {error}")
    reports = sorted(filter(None, comm._allgather(call, report)))  # a misfit comes first
    if failure is not None and not isinstance(failure, UnreadableError):
        raise failure
    for is_damaged, message in reports:
        raise (UnreadableError if is_damaged else RuntimeError)(message)
