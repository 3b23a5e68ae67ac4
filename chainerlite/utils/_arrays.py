"""Small conversions that users' own functions need."""

from __future__ import annotations

from typing import Any

from chainerlite.backend._arrays import Array, get_array_module


def force_array(x: Any, dtype: Any = None) -> Array:
    """Turns the scalar that NumPy returns for a 0-dimensional result back into an array."""
    return get_array_module(x).asarray(x, dtype)
