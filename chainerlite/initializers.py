"""Ways to fill a new parameter, for arguments of links such as ``initialW``.

Such an argument also takes a number, an array, or a function that fills an array in place. In the
formulas, ``fan_in`` and ``fan_out`` are those that `get_fans` gives for the parameter's shape.

The random initializers draw from ``numpy.random`` on every device, exactly as Chainer does on the
CPU, so a seed gives the weights that it gave there.

>>> layer = L.Linear(200, 100, initialW=chainer.initializers.HeNormal())
>>> round(layer.W.array.std().item(), 2)  # sqrt(2 / 200)
0.1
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
    """The base class of initializers. A subclass defines ``__call__``, which fills an array.

    Args:
        dtype: The dtype of the parameters that it makes, or None for ``config.dtype``.
    """

    dtype: Any = None

    def __init__(self, dtype: Any = None) -> None:
        self.dtype = dtype

    @on_its_device
    def __call__(self, array: Array) -> None:
        """Fills ``array`` in place. If the initializer has a dtype, the array must have it too."""
        if self.dtype is not None and array.dtype != self.dtype:
            needed = np.dtype(self.dtype)
            raise ValueError(f"{type(self).__name__}: needs a {needed} array, got {array.dtype}")
        array[...] = get_array_module(array).asarray(self._values(array))

    def _values(self, array: Array) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(array)")


def get_fans(shape: Shape) -> tuple[int, int]:
    """Returns ``(fan_in, fan_out)``: how many inputs feed an output, and outputs an input.

    ``shape`` is that of a weight, (outputs, inputs, ...). Further axes are the window of a
    convolution, whose size multiplies both numbers.

    >>> chainer.initializers.get_fans((16, 3, 5, 5))
    (75, 400)
    """
    if len(shape) < 2:
        raise ValueError(f"get_fans: needs a shape of at least two axes, got {shape}")
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


class Constant(Initializer):
    """Fills a parameter with given values.

    Args:
        fill_value: A number, or an array that broadcasts to the parameter's shape. It is copied.
        dtype: The dtype of the parameter, or None for ``config.dtype``.
    """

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
    """Fills a parameter with zeros. ``dtype``, if given, becomes the parameter's."""

    fill_value = 0.0


class One(_Fixed):
    """Fills a parameter with ones. ``dtype``, if given, becomes the parameter's."""

    fill_value = 1.0


class NaN(_Fixed):
    """Fills a parameter with NaN, so that a use before it has been set or loaded shows.

    ``dtype``, if given, becomes the parameter's.
    """

    fill_value = math.nan


class Identity(Initializer):
    """Fills a square matrix with ``scale`` on the diagonal and zeros elsewhere.

    ``dtype``, if given, becomes the parameter's.
    """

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
    """Makes a deconvolution enlarge each channel of its input by linear interpolation.

    The filters must have shape (C, C, K, ..., K), or (C, 1, K, ..., K) for a layer with a group for
    each channel. Along each spatial axis, tap ``i`` is ``1 - abs(i - (K - 1) / 2) / ceil(K / 2)``.
    To double the size of images, use ``ksize=4``, ``stride=2`` and ``pad=1``.

    Args:
        interpolation: Only "linear" is supported.
        dtype: The dtype of the parameter, or None for ``config.dtype``.
    """


class DownsamplingConvFilter(_Interpolating):
    """Makes a strided convolution shrink each channel of its input, by weighted averages.

    It takes the shapes that `UpsamplingDeconvFilter` takes, and gives the same filters, scaled so
    that each adds up to 1.

    Args:
        interpolation: Only "linear" is supported.
        dtype: The dtype of the parameter, or None for ``config.dtype``.
    """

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
    """Draws from a Gaussian with mean 0 and a fixed standard deviation.

    Args:
        scale: The standard deviation.
        dtype: The dtype of the parameter, or None for ``config.dtype``.
        rng: A NumPy ``Generator`` or ``RandomState`` to draw from, or None for ``numpy.random``.
    """

    def __init__(self, scale: float = 0.05, dtype: Any = None, *, rng: Any = None) -> None:
        super().__init__(scale, dtype, rng=rng)

    def _values(self, array: Array) -> Any:
        return self._normal(array)


class LeCunNormal(_Random):
    """Draws from a Gaussian with mean 0 and standard deviation ``scale * sqrt(1 / fan_in)``.

    A layer then keeps the variance of its input. This is the default for most weights.

    Args:
        scale: A factor on the standard deviation.
        dtype: The dtype of the parameter, or None for ``config.dtype``.
        rng: A NumPy ``Generator`` or ``RandomState`` to draw from, or None for ``numpy.random``.
    """

    def _values(self, array: Array) -> Any:
        return self._normal(array, _gain(1, get_fans(array.shape)[0]))


class GlorotNormal(_Random):
    """Draws from a Gaussian with standard deviation ``scale * sqrt(2 / (fan_in + fan_out))``.

    It is also called Xavier initialization (Glorot and Bengio, 2010). The mean is 0.

    Args:
        scale: A factor on the standard deviation.
        dtype: The dtype of the parameter, or None for ``config.dtype``.
        rng: A NumPy ``Generator`` or ``RandomState`` to draw from, or None for ``numpy.random``.
    """

    def _values(self, array: Array) -> Any:
        return self._normal(array, _gain(2, sum(get_fans(array.shape))))


class HeNormal(_Random):
    """Draws from a Gaussian with mean 0 and standard deviation ``scale * sqrt(2 / fan)``.

    It suits layers with ReLU between them (He et al., 2015).

    Args:
        scale: A factor on the standard deviation.
        dtype: The dtype of the parameter, or None for ``config.dtype``.
        fan_option: What ``fan`` is. "fan_in" keeps the variance of the values from layer to layer,
            and "fan_out" that of the gradients.
        rng: A NumPy ``Generator`` or ``RandomState`` to draw from, or None for ``numpy.random``.
    """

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
    """Draws uniformly from ``-scale`` to ``scale``.

    Args:
        scale: Half the width of the range.
        dtype: The dtype of the parameter, or None for ``config.dtype``.
        rng: A NumPy ``Generator`` or ``RandomState`` to draw from, or None for ``numpy.random``.
    """

    def __init__(self, scale: float = 0.05, dtype: Any = None, *, rng: Any = None) -> None:
        super().__init__(scale, dtype, rng=rng)

    def _values(self, array: Array) -> Any:
        return self._uniform(array)


class LeCunUniform(_Random):
    """Draws uniformly within ``scale * sqrt(3 / fan_in)`` of zero.

    Args:
        scale: A factor on the range. The variance is that of `LeCunNormal` with the same scale.
        dtype: The dtype of the parameter, or None for ``config.dtype``.
        rng: A NumPy ``Generator`` or ``RandomState`` to draw from, or None for ``numpy.random``.
    """

    def _values(self, array: Array) -> Any:
        return self._uniform(array, _gain(3, get_fans(array.shape)[0]))


class GlorotUniform(_Random):
    """Draws uniformly within ``scale * sqrt(6 / (fan_in + fan_out))`` of zero.

    Args:
        scale: A factor on the range. The variance is that of `GlorotNormal` with the same scale.
        dtype: The dtype of the parameter, or None for ``config.dtype``.
        rng: A NumPy ``Generator`` or ``RandomState`` to draw from, or None for ``numpy.random``.
    """

    def _values(self, array: Array) -> Any:
        return self._uniform(array, _gain(6, sum(get_fans(array.shape))))


class HeUniform(_Random):
    """Draws uniformly within ``scale * sqrt(6 / fan_in)`` of zero.

    Args:
        scale: A factor on the range. The variance is that of `HeNormal` with the same scale.
        dtype: The dtype of the parameter, or None for ``config.dtype``.
        rng: A NumPy ``Generator`` or ``RandomState`` to draw from, or None for ``numpy.random``.
    """

    def _values(self, array: Array) -> Any:
        return self._uniform(array, _gain(6, get_fans(array.shape)[0]))


class Orthogonal(_Random):
    """Draws a matrix with orthonormal rows or columns, times ``scale`` (Saxe et al., 2013).

    The first axis of the parameter counts the rows, and the other axes together count the columns.
    The rows are orthogonal if there are no more of them than columns, and otherwise the columns
    are.

    Args:
        scale: The length of each of the orthogonal vectors.
        dtype: The dtype of the parameter, or None for ``config.dtype``.
        mode: "auto" takes any shape. The others raise ValueError unless there are no more rows than
            columns ("projection"), no fewer ("embedding") or as many ("basis").
        rng: A NumPy ``Generator`` or ``RandomState`` to draw from, or None for ``numpy.random``.
    """

    def __init__(
        self, scale: float = 1.1, dtype: Any = None, mode: str = "auto", *, rng: Any = None
    ) -> None:
        expect_choice("Orthogonal", "mode", mode, "auto", "projection", "embedding", "basis")
        super().__init__(scale, dtype, rng=rng)
        self.mode = mode

    def _values(self, array: Array) -> Any:
        rng = self._generator()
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
    """Returns a new array that an initializer has filled.

    Args:
        initializer: An `Initializer`, or a function that fills an array in place.
        shape: The shape of the result, or its length.
        xp: The module that makes the array, NumPy or CuPy.
        dtype: The dtype of the result. None takes the initializer's, or else ``config.dtype``.
        device: The device to make current meanwhile, which chooses among several GPUs.
    """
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
