"""ToTensor, which makes Variables and sparse arrays."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from chainerlite._autograd import Variable, as_array
from chainerlite._autograd.shaping import as_dtype
from chainerlite._errors import expect_choice
from chainerlite.backend import _cupy
from chainerlite.backend._devices import CPU, Device, named_device, short_name
from chainerlite.dataset._nested import sent
from chainerlite.transforms._inputs import as_operand
from chainerlite.transforms._transform import ImageTransform
from chainerlite.utils._sparse import Entries, as_coo, can_store, densified, device_of, is_sparse

_INDEX_BITS = 64


class _Sizes(Mapping[Any, int]):
    """The bits of each numeric dtype, which may be named in any way that NumPy takes."""

    def __init__(self) -> None:
        dtypes = map(np.dtype, "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"])
        self._bits = {dtype: 8 * dtype.itemsize for dtype in dtypes}

    def __getitem__(self, dtype: Any) -> int:
        try:
            return self._bits[np.dtype(dtype).newbyteorder("=")]
        except TypeError:
            raise KeyError(dtype) from None

    def __iter__(self) -> Iterator[np.dtype]:
        return iter(self._bits)

    def __len__(self) -> int:
        return len(self._bits)

    def __repr__(self) -> str:
        return repr(self._bits)


class ToTensor(ImageTransform):
    """Turns arrays, numbers, PIL images and Variables into Variables or sparse arrays.

    It never alters its input, and shares its memory if nothing has to change. It is an
    `ImageTransform`, so a call converts each item of a list, while `apply_to` converts the whole.

    A PIL image becomes ``(C, H, W)``, and a grey one has one channel. Its mode decides the values:

    - 8 bits, such as ``L``, ``RGB`` and ``RGBA``, give float32 from 0 to 1, or with an integer
      ``dtype`` 0 to 255.
    - ``1`` gives float32 zeros and ones.
    - ``I``, ``I;16`` and ``F`` keep their values, in int32, uint16 and float32.
    - ``P`` counts as 8 bits, and gives the indexes into its palette. So read a map of labels with
      ``dtype=np.int32``, and call ``convert("RGB")`` first for the colours.

    Args:
        device: "cpu", "cuda", "cuda:1", or any name that `get_device` takes. None leaves each input
            where it is, and becomes "cpu" if there is no GPU.
        dtype: Any numeric dtype. None keeps an array's, and makes float32 of Python's floats.
        sparse: True gives a ``coo_array``, as `to_sparse` does, and False a Variable. "smallest"
            gives a sparse array if `is_sparse_smaller` says so and the dtype allows it. None keeps
            a dense input dense and a sparse one sparse.
        requires_grad: None keeps a Variable's flag and graph, unless it is cast to integers, and
            makes a constant of anything else. False cuts the graph. True needs a dense result of a
            floating-point dtype.

    Attributes:
        DTYPE_SIZES: A mapping from each numeric dtype to its number of bits. A bool has 8.

    >>> to_tensor = chainer.transforms.ToTensor()
    >>> to_tensor([1, 2]), to_tensor.apply_to([1, 2])
    ((variable(1), variable(2)), variable([1, 2]))
    """

    DTYPE_SIZES: ClassVar[Mapping[Any, int]] = _Sizes()

    def __init__(
        self,
        device: Any = None,
        dtype: Any = None,
        sparse: bool | str | None = None,
        requires_grad: bool | None = None,
    ) -> None:
        device = named_device("ToTensor", CPU if device is None and _cupy.missing() else device)
        self.device = None if device is None else short_name(device)
        self.dtype = _read_dtype(dtype)
        self.sparse, self.requires_grad = _read_flags(sparse, requires_grad)

    @property
    def settings(self) -> dict[str, Any]:
        names = "device", "dtype", "sparse", "requires_grad"
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def apply_to(self, x: Any) -> Any:
        """Converts ``x`` as a whole, so that a list becomes one Variable or sparse array."""
        return self.to_tens(x, self.device, self.dtype, self.sparse, self.requires_grad)

    @classmethod
    def to_tens(
        cls,
        x: Any,
        device: Any = None,
        dtype: Any = None,
        sparse: bool | str | None = None,
        requires_grad: bool | None = None,
    ) -> Any:
        """Converts one input as `apply_to` does, without making a transform first.

        Args:
            x: An array, a sparse array, a Variable, a number, a PIL image, or a list of those.
            device, dtype, sparse, requires_grad: The settings that `ToTensor` takes.
        """
        device, dtype = named_device("ToTensor", device), _read_dtype(dtype)
        sparse, requires_grad = _read_flags(sparse, requires_grad)
        x = as_operand(x, dtype)
        device = device_of(x) if device is None else device
        dtype = x.dtype if dtype is None else dtype
        if not cls._is_to_be_sparse(x, device, dtype, sparse):
            return _variable(densified(x) if is_sparse(x) else x, device, dtype, requires_grad)
        _read_flags(True, requires_grad)
        return as_coo("ToTensor", as_array(x), device, dtype)

    @classmethod
    def to_sparse(
        cls, x: Any, device: Any = None, dtype: Any = None, requires_grad: bool | None = None
    ) -> Any:
        """Returns the non-zeros of an input as a ``coo_array``, which has no gradient.

        On the CPU it needs SciPy 1.15, and takes any number of axes and all dtypes but float16. On
        a GPU it needs CuPy 14.2, and takes one or two axes and bool, float32, float64 or complex
        values. That has been tested only against a stand-in for CuPy.

        Args:
            x: Whatever `to_tens` takes. A value with no axes stays dense, and gives a Variable.
            device, dtype: The settings that `ToTensor` takes.
            requires_grad: True is a ValueError.
        """
        return cls.to_tens(x, device, dtype, True, requires_grad)

    @classmethod
    def is_sparse_smaller(cls, x: Any) -> bool:
        """Says whether ``x`` would take less memory as a sparse array than as a dense one.

        Each non-zero needs a 64-bit index for each axis. So that is when the share of non-zeros is
        below ``v / (64 * x.ndim + v)``, where ``v`` is the dtype's bits in ``DTYPE_SIZES``.
        """
        x = as_array(as_operand(x, None))
        bits, size = cls.DTYPE_SIZES[x.dtype], math.prod(x.shape)
        with (device := device_of(x)).create_context():
            count = int(device.xp.count_nonzero(Entries.of(x).values if is_sparse(x) else x))
        return count * (_INDEX_BITS * x.ndim + bits) < size * bits

    @classmethod
    def _is_to_be_sparse(cls, x: Any, device: Device, dtype: np.dtype, sparse: Any) -> bool:
        if x.ndim == 0:
            return False
        if sparse != "smallest":
            return is_sparse(x) if sparse is None else sparse
        if not can_store(dtype, device):
            return False
        if is_sparse(x):  # the new dtype has another width, and may round values to 0
            return cls.is_sparse_smaller(as_coo("ToTensor", x, CPU, dtype))
        return cls.is_sparse_smaller(as_dtype(as_array(x), dtype))


def _variable(x: Any, device: Device, dtype: np.dtype, requires_grad: bool | None) -> Variable:
    if requires_grad and dtype.kind != "f":
        raise TypeError(
            f"ToTensor: requires_grad=True needs a floating-point dtype, got {dtype}; "
            "pass dtype='float32'"
        )
    keeps_graph = isinstance(x, Variable) and requires_grad is not False
    if keeps_graph and (dtype.kind == "f" or dtype == x.dtype):
        wanted = x.requires_grad or bool(requires_grad)
        y = sent("ToTensor", as_dtype(x, dtype), device)
        return y if y.requires_grad == wanted else Variable(y.array, requires_grad=wanted)
    array = device.send(as_dtype(as_array(x), dtype).array)
    return Variable(array, requires_grad=bool(requires_grad))


def _read_dtype(dtype: Any) -> np.dtype | None:
    if dtype is not None and dtype not in ToTensor.DTYPE_SIZES:
        raise TypeError(f"ToTensor: dtype must be one of NumPy's numeric dtypes, got {dtype!r}")
    return None if dtype is None else np.dtype(dtype)


def _read_flags(sparse: Any, requires_grad: Any) -> tuple[bool | str | None, bool | None]:
    expect_choice("ToTensor", "sparse", sparse, None, True, False, "smallest")
    expect_choice("ToTensor", "requires_grad", requires_grad, None, True, False)
    sparse = sparse if sparse in (None, "smallest") else bool(sparse)
    if sparse is True and requires_grad:
        raise ValueError(
            "ToTensor: requires_grad=True needs a dense result, as a sparse array has no "
            "gradient; pass sparse=False"
        )
    return sparse, None if requires_grad is None else bool(requires_grad)
