"""What a reported value was computed over, which tells a summary how to combine it with others.

A Variable, a `Number` or a `Vector` has it as ``_basis``, and any other value is plain. It is one
of:

- a count, for a mean: an integer, or a scalar array on any device;
- a `Pool`, for a statistic that is no mean;
- an `Evaluation`, for the result of a whole pass over a dataset.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from chainerlite._autograd import Variable, as_array
from chainerlite.reporter._moments import Moments
from chainerlite.reporter._pools import Pool

if TYPE_CHECKING:
    from chainerlite.reporter._summary import Summary


class Number(float):
    """A float with a basis. What is computed from it is plain."""

    _basis: Any = None


class Vector(np.ndarray):
    """An array with a basis. What is computed from it is plain."""

    _basis: Any = None


_CARRIERS = Variable, Number, Vector


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """It counts as one value, and brings the spread of its batches' values with it."""

    spread: Moments  # of weight 1
    total: float  # of the batches' values as they were reported, for a ratio of two totals
    summary: Summary | None = None  # to merge with other ranks', if its weights allow that


def basis_of(value: Any) -> Any:
    return value._basis if isinstance(value, _CARRIERS) else None


def counted(mean: Variable, count: Any) -> Variable:
    """Notes that a scalar is the mean of ``count`` things, which may be counted on a GPU."""
    mean._basis = int(count) if isinstance(count, (np.ndarray, np.integer)) else count
    return mean


def with_basis(value: Any, basis: Any) -> Any:
    """Returns a Variable itself, a number as a `Number` and a host array as a `Vector`."""
    if not isinstance(value, Variable):
        value = value.view(Vector) if np.ndim(value) else Number(value)
    value._basis = basis
    return value


def plain(value: Any) -> Any:
    """Returns the number or the array alone."""
    if isinstance(value, Number | Vector):
        return float(value) if isinstance(value, Number) else value.view(np.ndarray)
    return as_array(value)


def encode(basis: Any) -> Any:
    """Returns it in the types that JSON knows."""
    if isinstance(basis, Evaluation):
        return {"spread": list(basis.spread), "total": basis.total}
    return basis.state() if isinstance(basis, Pool) else float(basis)


def decode(encoded: Any) -> Any:
    if not isinstance(encoded, dict):
        return float(encoded)
    if "spread" in encoded:
        return Evaluation(Moments(*map(float, encoded["spread"])), float(encoded["total"]))
    return Pool.restored(encoded)
