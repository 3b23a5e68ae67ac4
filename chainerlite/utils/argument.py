"""Checks of ``**kwargs``, for functions and links of your own that are written like Chainer's."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from chainerlite import _lazy

__all__ = ["assert_kwargs_empty", "check_unexpected_kwargs", "parse_kwargs"]


def check_unexpected_kwargs(kwargs: Mapping[str, Any], **unexpected: str) -> None:
    """Raises ValueError if the dictionary ``kwargs`` has a keyword that is no longer taken.

    ``unexpected`` gives each such keyword with its message, as in ``train="use config.train"``.
    """
    for name in unexpected:
        if name in kwargs:
            raise ValueError(unexpected[name])


def parse_kwargs(
    kwargs: dict[str, Any], *name_and_values: tuple[str, Any], **unexpected: str
) -> tuple[Any, ...]:
    """Takes keyword arguments out of a dictionary, and returns a tuple of their values.

    Args:
        kwargs: What the caller got. It is emptied, and any other keyword raises TypeError.
        name_and_values: A ``(name, default)`` pair for each keyword to take.
        unexpected: Keywords that raise ValueError instead, as in `check_unexpected_kwargs`.

    >>> chainer.utils.argument.parse_kwargs({"eps": 0.1}, ("axis", 1), ("eps", 1e-5))
    (1, 0.1)
    """
    values = tuple([kwargs.pop(*pair) for pair in name_and_values])
    check_unexpected_kwargs(kwargs, **unexpected)
    _refuse_any(kwargs)
    return values


def assert_kwargs_empty(kwargs: Mapping[str, Any]) -> None:
    """Raises a TypeError that names the calling function, unless ``kwargs`` is empty."""
    _refuse_any(kwargs)


def _refuse_any(kwargs: Mapping[str, Any]) -> None:
    if kwargs:
        caller, names = sys._getframe(2).f_code.co_name, ", ".join(map(repr, sorted(kwargs)))
        raise TypeError(f"{caller}() got unexpected keyword argument(s) {names}")


__getattr__ = _lazy.with_fallback(__name__)
