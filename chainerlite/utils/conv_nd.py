"""Sizes that are given once or for each spatial axis."""

from __future__ import annotations

from typing import Any

from chainerlite import _lazy
from chainerlite.utils.conv import _SizeError, get_conv_outsize

__all__ = ["as_tuple", "get_conv_outsize"]


def as_tuple(x: Any, n: int) -> tuple[Any, ...]:
    """Returns a sequence of ``n`` values as a tuple, and a single value ``n`` times.

    >>> as_tuple(3, 2), as_tuple([3, 1], 2)
    ((3, 3), (3, 1))
    """
    if not hasattr(x, "__len__"):
        return (x,) * n
    if len(x) != n:
        raise _SizeError(f"as_tuple: needs one value or {n}, got {x!r}")
    return tuple(x)


__getattr__ = _lazy.with_fallback(__name__)
