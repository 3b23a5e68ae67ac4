"""Resumes every rank from the same point, whatever files each of them has."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from chainerlite._io.undo import undone_on_failure
from chainerlite.distributed.communicators import CommunicatorBase
from chainerlite.serializers._loading import UnreadableError
from chainerlite.training.extensions._snapshot_files import load_last_readable, none_to_resume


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

    It returns None if there is nothing yet to resume, and raises if what there is will not do.
    """

    def load_together(choice: Any) -> None:
        with undone_on_failure():
            failure, report = None, None
            try:
                load(choice)
            except Exception as error:
                failure = error
                report = isinstance(error, UnreadableError), f"rank {comm.rank}: {error}"
            reports = sorted(filter(None, comm._allgather(call, report)))  # a misfit comes first
            if failure is not None and not isinstance(failure, UnreadableError):
                raise failure
            for is_damaged, message in reports:
                raise (UnreadableError if is_damaged else RuntimeError)(message)

    if choices := in_common(comm, call, saved):
        return load_last_readable(call, choices, load_together)
    lists = comm._allgather(call, saved)
    found = {item for each in lists for item in each or ()}
    if len(found) > 1:  # just one is from a job that ended during its first save
        empty = [f"rank {rank} has {each}" for rank, each in enumerate(lists) if each is not None]
        raise none_to_resume(call, empty)
    return None
