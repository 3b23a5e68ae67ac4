"""Checks of ``**kwargs``, for users' functions and links that are written in Chainer's manner."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from chainerlite import _lazy

__all__ = ["assert_kwargs_empty", "check_unexpected_kwargs", "parse_kwargs"]


def check_unexpected_kwargs(kwargs: Mapping[str, Any], **unexpected: str) -> None:
    """Raises ValueError, with the message given for it, if one of those keywords was passed."""
    for name in unexpected:
        if name in kwargs:
            raise ValueError(unexpected[name])


def parse_kwargs(
    kwargs: dict[str, Any], *name_and_values: tuple[str, Any], **unexpected: str
) -> tuple[Any, ...]:
    """Takes the value of each (name, default) out of ``kwargs``, and refuses any that is left.

    >>> parse_kwargs({"eps": 0.1}, ("axis", 1), ("eps", 1e-5))
    (1, 0.1)
    """
    values = tuple([kwargs.pop(*pair) for pair in name_and_values])
    check_unexpected_kwargs(kwargs, **unexpected)
    _refuse_any(kwargs)
    return values


def assert_kwargs_empty(kwargs: Mapping[str, Any]) -> None:
    """Raises TypeError if any keyword was passed."""
    _refuse_any(kwargs)


def _refuse_any(kwargs: Mapping[str, Any]) -> None:
    if kwargs:
        caller, names = sys._getframe(2).f_code.co_name, ", ".join(map(repr, sorted(kwargs)))
        raise TypeError(f"{caller}() got unexpected keyword argument(s) {names}")


__getattr__ = _lazy.with_fallback(__name__)
