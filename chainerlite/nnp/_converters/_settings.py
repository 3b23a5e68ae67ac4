"""Checks on the settings of a function, and on the shapes of its inputs."""

from __future__ import annotations

from chainerlite._autograd import Variable
from chainerlite.backend._arrays import Shape
from chainerlite.nnp._errors import NnpError

_MOST_STEPS = 2**16


def sizes(field: str, value: Shape, ndim: int, least: int) -> Shape:
    """Returns ``ndim`` sizes. A field that was left out has the least for each."""
    if value and (len(value) != ndim or min(value) < least):
        raise NnpError(f"{field} must be {ndim} integers of at least {least}, got {value}")
    return tuple(value) or (least,) * ndim


def expect_few_steps(field: str, steps: int, size: int) -> None:
    """Bounds the steps that a setting makes Python take, over an input of that size."""
    if steps > (most := max(size, _MOST_STEPS)):
        raise NnpError(f"{field} is too large for this input: it takes {steps} steps, over {most}")


def sliding(ndim: int, stride: Shape, pad: Shape, dilation: Shape) -> tuple[Shape, Shape, Shape]:
    """Checks the three settings, and fills in any that the file leaves out."""
    stride, dilation = sizes("stride", stride, ndim, 1), sizes("dilation", dilation, ndim, 1)
    return stride, sizes("pad", pad, ndim, 0), dilation


def expect_settings(hold: bool, needs: str, *got: object) -> None:
    if not hold:
        raise NnpError(f"needs {needs}, got {' and '.join(map(str, got))}")


def for_last_axes(name: str, values: Shape, x: Variable, each: int = 1) -> Shape:
    """Returns a setting with ``each`` numbers for some last axes, after zeros for the others."""
    if len(values) % each or len(values) > each * x.ndim:
        raise NnpError(f"needs {name} with {each} for each of up to {x.ndim} axes, got {values}")
    return (0,) * (each * x.ndim - len(values)) + values


def expect_shape(name: str, given: Variable, shape: Shape) -> None:
    if given.shape != shape:
        raise NnpError(f"needs {name} of shape {shape}, got {given.shape}")
