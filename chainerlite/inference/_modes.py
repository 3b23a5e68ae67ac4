"""Older models are told their mode by an argument, and train if it is left out."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from chainerlite.link._link import Link
from chainerlite.link._tracing import argument_names

_MODES = {"train": False, "training": False, "is_train": False, "is_training": False, "test": True}


def testing_mode(left_out: Iterable[str]) -> dict[str, bool]:
    return {name: _MODES[name] for name in left_out if name in _MODES}


class _Testing(Link):
    """Is mixed into a link's class, since Python does not look for ``__call__`` in the object."""

    _argument_names: tuple[str, ...]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(*args, **testing_mode(self._argument_names[len(args) :]) | kwargs)


def default_to_testing(wrapper: Link) -> None:
    """Changes the outermost links below it that take a mode. Those pass it on as they see fit."""
    if _takes_a_mode(wrapper):
        return
    for link in wrapper.children():
        if not _takes_a_mode(link):
            default_to_testing(link)
        elif not isinstance(link, _Testing):
            kind, names = type(link), argument_names(link)
            link.__class__ = type(kind.__name__, (_Testing, kind), {"_argument_names": names})


def _takes_a_mode(link: Link) -> bool:
    if type(link).__call__ is Link.__call__ and not callable(getattr(link, "forward", None)):
        return False  # it only holds other links
    return isinstance(link, _Testing) or bool(testing_mode(argument_names(link)))
