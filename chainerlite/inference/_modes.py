"""Older models are told their mode by an argument, and train if it is left out."""

from __future__ import annotations

from typing import Any

from chainerlite.link._link import Link
from chainerlite.link._tracing import argument_names

_MODES = {"train": False, "training": False, "is_train": False, "is_training": False, "test": True}


class _Testing(Link):
    """Is mixed into a link's class, since Python does not look for ``__call__`` in the object."""

    _argument_names: tuple[str, ...]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        left_out = self._argument_names[len(args) :]
        modes = {name: _MODES[name] for name in left_out if name in _MODES}
        return super().__call__(*args, **modes | kwargs)


def default_to_testing(link: Link) -> None:
    """Changes the outermost links that take a mode. Those pass it on as they see fit."""
    if isinstance(link, _Testing):
        return
    kind = type(link)
    is_called = kind.__call__ is not Link.__call__ or callable(getattr(link, "forward", None))
    names = argument_names(link) if is_called else ()  # or else it only holds other links
    if _MODES.keys() & names:
        link.__class__ = type(kind.__name__, (_Testing, kind), {"_argument_names": names})
    else:
        for child in link.children():
            default_to_testing(child)
