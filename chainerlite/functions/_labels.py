"""The checks that labels are in range."""

from __future__ import annotations

import numpy as np

from chainerlite.backend._arrays import Array, get_array_module
from chainerlite.configuration import is_debug


def check_labels(
    call: str, t: Array, classes: int, ignore_label: int | None = None, what: str = "classes"
) -> Array | None:
    """Raises for a label out of range, and otherwise returns None.

    On a device the answer would mean a wait, so outside debug mode this returns the mask of
    bad labels instead. The caller turns their results into NaN.
    """
    bad = (t < 0) | (t >= classes)
    if ignore_label is not None:
        bad &= t != ignore_label
    if not isinstance(t, np.ndarray) and not is_debug():
        return bad
    if get_array_module(t).count_nonzero(bad):
        ignored = "" if ignore_label is None else f" (or {ignore_label}, to be ignored)"
        raise ValueError(
            f"{call}: needs labels from 0 to {classes - 1}{ignored} for {classes} {what}, "
            f"got {int(t[bad][0])}; number the labels from 0, and size the layer for all of them"
        )
    return None


def check_probabilities(call: str, t: Array) -> Array | None:
    """`check_labels` for targets from 0 to 1, with -1 for one that is to be ignored."""
    bad = ~((t >= 0) & (t <= 1)) & (t != -1)
    if not isinstance(t, np.ndarray) and not is_debug():
        return bad
    if get_array_module(t).count_nonzero(bad):
        raise ValueError(
            f"{call}: needs probabilities t from 0 to 1 (or -1, to be ignored), "
            f"got {float(t[bad][0]):g}"
        )
    return None


def nan_where(bad: Array | None, x: Array) -> Array:
    """Marks the results of the bad labels that a check has returned."""
    return x if bad is None else get_array_module(x).where(bad, x.dtype.type(np.nan), x)
