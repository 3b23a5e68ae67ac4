"""What the entries of the op table are made of."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chainerlite.backend import get_device_from_array


class Row:
    """One call of ``F.<name>``, and the same in plain float64 NumPy.

    ``inputs`` are shapes, to be filled with floats, or arrays. They come first in the call
    unless ``call(F, *inputs)`` arranges them otherwise. ``waits`` is for a call whose result has
    a shape that only the device can tell. ``unlike_chainer`` says why Chainer is no yardstick.
    ``draws`` is for a call that seeds NumPy and draws from it.
    ``no_onnx`` says why the call cannot be exported, in a sentence that the reference shows.
    """

    def __init__(
        self,
        name,
        inputs,
        reference,
        *,
        call=None,
        positive=False,
        waits=False,
        draws=False,
        unlike_chainer="",
        no_onnx="",
        **kwargs,
    ):
        self.name, self.inputs, self.reference, self.positive = name, inputs, reference, positive
        self.waits, self.unlike_chainer, self.no_onnx = waits, unlike_chainer, no_onnx
        self.draws = draws
        self.call = call or (lambda F, *xs: getattr(F, name)(*xs, **kwargs))

    def arrays(self, dtype):
        """Returns distinct values away from zero, so that no difference straddles a kink."""
        rng, arrays = np.random.default_rng(0), []
        for position, spec in enumerate(self.inputs):
            if isinstance(spec, tuple):
                size = int(np.prod(spec))
                values = rng.permutation(np.linspace(0.21, 1.87, size)) + position / 77
                signs = 1 if self.positive else rng.choice([-1, 1], size)
                spec = (values * signs).reshape(spec)
            arrays.append(spec.astype(dtype) if spec.dtype.kind == "f" else spec.copy())
        return arrays


class Error(NamedTuple):
    """A bad call, the exception that it raises, and a pattern that its message matches."""

    call: Callable
    kind: type
    message: str


def beside(x, constant):
    """Returns a constant on the device of ``x``."""
    return get_device_from_array(x).send(constant)


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def labels(*values):
    return np.array(values, np.int32)


def log_softmax(x, axis=1):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))
