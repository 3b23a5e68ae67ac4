"""The steps of the optimizers that have no C kernel. The state has the names that files use."""

from __future__ import annotations

from chainerlite._kernels.fusion import Fused
from chainerlite.backend._arrays import Array as A, ArrayModule

_Arrays = tuple[A, ...]


@Fused
def corrected_momentum_sgd(
    xp: ArrayModule, grad: A, param: A, v: A, *, lr: float, momentum: float
) -> _Arrays:
    v *= momentum
    v -= grad
    param += lr * v
    return param, v


@Fused
def nesterov_ag(xp: ArrayModule, grad: A, param: A, v: A, *, lr: float, momentum: float) -> _Arrays:
    v *= momentum
    v -= lr * grad
    param += momentum * momentum * v
    param -= (1 + momentum) * lr * grad
    return param, v


@Fused
def adagrad(xp: ArrayModule, grad: A, param: A, h: A, *, lr: float, eps: float) -> _Arrays:
    h += grad * grad
    param -= lr * grad / (xp.sqrt(h) + eps)
    return param, h


@Fused
def adadelta(
    xp: ArrayModule, grad: A, param: A, msg: A, msdx: A, *, rho: float, eps: float
) -> _Arrays:
    msg += (1 - rho) * (grad * grad - msg)
    step = grad * xp.sqrt((msdx + eps) / (msg + eps))
    msdx += (1 - rho) * (step * step - msdx)
    param -= step
    return param, msg, msdx


@Fused
def rmsprop(
    xp: ArrayModule, grad: A, param: A, ms: A, *, lr: float, alpha: float, inner: float, eps: float
) -> _Arrays:
    ms += (1 - alpha) * (grad * grad - ms)
    param -= lr * grad / (xp.sqrt(ms + inner) + eps)
    return param, ms


@Fused
def rmsprop_graves(
    xp: ArrayModule,
    grad: A,
    param: A,
    n: A,
    g: A,
    delta: A,
    *,
    lr: float,
    alpha: float,
    momentum: float,
    eps: float,
) -> _Arrays:
    n += (1 - alpha) * (grad * grad - n)
    g += (1 - alpha) * (grad - g)
    variance = xp.fmax(n - g * g, 0)  # rounding can take it below zero
    delta *= momentum
    delta -= lr * grad / xp.sqrt(variance + eps)
    param += delta
    return param, n, g, delta


@Fused
def smorms3(
    xp: ArrayModule, grad: A, param: A, mem: A, g: A, g2: A, *, lr: float, eps: float
) -> _Arrays:
    share = 1 / (mem + 1)
    g += share * (grad - g)
    g2 += share * (grad * grad - g2)
    steadiness = g * g / (g2 + eps)
    param -= grad * xp.fmin(steadiness, lr) / (xp.sqrt(g2) + eps)
    return param, 1 + mem * (1 - steadiness), g, g2


@Fused
def msvag(
    xp: ArrayModule,
    grad: A,
    param: A,
    m: A,
    v: A,
    *,
    lr: float,
    beta: float,
    eta: float,
    weight_decay_rate: float,
    filled: float,
    odds: float,
) -> _Arrays:
    """``filled`` is the weight that the means have gathered, and ``odds`` is rho / (1 - rho)."""
    m += (1 - beta) * (grad - m)
    v += (1 - beta) * (grad * grad - v)
    mean = m / filled
    signal = mean * mean
    noise = odds * xp.fmax(v / filled - signal, 0)
    trust = signal / (signal + noise + 1e-37)  # 0 where there has been no gradient
    param -= eta * (lr * mean * trust + weight_decay_rate * param)
    return param, m, v
