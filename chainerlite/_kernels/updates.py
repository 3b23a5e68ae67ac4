"""Optimizer steps, made in place."""

from __future__ import annotations

from chainerlite._kernels import native
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, get_array_module


def _fused(grad: Array, *updated: Array) -> bool:
    """Says whether C can do it: a user may have given a parameter any array at all."""
    for array in updated:
        if array.shape != grad.shape or not array.flags.carray:
            return False
    return native.takes(grad, *updated) and grad.flags.c_contiguous


def sgd(param: Array, grad: Array, lr: float) -> None:
    if _fused(grad, param):
        native.library.sgd(param, grad, lr)
    else:
        param -= lr * grad


def momentum_sgd(param: Array, grad: Array, v: Array, lr: float, momentum: float) -> None:
    if _fused(grad, param, v):
        native.library.momentum_sgd(param, grad, v, lr, momentum)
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
    beta1, beta2 = betas
    if vhat is None and bounds is None and _fused(grad, param, m, v):
        native.library.adam(param, grad, m, v, 1 - beta1, 1 - beta2, rate, eps, eta, decay)
        return
    xp, grad = get_array_module(param), widened(grad)
    m += (1 - beta1) * (grad - m)
    v += (1 - beta2) * (grad * grad - v)
    if vhat is not None:
        v = xp.maximum(vhat, v, out=vhat)
    step = rate / (xp.sqrt(widened(v)) + eps)
    if bounds is not None:
        step = xp.clip(step, *bounds)
    if decay:
        param *= 1 - eta * decay
    param -= eta * step * m
