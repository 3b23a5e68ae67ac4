"""The text forms of a Variable."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._io import markup
from chainerlite.backend._arrays import Array, is_device_array, to_host


def values(name: str | None, array: Array | None, separator: str) -> str:
    """Returns text such as ``variable W([1., 2.])``."""
    prefix = f"variable {name}(" if name else "variable("
    if array is None:
        return f"{prefix}None)"
    text = np.array2string(to_host(array), separator=separator, prefix=prefix)
    tells_shape = "," in separator and array.size == 0 and array.ndim > 1
    return f"{prefix}{text}, shape={array.shape})" if tells_shape else f"{prefix}{text})"


def as_html(variable: Any) -> str:
    """Returns the values, under a line such as ``Parameter W: float32 (3, 4)``."""
    title = f"{type(variable).__name__} {variable.name or ''}".rstrip()
    if (array := variable.array) is None:
        return markup.preformatted("no array yet", title)
    title += f": {array.dtype} {array.shape}"
    if is_device_array(array):
        title += f" on {variable.device}"
    if variable.creator is not None:
        title += f", from {variable.creator.label}"
    return markup.preformatted(np.array2string(to_host(array), separator=", "), title)


def _statistics(array: Array) -> str:
    array = to_host(array)
    with np.errstate(invalid="ignore", over="ignore"):
        mean, std = (array.mean(), array.std()) if array.size else (np.nan, np.nan)
    return f"mean={mean:.8f}, std={std:.8f}"


def details(array: Array | None, grad: Array | None) -> str:
    """Returns the lines of `Variable.debug_print` that follow the first."""
    fields: dict[str, object] = dict.fromkeys("device backend shape dtype statistics grad".split())
    if array is not None:
        fields["device"] = array.device if is_device_array(array) else "CPU"
        fields.update(backend=type(array), shape=array.shape, dtype=array.dtype)
        fields["statistics"] = _statistics(array)
    if grad is not None:
        fields["grad"] = _statistics(grad) if to_host(grad).any() else 0
    return "".join(f"\n- {name}: {value}" for name, value in fields.items())
