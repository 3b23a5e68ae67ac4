"""The steps of the optimizers and of nnp's solvers, made in place.

The state has the names that the optimizers' files use.
"""

from __future__ import annotations

import math
from types import SimpleNamespace as Settings
from typing import Any

import numpy as np
from numpy import ndarray

from chainerlite._kernels import native
from chainerlite._kernels.fusion import fused
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array as A, get_array_module

_FLOAT32 = np.dtype(np.float32)
_LEAST_SAFE_SQUARE = 1e-24  # beside which the squares that float32 loses are nothing


def norm(x: A) -> A:
    """Returns the L2 norm as a float64 scalar, though the squares may be out of range."""
    flat, xp = widened(x).ravel(), get_array_module(x)
    if xp is np:
        with np.errstate(over="ignore"):
            if _LEAST_SAFE_SQUARE < (square := float(flat.dot(flat))) < math.inf:
                return np.float64(math.sqrt(square))
    elif flat.dtype != np.float64:
        flat = flat.astype(np.float64)
        return xp.sqrt(flat.dot(flat))
    if not flat.size:
        return xp.zeros(())
    peak = abs(flat).max().astype(np.float64)
    unit = xp.where((peak > 0) & (peak < math.inf), peak, 1.0)
    flat = flat.astype(np.float64) / unit
    return unit * xp.sqrt(flat.dot(flat))


@fused("lr")
def sgd(hp: Settings, grad: A, param: A) -> None:
    param -= hp.lr * grad


@fused("lr momentum")
def momentum_sgd(hp: Settings, grad: A, param: A, v: A) -> None:
    v *= hp.momentum
    v -= hp.lr * grad
    param += v


@fused("lr momentum")
def corrected_momentum_sgd(hp: Settings, grad: A, param: A, v: A) -> None:
    v *= hp.momentum
    v -= grad
    param += hp.lr * v


@fused("lr momentum")
def nesterov_ag(hp: Settings, grad: A, param: A, v: A) -> None:
    v *= hp.momentum
    v -= hp.lr * grad
    param += hp.momentum * hp.momentum * v
    param -= (1 + hp.momentum) * hp.lr * grad


@fused("lr beta1 beta2 weight_decay")
def lion(hp: Settings, grad: A, param: A, m: A) -> None:
    param -= hp.lr * (np.sign(grad + hp.beta1 * (m - grad)) + hp.weight_decay * param)
    m += (1 - hp.beta2) * (grad - m)


@fused("lr eps")
def adagrad(hp: Settings, grad: A, param: A, h: A) -> None:
    h += grad * grad
    param -= hp.lr * grad / (np.sqrt(h) + hp.eps)


@fused("rho eps")
def adadelta(hp: Settings, grad: A, param: A, msg: A, msdx: A) -> None:
    msg += (1 - hp.rho) * (grad * grad - msg)
    step = grad * np.sqrt((msdx + hp.eps) / (msg + hp.eps))
    msdx += (1 - hp.rho) * (step * step - msdx)
    param -= step


@fused("lr alpha eps", switches="eps_inside_sqrt")
def rmsprop(hp: Settings, grad: A, param: A, ms: A) -> None:
    ms += (1 - hp.alpha) * (grad * grad - ms)
    param -= hp.lr * grad / (np.sqrt(ms + hp.eps) if hp.eps_inside_sqrt else np.sqrt(ms) + hp.eps)


@fused("lr alpha momentum eps")
def rmsprop_graves(hp: Settings, grad: A, param: A, n: A, g: A, delta: A) -> None:
    n += (1 - hp.alpha) * (grad * grad - n)
    g += (1 - hp.alpha) * (grad - g)
    variance = np.fmax(n - g * g, 0)  # rounding can take it below zero
    delta *= hp.momentum
    delta -= hp.lr * grad / np.sqrt(variance + hp.eps)
    param += delta


@fused("lr eps")
def smorms3(hp: Settings, grad: A, param: A, mem: A, g: A, g2: A) -> None:
    share = 1 / (mem + 1)
    g += share * (grad - g)
    g2 += share * (grad * grad - g2)
    steadiness = g * g / (g2 + hp.eps)
    param -= grad * np.fmin(steadiness, hp.lr) / (np.sqrt(g2) + hp.eps)
    np.add(1, mem * (1 - steadiness), out=mem)


@fused("lr beta eta weight_decay_rate filled odds")
def msvag(hp: Settings, grad: A, param: A, m: A, v: A) -> None:
    """``filled`` is the weight that the means have gathered, and ``odds`` is rho / (1 - rho)."""
    m += (1 - hp.beta) * (grad - m)
    v += (1 - hp.beta) * (grad * grad - v)
    mean = m / hp.filled
    signal = mean * mean
    noise = hp.odds * np.fmax(v / hp.filled - signal, 0)
    trust = signal / (signal + noise + 1e-37)  # 0 where there has been no gradient
    param -= hp.eta * (hp.lr * mean * trust + hp.weight_decay_rate * param)


# Adam's family. In each, ``kept`` is the share of the parameter that the weight decay leaves.


def with_moments(hp: dict[str, Any], t: int, corrected: bool = True) -> dict[str, Any]:
    """Adds the numbers that follow from ``beta1`` and ``beta2`` at step ``t``, in float64.

    The fades are a new gradient's shares in ``m`` and ``v``. Dividing ``m`` by ``first``, and the
    root of ``v`` by ``second``, makes up for their having started at zero.
    """
    beta1, beta2 = hp["beta1"], hp["beta2"]
    first, second = (1 - beta1**t, math.sqrt(1 - beta2**t)) if corrected else (1, 1)
    return {**hp, "fade1": 1 - beta1, "fade2": 1 - beta2, "first": first, "second": second}


def adabound_bounds(final: float, progress: float) -> tuple[float, float]:
    """Returns the least and the greatest step size, which close in on ``final``."""
    return final * (1 - 1 / (progress + 1)), final * (1 + 1 / progress)


@fused("fade1 fade2 rate eps eta kept low high", switches="amsgrad adabound")
def adam(hp: Settings, grad: A, param: A, m: A, v: A, vhat: A = None) -> None:
    m += hp.fade1 * (grad - m)
    v += hp.fade2 * (grad * grad - v)
    if hp.amsgrad:
        v = np.maximum(vhat, v, out=vhat)
    step = hp.rate / (np.sqrt(v) + hp.eps)
    if hp.adabound:
        step = np.minimum(np.maximum(step, hp.low), hp.high)
    param *= hp.kept
    param -= hp.eta * step * m


@fused("lr fade1 beta2 first eps")
def adamax(hp: Settings, grad: A, param: A, m: A, u: A) -> None:
    m += hp.fade1 * (grad - m)
    np.maximum(hp.beta2 * u, abs(grad), out=u)
    param -= hp.lr / hp.first * m / (u + hp.eps)


@fused("lr fade1 fade2 first second eps kept", switches="amsgrad adapts")
def adabelief(hp: Settings, grad: A, param: A, m: A, v: A, vhat: A = None) -> None:
    m += hp.fade1 * (grad - m)
    v += hp.fade2 * (np.square(grad - m) - v)
    if hp.amsgrad:
        v = np.maximum(vhat, v, out=vhat)
    v += hp.eps
    param *= hp.kept
    param -= hp.lr / hp.first * m / (np.sqrt(v) / hp.second + hp.eps) if hp.adapts else hp.lr * m


@fused("fade1 fade2 first second eps weight_decay")
def lamb_direction(hp: Settings, grad: A, param: A, m: A, v: A) -> None:
    """Turns a copy of the parameter into the direction of its step, which two norms then scale."""
    m += hp.fade1 * (grad - m)
    v += hp.fade2 * (grad * grad - v)
    param *= hp.weight_decay
    param += m / hp.first / (np.sqrt(v) / hp.second + hp.eps)


# The steps that C takes where it can, and their formulas elsewhere.


def _in_c(kernel: str, param: A, grad: A, *rest: Any) -> bool:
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


def sgd_step(hp: dict[str, Any], grad: A, param: A) -> None:
    if not _in_c("sgd", param, grad, hp["lr"]):
        sgd(hp, grad, param)


def momentum_sgd_step(hp: dict[str, Any], grad: A, param: A, v: A) -> None:
    if v.shape != grad.shape or not _in_c("momentum_sgd", param, grad, v, hp["lr"], hp["momentum"]):
        momentum_sgd(hp, grad, param, v)


def adam_step(
    hp: dict[str, Any], rate: float, bounds: tuple[float, float] | None, grad: A, *arrays: A
) -> None:
    """Takes ``param, m, v``. A further ``vhat`` makes it AMSGrad, and ``bounds`` AdaBound."""
    fade1, fade2, eta, decay = 1 - hp["beta1"], 1 - hp["beta2"], hp["eta"], hp["weight_decay_rate"]
    param, m, v = arrays[:3]
    is_plain = len(arrays) == 3 and bounds is None and m.shape == grad.shape
    if is_plain and _in_c("adam", param, grad, m, v, fade1, fade2, rate, hp["eps"], eta, decay):
        return
    hp = {**hp, "fade1": fade1, "fade2": fade2, "rate": rate, "kept": 1 - eta * decay}
    hp["low"], hp["high"] = bounds or (0, math.inf)
    adam(hp | {"amsgrad": len(arrays) == 4, "adabound": bounds is not None}, grad, *arrays)


# The hooks' changes to a gradient, which takes the place of the parameter here.


@fused("rate")
def weight_decay(hp: Settings, param: A, grad: A) -> None:
    grad += hp.rate * param


@fused("rate")
def lasso(hp: Settings, param: A, grad: A) -> None:
    grad += hp.rate * np.sign(param)


@fused("scale")
def unscale(hp: Settings, same: A, grad: A) -> None:
    grad /= hp.scale
