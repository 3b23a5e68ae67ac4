"""Optimizer steps, made in place."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy import ndarray

from chainerlite._kernels import cuda, native
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array

_FLOAT32 = np.dtype(np.float32)

_SGD = cuda.Kernel(
    "sgd", "G grad, float64 lr", "T param", "param = T(Real(param) - Real(lr) * Real(grad));"
)

_MOMENTUM_SGD = cuda.Kernel(
    "momentum_sgd",
    "G grad, float64 lr, float64 momentum",
    "T param, S v",
    """
    const Real velocity = Real(momentum) * Real(v) - Real(lr) * Real(grad);
    v = S(velocity);
    param = T(Real(param) + velocity);
    """,
)

_ADAM = cuda.Kernel(
    "adam",
    "G grad, float64 fade1, float64 fade2, float64 rate, float64 eps, float64 eta, float64 decay, "
    "float64 low, float64 high, bool amsgrad",
    "T param, S m, S v, S vhat",
    """
    const Real g = grad, mean = Real(m) + Real(fade1) * (g - Real(m));
    Real square = Real(v) + Real(fade2) * (g * g - Real(v));
    m = S(mean);
    v = S(square);
    if (amsgrad) {
        if (Real(vhat) > square) square = vhat;
        vhat = S(square);
    }
    Real step = Real(rate) / (sqrt(square) + Real(eps));
    step = step < Real(low) ? Real(low) : step > Real(high) ? Real(high) : step;
    param = T(Real(param) * Real(1 - eta * decay) - Real(eta) * step * mean);
    """,
)


def _in_c(kernel: str, param: Array, grad: Array, *rest: Any) -> bool:
    """Takes the step in C if it can: a user may have given a parameter any array at all."""
    if not (type(param) is type(grad) is ndarray and param.shape == grad.shape):
        return False
    if native.library is None or param.dtype != _FLOAT32 or not param.size:
        return False
    try:  # it checks every array before it writes to any, several times faster than Python would
        getattr(native.library, kernel)(param, grad, *rest)
    except (TypeError, ValueError):
        return False
    return True


def sgd(param: Array, grad: Array, lr: float) -> None:
    if _in_c("sgd", param, grad, lr):
        return
    if not isinstance(param, np.ndarray):
        _SGD(grad, float(lr), param)
    else:
        param -= lr * grad


def momentum_sgd(param: Array, grad: Array, v: Array, lr: float, momentum: float) -> None:
    if v.shape == grad.shape and _in_c("momentum_sgd", param, grad, v, lr, momentum):
        return
    if not isinstance(param, np.ndarray):
        _MOMENTUM_SGD(grad, float(lr), float(momentum), param, v)
    else:
        v *= momentum
        v -= lr * grad
        param += v


def adam(
    param: Array,
    grad: Array,
    m: Array,
    v: Array,
    betas: tuple[float, float],
    rate: float,
    eps: float,
    eta: float,
    decay: float,
    vhat: Array | None = None,
    bounds: tuple[float, float] | None = None,
) -> None:
    """Takes an Adam step. ``vhat`` makes it AMSGrad, and ``bounds`` on the rate AdaBound."""
    fades = 1 - betas[0], 1 - betas[1]
    is_plain = vhat is None and bounds is None and m.shape == grad.shape
    if is_plain and _in_c("adam", param, grad, m, v, *fades, rate, eps, eta, decay):
        return
    if not isinstance(param, np.ndarray):
        settings = map(float, (*fades, rate, eps, eta, decay, *(bounds or (-math.inf, math.inf))))
        _ADAM(grad, *settings, vhat is not None, param, m, v, v if vhat is None else vhat)
        return
    grad = widened(grad)
    m += fades[0] * (grad - m)
    v += fades[1] * (grad * grad - v)
    if vhat is not None:
        v = np.maximum(vhat, v, out=vhat)
    step = rate / (np.sqrt(widened(v)) + eps)
    if bounds is not None:
        step = np.clip(step, *bounds)
    if decay:
        param *= 1 - eta * decay
    param -= eta * step * m
