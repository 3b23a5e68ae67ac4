"""Keeps what a file asks for within the limits of `Options`."""

from __future__ import annotations

import math

from chainerlite.backend._arrays import Shape
from chainerlite.nnp._errors import NnpError

_MOST_AXES = 32  # NumPy 1's limit


def expect_within(what: str, amount: int, unit: str, limit: int, option: str) -> None:
    if amount > limit:
        raise NnpError(
            f"{what} {amount:,} {unit}, and the limit is {limit:,}; Options({option}=...) raises it"
        )


class Room:
    """What is left of ``size_limit`` for the messages and the parameters of one source."""

    def __init__(self, limit: int) -> None:
        self.left = self._limit = limit

    def take(self, what: str, size: int) -> None:
        self.left -= size
        if self.left < 0:
            taken = self._limit - self.left
            expect_within(f"{what} to at least", taken, "bytes", self._limit, "size_limit")


def count_values(shape: Shape) -> int:
    """Returns the size of a shape that came from a file."""
    if len(shape) > _MOST_AXES or min(shape, default=0) < 0:
        raise NnpError(f"needs up to {_MOST_AXES} sizes that are not negative, got {shape[:40]}")
    return math.prod(shape)


def expect_room(shape: Shape, limit: int) -> Shape:
    """Returns a shape that the file asks to have allocated, if it is within the limit."""
    if 4 * count_values(shape) > limit:
        raise NnpError(f"shape {shape} takes more than Options(size_limit={limit})")
    return shape
