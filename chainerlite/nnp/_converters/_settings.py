"""Checks the settings that choose a mode, or give a size for each spatial axis."""

from __future__ import annotations

from collections.abc import Collection

from chainerlite.backend._arrays import Shape
from chainerlite.nnp._errors import NnpError

_MOST_STEPS = 2**16


def one_of(field: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise NnpError(f"{field} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def sizes(field: str, value: Shape, ndim: int, least: int) -> Shape:
    """Returns ``ndim`` sizes. A field that was left out has the least for each."""
    if value and (len(value) != ndim or min(value) < least):
        raise NnpError(f"{field} must be {ndim} integers of at least {least}, got {value}")
    return tuple(value) or (least,) * ndim


def expect_few_steps(field: str, steps: int, size: int) -> None:
    """Bounds the steps that a setting makes Python take, over an input of that size."""
    if steps > (most := max(size, _MOST_STEPS)):
        raise NnpError(f"{field} is too large for this input: it takes {steps} steps, over {most}")
