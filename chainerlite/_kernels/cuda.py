"""CUDA kernels are declared as text, beside their portable versions, and built at first use."""

from __future__ import annotations

import functools
import sys
from typing import Any, NamedTuple

from chainerlite.backend._arrays import is_device_array

_PREAMBLE = """
// What an element of type T is computed in: double for float64, and otherwise float.
template <int size> struct Wide { typedef float type; };
template <> struct Wide<8> { typedef double type; };
typedef Wide<sizeof(T)>::type Real;

template <class A> __device__ double wide(A x) { return typename Wide<sizeof(A)>::type(x); }

__device__ Real infinity() { return Real(1e300 * 1e300); }
__device__ Real not_a_number() { return infinity() - infinity(); }

// A small result keeps its digits. An overflow of exp gives 0, as it should.
__device__ Real sigmoid(Real x) { return Real(1) / (Real(1) + exp(-x)); }
"""


class Kernel(NamedTuple):
    """A ``cupy.ElementwiseKernel`` with a type ``T``. Call it with its inputs and its outputs.

    Each thread writes only outputs of its own, so results do not depend on timing.
    """

    name: str
    inputs: str
    outputs: str
    body: str

    def __call__(self, *arguments: Any, **size: int) -> None:
        self.built(sys.modules["cupy"])(*arguments, **size)

    def over(self, size: int, *arguments: Any) -> None:
        """Runs so many threads on raw arrays, which they see as flat. Outputs are C-contiguous."""
        if size:
            self(*[x.reshape(-1) if is_device_array(x) else x for x in arguments], size=size)

    @functools.cache  # noqa: B019 (kernels live as long as the process)
    def built(self, cupy: Any) -> Any:
        name = f"chainerlite_{self.name}"
        return cupy.ElementwiseKernel(
            self.inputs, self.outputs, self.body, name, preamble=_PREAMBLE
        )
