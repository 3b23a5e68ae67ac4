"""The error for whatever is wrong with an nnabla file or with what is asked of it."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Mapping
from typing import TypeVar

from chainerlite._errors import SHOWN, listed

T = TypeVar("T")


class NnpError(ValueError):
    """A file is damaged, incomplete or unsupported, or does not fit what was asked of it.

    It is a ValueError. For an unknown name it is also a KeyError, and lists the names that exist.

    It is raised too for a file beyond the ``size_limit`` or ``function_limit`` of `Options`, or
    beyond these fixed limits: the members of an archive must be stored or deflated, HDF5 groups may
    be nested 100 deep and loops 16 deep, and an executor may ask for up to 10,000 evaluations.
    """


class UnknownNameError(NnpError, KeyError):
    __str__ = NnpError.__str__  # KeyError's would put the message in quotes


def unknown(owner: str, kind: str, name: object, known: Collection[str]) -> UnknownNameError:
    """Returns the error for a name that is not among ``known``. It shows the nearest first."""
    near = difflib.get_close_matches(str(name), known) if len(known) > SHOWN else []
    names = listed(dict.fromkeys([*near, *known]))
    return UnknownNameError(f"{owner} has no {kind} {name!r}; it has {names}")


def look_up(owner: str, kind: str, name: str, known: Mapping[str, T]) -> T:
    if name not in known:
        raise unknown(owner, kind, name, known)
    return known[name]


class blaming:
    """A block that raises our own errors, and those of ``kinds``, as ours with ``place`` in front.

    ``place`` becomes text only then, so the block is cheap enough to enter for each batch.
    """

    def __init__(self, place: object, *kinds: type[Exception]) -> None:
        self._place, self._kinds = place, kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, NnpError):
            raise type(error)(f"{self._place}: {error}") from error.__cause__
        if isinstance(error, self._kinds):
            raise NnpError(f"{self._place}: {error}") from error


def one_of(field: str, value: str, choices: Collection[str]) -> str:
    """`expect_choice`, for a setting in a file. Whoever runs the check says where that is."""
    if value not in choices:
        raise NnpError(f"{field} must be one of {listed(choices)}, got {value!r}")
    return value
