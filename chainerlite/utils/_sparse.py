"""Sparse arrays: SciPy's on the host and CuPy's on a GPU, each imported at first use."""

from __future__ import annotations

import importlib
import sys
from typing import Any, NamedTuple

import numpy as np

from chainerlite._io.optional import needing
from chainerlite.backend._arrays import Array, Shape
from chainerlite.backend._devices import CPU, Device, get_device_from_array

_SCIPY, _CUPY = "scipy.sparse", "cupyx.scipy.sparse"


def is_sparse(value: object) -> bool:
    # Whoever holds a sparse array has imported its module. Another thread may be halfway there.
    for name in _SCIPY, _CUPY:
        if (test := getattr(sys.modules.get(name), "issparse", None)) and test(value):
            return True
    return False


def device_of(x: Any) -> Device:
    """`get_device_from_array`, for a sparse array too."""
    return get_device_from_array(getattr(x, "data", None) if is_sparse(x) else x)


def can_store(dtype: np.dtype, device: Device) -> bool:
    """Neither library has sparse float16, and CuPy has no sparse integers."""
    return dtype != np.float16 if device == CPU else dtype.char in "?fdFD"


def densified(x: Any) -> Array:
    with device_of(x).create_context():
        return x.toarray()


def as_coo(call: str, x: Any, device: Device | None, dtype: Any = None) -> Any:
    """Returns a dense or sparse array as a ``coo_array``. One that is that already is no copy."""
    device = device_of(x) if device is None else device
    dtype = x.dtype if dtype is None else dtype
    kind = _coo_class(call, x.ndim, dtype, device)
    if isinstance(x, kind) and device_of(x) == device and x.dtype == dtype:
        return x
    return Entries.of(x, dtype).to_coo(call, device)


class Entries(NamedTuple):
    """The non-zeros of an array, with an array of indexes for each axis."""

    values: Array
    indexes: tuple[Array, ...]
    shape: Shape

    @classmethod
    def of(cls, x: Any, dtype: Any = None) -> Entries:
        """Takes a dense or sparse array. What becomes 0 in ``dtype`` is left out."""
        dtype = x.dtype if dtype is None else dtype
        with device_of(x).create_context():
            if not is_sparse(x):
                x = x.astype(dtype, copy=False)
                indexes = x.nonzero()
                return cls(x[indexes], indexes, x.shape)
            x = x.tocoo(copy=True)
            x.sum_duplicates()
            values = x.data.astype(dtype, copy=False)
            kept = values.nonzero()
            return cls(values[kept], tuple(index[kept] for index in x.coords), x.shape)

    def to_coo(self, call: str, device: Device) -> Any:
        kind = _coo_class(call, len(self.shape), self.values.dtype, device)
        with device.create_context():
            return kind((device.send(self.values), device.send(self.indexes)), shape=self.shape)


def _coo_class(call: str, ndim: int, dtype: np.dtype, device: Device) -> Any:
    if ndim > 2 and device != CPU:
        raise ValueError(
            f"{call}: a sparse array on a GPU needs at most two axes, got {ndim}; keep it on the "
            "CPU, or make it dense"
        )
    if not can_store(dtype, device):
        raise TypeError(
            f"{call}: a sparse array on {device} cannot hold {dtype}; use float32, or make it dense"
        )
    if device != CPU:
        return importlib.import_module(_CUPY).coo_array
    with needing(f"{call}: a sparse array", "SciPy"):
        import scipy.sparse
    if ndim > 2 and np.lib.NumpyVersion(scipy.__version__) < "1.15.0":
        raise ImportError(
            f"{call}: a sparse array of {ndim} axes needs SciPy 1.15, got {scipy.__version__}: "
            "pip install --upgrade scipy"
        )
    return scipy.sparse.coo_array
