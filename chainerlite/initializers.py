"""Ways to fill a new parameter.

The random ones draw from ``numpy.random`` exactly as Chainer does, so a seed gives the
weights that it gave there.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite import _lazy
from chainerlite._errors import expect_choice
from chainerlite.backend._arrays import (
    Array,
    ArrayModule,
    Shape,
    copyto,
    get_array_module,
    is_array,
    on_its_device,
    to_host,
)
from chainerlite.backend._devices import CPU, as_device
from chainerlite.configuration import get_dtype

__all__ = [
    "Constant",
    "DownsamplingConvFilter",
    "GlorotNormal",
    "GlorotUniform",
    "HeNormal",
    "HeUniform",
    "Identity",
    "Initializer",
    "LeCunNormal",
    "LeCunUniform",
    "NaN",
    "Normal",
    "One",
    "Orthogonal",
    "Uniform",
    "UpsamplingDeconvFilter",
    "Zero",
    "generate_array",
    "get_fans",
]


class Initializer:
    """Fills an array in place when called. ``dtype``, if given, becomes the parameter's."""

    dtype: Any = None

    def __init__(self, dtype: Any = None) -> None:
        self.dtype = dtype

    @on_its_device
    def __call__(self, array: Array) -> None:
        if self.dtype is not None and array.dtype != self.dtype:
            needed = np.dtype(self.dtype)
            raise ValueError(f"{type(self).__name__}: needs a {needed} array, got {array.dtype}")
        array[...] = get_array_module(array).asarray(self._values(array))

    def _values(self, array: Array) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(array)")


def get_fans(shape: Shape) -> tuple[int, int]:
    """Returns how many inputs feed one output of a weight, and how many outputs one input."""
    if len(shape) < 2:
        raise ValueError(f"get_fans: needs a shape of at least two axes, got {shape}")
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


class Constant(Initializer):
    """A number, or an array that broadcasts to the parameter's shape."""

    def __init__(self, fill_value: Any, dtype: Any = None) -> None:
        if fill_value is None or callable(fill_value):
            raise ValueError(f"Constant: needs a number or an array, got {fill_value!r}")
        super().__init__(dtype)
        self.fill_value = fill_value

    def _values(self, array: Array) -> Any:
        values, given = get_array_module(array).empty_like(array), self.fill_value
        if array.dtype.kind != "f":  # a fraction is cut off, which copyto would refuse
            given = np.asarray(to_host(given)).astype(array.dtype)
        try:
            copyto(values, given)
        except ValueError:
            raise ValueError(
                f"Constant: needs a value that broadcasts to the parameter's shape {array.shape}, "
                f"got shape {np.shape(self.fill_value)}"
            ) from None
        return values


class _Fixed(Constant):
    def __init__(self, dtype: Any = None) -> None:
        super().__init__(self.fill_value, dtype)


class Zero(_Fixed):
    """All zeros."""

    fill_value = 0.0


class One(_Fixed):
    """All ones."""

    fill_value = 1.0


class NaN(_Fixed):
    """All NaN, so that a parameter used before it is filled shows."""

    fill_value = math.nan


class Identity(Initializer):
    """The identity matrix times ``scale``."""

    def __init__(self, scale: float = 1.0, dtype: Any = None) -> None:
        super().__init__(dtype)
        self.scale = scale

    def _values(self, array: Array) -> Any:
        if array.ndim != 2 or array.shape[0] != array.shape[1]:
            raise ValueError(f"Identity: needs a square matrix, got shape {array.shape}")
        return np.eye(len(array)) * self.scale


class _Interpolating(Initializer):
    """A filter that interpolates each channel linearly, and mixes none with another."""

    def __init__(self, interpolation: str = "linear", dtype: Any = None) -> None:
        expect_choice(type(self).__name__, "interpolation", interpolation, "linear")
        super().__init__(dtype)

    def _values(self, array: Array) -> Any:
        shape = array.shape
        if len(shape) < 3 or shape[1] not in (1, shape[0]) or len(set(shape[2:])) > 1:
            raise ValueError(
                f"{type(self).__name__}: needs shape (C, C or 1, K, ..., K), got {shape}"
            )
        size = shape[2]
        tent = 1 - abs(np.arange(size) - (size - 1) / 2) / ((size + 1) // 2)
        window = functools.reduce(np.multiply.outer, [tent] * (len(shape) - 2))
        return np.multiply.outer(np.eye(shape[0]) if shape[1] > 1 else np.ones(shape[:2]), window)


class UpsamplingDeconvFilter(_Interpolating):
    """Makes a deconvolution enlarge its input by linear interpolation."""


class DownsamplingConvFilter(_Interpolating):
    """Makes a convolution shrink its input: the same filter, scaled to add up to 1."""

    def _values(self, array: Array) -> Any:
        values = super()._values(array)
        return values / values[0, 0].sum()


class _Random(Initializer):
    """Draws from ``rng``, or from ``numpy.random`` whatever the device is."""

    def __init__(self, scale: float = 1.0, dtype: Any = None, *, rng: Any = None) -> None:
        super().__init__(dtype)
        self.scale = scale
        self.rng = rng

    def _generator(self) -> Any:
        return np.random if self.rng is None else self.rng

    def _normal(self, array: Array, gain: float = 1.0) -> Array:
        return self._generator().normal(0.0, self.scale * gain, array.shape)

    def _uniform(self, array: Array, gain: float = 1.0) -> Array:
        return self._generator().uniform(-self.scale * gain, self.scale * gain, array.shape)


def _gain(variance: float, fan: int) -> float:
    return math.sqrt(variance / max(fan, 1))  # a fan of 0 means that there is nothing to fill


class Normal(_Random):
    """Gaussian, with standard deviation ``scale``."""

    def __init__(self, scale: float = 0.05, dtype: Any = None, *, rng: Any = None) -> None:
        super().__init__(scale, dtype, rng=rng)

    def _values(self, array: Array) -> Any:
        return self._normal(array)


class LeCunNormal(_Random):
    """Gaussian, with standard deviation ``scale * sqrt(1 / fan_in)``. The default for weights."""

    def _values(self, array: Array) -> Any:
        return self._normal(array, _gain(1, get_fans(array.shape)[0]))


class GlorotNormal(_Random):
    """Gaussian, with standard deviation ``scale * sqrt(2 / (fan_in + fan_out))``."""

    def _values(self, array: Array) -> Any:
        return self._normal(array, _gain(2, sum(get_fans(array.shape))))


class HeNormal(_Random):
    """Gaussian, with standard deviation ``scale * sqrt(2 / fan)``."""

    def __init__(
        self, scale: float = 1.0, dtype: Any = None, fan_option: str = "fan_in", *, rng: Any = None
    ) -> None:
        expect_choice("HeNormal", "fan_option", fan_option, "fan_in", "fan_out")
        super().__init__(scale, dtype, rng=rng)
        self.fan_option = fan_option

    def _values(self, array: Array) -> Any:
        fan_in, fan_out = get_fans(array.shape)
        return self._normal(array, _gain(2, fan_in if self.fan_option == "fan_in" else fan_out))


class Uniform(_Random):
    """Uniform between ``-scale`` and ``scale``."""

    def __init__(self, scale: float = 0.05, dtype: Any = None, *, rng: Any = None) -> None:
        super().__init__(scale, dtype, rng=rng)

    def _values(self, array: Array) -> Any:
        return self._uniform(array)


class LeCunUniform(_Random):
    """Uniform within ``scale * sqrt(3 / fan_in)`` of zero."""

    def _values(self, array: Array) -> Any:
        return self._uniform(array, _gain(3, get_fans(array.shape)[0]))


class GlorotUniform(_Random):
    """Uniform within ``scale * sqrt(6 / (fan_in + fan_out))`` of zero."""

    def _values(self, array: Array) -> Any:
        return self._uniform(array, _gain(6, sum(get_fans(array.shape))))


class HeUniform(_Random):
    """Uniform within ``scale * sqrt(6 / fan_in)`` of zero."""

    def _values(self, array: Array) -> Any:
        return self._uniform(array, _gain(6, get_fans(array.shape)[0]))


class Orthogonal(_Random):
    """A matrix with orthonormal rows or columns, times ``scale`` (Saxe et al., 2013).

    The first axis counts the rows and the others the columns. ``mode`` may insist on a
    shape: no more rows than columns (``projection``), no fewer (``embedding``) or as many
    (``basis``).
    """

    def __init__(
        self, scale: float = 1.1, dtype: Any = None, mode: str = "auto", *, rng: Any = None
    ) -> None:
        expect_choice("Orthogonal", "mode", mode, "auto", "projection", "embedding", "basis")
        super().__init__(scale, dtype, rng=rng)
        self.mode = mode

    def _values(self, array: Array) -> Any:
        rng = np.random if self.rng is None else self.rng
        if array.ndim == 0:
            return self.scale * rng.choice([-1, 1])
        rows, columns = len(array), math.prod(array.shape[1:])
        allowed = "projection" if rows < columns else "embedding"
        if array.size == 0 or (rows != columns and self.mode not in ("auto", allowed)):
            raise ValueError(
                f"Orthogonal: mode {self.mode!r} cannot fill {rows} rows of {columns} columns"
            )
        matrix = rng.normal(size=(rows, columns))
        q, r = np.linalg.qr(matrix.T if rows < columns else matrix)
        q *= np.copysign(self.scale, np.diag(r))  # QR's choice of signs is not uniform
        return (q.T if rows < columns else q).reshape(array.shape)


def _get_initializer(initializer: Any) -> Callable[[Array], None]:
    """Reads a link's ``initialW``: None, a number, an array or a callable."""
    if initializer is None:
        return LeCunNormal()
    if callable(initializer):
        return initializer
    if isinstance(initializer, int | float | np.number) or is_array(initializer):
        return Constant(initializer)
    raise TypeError(
        f"an initializer must be a number, an array or a callable, got {type(initializer).__name__}"
    )


def generate_array(
    initializer: Callable[[Array], None],
    shape: Any,
    xp: ArrayModule,
    dtype: Any = None,
    device: Any = None,
) -> Array:
    """Returns a new array of ``dtype``, the initializer's dtype or ``config.dtype``, filled."""
    device = CPU if device is None else as_device("generate_array", device)
    own = getattr(initializer, "dtype", None)
    sizes = shape if np.iterable(shape) else (shape,)
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in sizes):
        raise ValueError(f"a parameter's sizes must be integers of 0 or more, got shape {shape}")
    with device.create_context():
        array = xp.empty(shape, get_dtype(own if dtype is None else dtype))
        initializer(array)
    return array


__getattr__ = _lazy.with_fallback(__name__)
