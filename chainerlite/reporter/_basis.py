"""What a reported value was computed over, so that a summary can tell how to combine it."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Variable


def counted(mean: Variable, count: Any) -> Variable:
    """Notes that a scalar is the mean of ``count`` things, which may be counted on a GPU."""
    mean._basis = count
    return mean
