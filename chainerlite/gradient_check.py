"""Tests a function's gradients against finite differences.

`check_backward` is the one to start with. Differences lose many digits, so test with float64 or
give it a wider ``dtype``, and keep the inputs away from kinks such as that of ReLU at 0.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from chainerlite import _lazy
from chainerlite._autograd import Variable, as_array, backward, force_backprop_mode, grad
from chainerlite.backend._arrays import Array, on_its_device, to_host
from chainerlite.backend._devices import get_device_from_array

__all__ = [
    "NondifferentiableError",
    "assert_allclose",
    "check_backward",
    "check_double_backward",
    "numerical_grad",
]


class NondifferentiableError(Exception):
    """The function has a kink or a jump within ``eps`` of the point being tested."""


class _UnfitError(ValueError, RuntimeError):
    """Finite differences cannot be taken so. Code written for Chainer catches the latter."""


def assert_allclose(
    x: Any, y: Any, atol: float = 1e-5, rtol: float = 1e-4, verbose: bool = True
) -> None:
    """Raises AssertionError unless ``abs(x - y) <= atol + rtol * abs(y)`` everywhere.

    Args:
        x, y: The values found and those expected, as arrays or Variables on any device. A NaN
            matches a NaN.
        atol, rtol: The absolute and the relative tolerance.
        verbose: Show the arrays in the message.
    """
    x, y = (to_host(as_array(each)) for each in (x, y))
    np.testing.assert_allclose(x, y, rtol, atol, verbose=verbose)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _evaluate(f: Callable[[], Any]) -> list[np.ndarray | None]:
    outputs = map(as_array, _as_tuple(f()))
    return [None if y is None else np.array(to_host(y), np.float64) for y in outputs]


def numerical_grad(
    f: Callable[[], Any],
    inputs: Sequence[Array],
    grad_outputs: Sequence[Array | None],
    eps: float = 1e-3,
    detect_nondifferentiable: bool = False,
    diff_atol: float = 0,
    diff_rtol: float = 1e-2,
    center_outputs: Sequence[Array] | None = None,
) -> list[Array]:
    """Estimates the gradient of ``sum(f() * grad_outputs)`` by central differences.

    It calls ``f`` twice for each element of the inputs, so keep them small.

    Args:
        f: A function of no arguments that reads ``inputs``, and returns an array, a Variable or a
            tuple of them.
        inputs: A sequence of floating-point arrays. Their elements are changed in place, one at a
            time, and put back.
        grad_outputs: The gradient of each output, or None to leave that output out.
        eps: How far an element is moved in each direction.
        detect_nondifferentiable: Take five samples around each point, for a difference of fourth
            order, and raise `NondifferentiableError` unless they lie near a parabola.
        diff_atol, diff_rtol: Their root-mean-square distance from the parabola may be at most
            ``diff_atol + diff_rtol * (highest - lowest)``.
        center_outputs: The result of ``f()`` for the unchanged inputs, if you have it. It saves
            that detection one call.

    Returns:
        A list with an array like each input.

    >>> x = np.array([1.0, 2.0])
    >>> (gx,) = chainer.gradient_check.numerical_grad(lambda: x**2, [x], [np.ones(2)])
    >>> gx.round(6).tolist()
    [2.0, 4.0]
    """
    if not eps > 0 or any(x.dtype.kind != "f" for x in inputs):
        dtypes = ", ".join(str(x.dtype) for x in inputs)
        raise _UnfitError(f"numerical_grad: needs eps above 0 and floats, got {eps} and {dtypes}")
    gys = _evaluate(lambda: grad_outputs)
    steps = (-eps, eps, -eps / 2, eps / 2) if detect_nondifferentiable else (-eps, eps)
    if detect_nondifferentiable:
        center = _evaluate(f if center_outputs is None else lambda: center_outputs)
    gxs = []
    for x in inputs:
        gx = np.zeros(x.shape)
        for index in np.ndindex(x.shape):
            samples = [_displaced(f, x, index, step) for step in steps]
            if detect_nondifferentiable:
                for nearby in zip(*samples, center, strict=True):
                    _expect_smooth(nearby, diff_atol, diff_rtol)
            for gy, *ys in zip(gys, *samples, strict=True):
                if gy is not None and all(y is not None for y in ys):
                    gx[index] += (_rise(*ys) * gy).sum() / (2 * eps)
        gxs.append(get_device_from_array(x).send(gx.astype(x.dtype)))
    return gxs


def _rise(low: Any, high: Any, half_low: Any = None, half_high: Any = None) -> Any:
    """Returns the slope times ``2 * eps``."""
    return high - low if half_low is None else (8 * (half_high - half_low) - (high - low)) / 3


@on_its_device
def _displaced(f: Callable[[], Any], x: Array, index: tuple[int, ...], step: float) -> list[Any]:
    original = x[index].copy()
    x[index] = original + step
    try:
        return _evaluate(f)
    finally:
        x[index] = original


def _expect_smooth(ys: Sequence[Any], atol: float, rtol: float) -> None:
    """Takes an output at -1, 1, -1/2, 1/2 and 0 times eps."""
    if ys[-1] is None or not ys[-1].size:
        return
    samples = np.stack(ys).reshape(5, -1)
    finite = np.isfinite(samples)
    if (finite != finite[0]).any():
        raise NondifferentiableError("an output is finite at some nearby points and not at others")
    samples = samples[:, finite[0]] - samples[-1, finite[0]]
    basis = np.vander([-1, 1, -0.5, 0.5, 0], 3)
    misfit = np.sqrt(((samples - basis @ np.linalg.pinv(basis) @ samples) ** 2).mean(axis=0))
    if (misfit > atol + rtol * np.ptp(samples, axis=0)).any():
        raise NondifferentiableError(f"an output is {misfit.max():g} away from a smooth curve")


@contextlib.contextmanager
def _restoring(params: Sequence[Variable]) -> Iterator[None]:
    arrays = [param.array for param in params]
    try:
        yield
    finally:
        for param, array in zip(params, arrays, strict=True):
            param.array = array


def check_backward(
    func: Callable[..., Any],
    x_data: Any,
    y_grad: Any,
    params: Any = (),
    eps: float = 1e-3,
    atol: float = 1e-5,
    rtol: float = 1e-4,
    no_grads: Sequence[bool] | None = None,
    dtype: Any = None,
    detect_nondifferentiable: bool = False,
) -> None:
    """Raises AssertionError unless backprop and finite differences agree on a gradient.

    It compares the two along one random direction in the space of all inputs and parameters, so a
    few calls of ``func`` are enough, whatever their size.

    Args:
        func: A function or a link that takes a Variable for each input, and returns a Variable or
            a tuple of them. It must give the same result at each call.
        x_data: The input array, or a tuple of them.
        y_grad: The gradient of each output, in its shape and dtype. Random values test the most.
            It may be None if the only output has one element.
        params: The Variables that ``func`` uses besides, such as ``tuple(link.params())``. Their
            ``grad`` is overwritten.
        eps: The length of the step in each direction.
        atol, rtol: The two slopes may differ by ``atol + rtol * abs(slope by backprop)``.
        no_grads: A flag for each input, true to leave it out. With None, those that are not
            floats are left out.
        dtype: A wider type in which to take the differences, such as float64 for float32 inputs.
        detect_nondifferentiable: Raise `NondifferentiableError` at a kink or a jump. See
            `numerical_grad`.

    >>> x, gy = np.random.randn(2, 5)
    >>> chainer.gradient_check.check_backward(F.tanh, x, gy)
    """
    arrays, params = _as_tuple(x_data), _as_tuple(params)
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise ValueError(f"check_backward: dtype must be floating-point, got {np.dtype(dtype)}")
    if no_grads is None:
        no_grads = [x is None or x.dtype.kind != "f" for x in arrays]
    if len(no_grads) != len(arrays):
        raise ValueError(f"check_backward: needs {len(arrays)} no_grads, got {len(no_grads)}")
    xs = [None if x is None else Variable(x) for x in arrays]
    tested = [x for x, skip in zip(xs, no_grads, strict=True) if x is not None and not skip]
    tested += params

    with force_backprop_mode():
        ys = _as_tuple(func(*xs))
    gys = (
        (ys[0].device.send(np.ones(ys[0].shape, ys[0].dtype)),)
        if y_grad is None
        else _as_tuple(y_grad)
    )
    if len(gys) != len(ys) or (y_grad is None and ys[0].size != 1):
        got = "none" if y_grad is None else len(gys)
        raise ValueError(f"check_backward: needs a y_grad for each of {len(ys)} outputs, got {got}")
    for variable in tested:
        variable.cleargrad()  # func may have run a backward pass of its own
    used = [(y, gy) for y, gy in zip(ys, gys, strict=True) if y is not None]
    for y, gy in used:
        if gy is not None and (gy.shape, gy.dtype) != (y.shape, y.dtype):
            raise ValueError(
                f"check_backward: needs a y_grad like its output, {y.dtype} {y.shape}, got "
                f"{gy.dtype} {gy.shape}"
            )
    backward([y for y, _ in used], [gy for _, gy in used])

    directions = _unit_direction(tested)
    pairs = zip(_evaluate(lambda: [x.grad for x in tested]), directions, strict=True)
    by_backprop = sum((gx * direction).sum() for gx, direction in pairs if gx is not None)

    distance = np.zeros(())
    origins = {id(x): x.array for x in [*xs, *params] if x is not None}
    moves = {id(x): direction for x, direction in zip(tested, directions, strict=True)}

    @on_its_device
    def moved(x: Variable) -> Array:
        origin, xp = origins[id(x)], x.xp
        if origin.dtype.kind != "f":
            return origin
        return xp.asarray(
            origin + xp.asarray(distance * moves.get(id(x), 0)), dtype or origin.dtype
        )

    def along_the_direction() -> Any:
        for param in params:
            param.array = moved(param)
        return func(*[None if x is None else Variable(moved(x)) for x in xs])

    with _restoring(params), force_backprop_mode():
        (numeric,) = numerical_grad(
            along_the_direction, [distance], gys, eps, detect_nondifferentiable
        )
    if not abs(numeric - by_backprop) <= atol + rtol * abs(by_backprop):
        raise AssertionError(
            f"check_backward: along a random direction, finite differences give {numeric:.8g} "
            f"and backprop gives {by_backprop:.8g} (eps={eps}, atol={atol}, rtol={rtol})"
        )


def _unit_direction(variables: Sequence[Variable]) -> list[np.ndarray]:
    # No element is near zero, so that an error in any one gradient shows.
    parts = [
        np.asarray(np.random.choice([-1, 1], x.shape) * np.random.uniform(0.5, 1.5, x.shape))
        for x in variables
    ]
    length = np.sqrt(sum((part * part).sum() for part in parts)) or 1
    return [part / length for part in parts]


def check_double_backward(
    func: Callable[..., Any],
    x_data: Any,
    y_grad: Any,
    x_grad_grad: Any,
    params: Any = (),
    params_grad_grad: Any = (),
    eps: float = 1e-3,
    atol: float = 1e-4,
    rtol: float = 1e-3,
    no_grads: Sequence[bool] | None = None,
    dtype: Any = None,
    detect_nondifferentiable: bool = False,
) -> None:
    """Tests second derivatives, by running `check_backward` on the gradient of a function.

    Args:
        func, x_data, y_grad, params: The function and the point, as in `check_backward`.
        x_grad_grad: The gradient of each input's gradient, as an array like that input. Inputs
            that are left out have none.
        params_grad_grad: The same for each parameter.
        eps, atol, rtol, no_grads, dtype, detect_nondifferentiable: As in `check_backward`.

    >>> x, gy, ggx = np.random.randn(3, 5)
    >>> chainer.gradient_check.check_double_backward(F.tanh, x, gy, ggx)
    """
    arrays, params = _as_tuple(x_data), _as_tuple(params)
    gys = () if y_grad is None else _as_tuple(y_grad)
    skipped = [x.dtype.kind != "f" for x in arrays] if no_grads is None else list(no_grads)

    def gradients(*inputs: Variable) -> tuple[Variable | None, ...]:
        xs, given = inputs[: len(arrays)], inputs[len(arrays) :]
        wanted = [x for x, skip in zip(xs, skipped, strict=True) if not skip] + list(params)
        return tuple(grad(_as_tuple(func(*xs)), wanted, given or None, enable_double_backprop=True))

    check_backward(
        gradients,
        arrays + gys,
        _as_tuple(x_grad_grad) + _as_tuple(params_grad_grad),
        params,
        eps,
        atol,
        rtol,
        skipped + [False] * len(gys),
        dtype,
        detect_nondifferentiable,
    )


__getattr__ = _lazy.with_fallback(__name__)
