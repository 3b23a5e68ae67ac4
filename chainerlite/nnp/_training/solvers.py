"""One step of each of nnabla's solvers, on arrays and in place.

Each function takes the settings ``s``, the weights, their gradient and then its state, which
starts at zero. ``s`` has the fields of the solver's message, and these:

- ``rate``, the learning rate for this step, and ``share``, its ratio to the file's
- ``t``, which counts the parameter's steps from 1
- ``weight_decay``, for a solver that applies it itself
- ``xp``
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from types import SimpleNamespace as Settings
from typing import Any, NamedTuple

from chainerlite._errors import expect_choice
from chainerlite._kernels import update_formulas, updates
from chainerlite.backend._arrays import Array as A
from chainerlite.nnp import _schema
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._schema import Message


def _sgd(s: Settings, w: A, g: A) -> None:
    updates.sgd(w, g, s.rate)


def _momentum(s: Settings, w: A, g: A, v: A) -> None:
    updates.momentum_sgd(w, g, v, s.rate, s.momentum)


def _sgdw(s: Settings, w: A, g: A, v: A) -> None:
    w *= 1 - s.share * (s.weight_decay or s.wd)
    _momentum(s, w, g, v)


def _nesterov(s: Settings, w: A, g: A, v: A) -> None:
    """Chainer's NesterovAG looks one step further ahead."""
    v *= s.momentum
    v -= s.rate * g
    w += s.momentum * v - s.rate * g


def _lars(s: Settings, w: A, g: A, v: A) -> None:
    size = _norm(s, w)
    pull = _norm(s, g) + s.weight_decay * size
    trust = s.xp.where(size < s.eps, 1, s.coefficient * size / (pull + s.eps * (pull < s.eps)))
    _momentum(s, w, (g + s.weight_decay * w) * trust.astype(w.dtype), v)


def _norm(s: Settings, x: A) -> A:
    return s.xp.sqrt((x * x).sum(keepdims=True))


def _adadelta(s: Settings, w: A, g: A, msg: A, msdx: A) -> None:
    step = s.xp.zeros_like(w)  # Chainer's has no learning rate
    update_formulas.adadelta(g, step, msg, msdx, rho=s.decay, eps=s.eps)
    w += s.rate * step


def _adagrad(s: Settings, w: A, g: A, h: A) -> None:
    update_formulas.adagrad(g, w, h, lr=s.rate, eps=s.eps)


def _rmsprop(s: Settings, w: A, g: A, ms: A) -> None:
    update_formulas.rmsprop(g, w, ms, lr=s.rate, alpha=s.decay, inner=0, eps=s.eps)


def _rmsprop_graves(s: Settings, w: A, g: A, ms: A, m: A, delta: A) -> None:
    numbers = {"lr": s.rate, "alpha": s.decay, "momentum": s.momentum, "eps": s.eps}
    update_formulas.rmsprop_graves(g, w, ms, m, delta, **numbers)


def _corrections(s: Settings) -> tuple[float, float]:
    """Returns what makes up for ``m`` and the root of ``v`` having started at zero."""
    if not getattr(s, "bias_correction", True):
        return 1, 1
    return 1 - s.beta1**s.t, math.sqrt(1 - s.beta2**s.t)


def _like_adam(s: Settings, *arrays: A, decay: float = 0, vhat: A | None = None) -> None:
    (first, second), bounds = _corrections(s), None
    if hasattr(s, "final_lr"):
        final, progress = s.share * s.final_lr, s.gamma * s.t
        bounds = final * (1 - 1 / (progress + 1)), final * (1 + 1 / progress)
    w, g, m, v = arrays
    rate = s.rate * second / first
    updates.adam(w, g, m, v, (s.beta1, s.beta2), rate, s.eps, 1, decay, vhat, bounds)


def _adam(s: Settings, w: A, g: A, m: A, v: A) -> None:
    _like_adam(s, w, g, m, v)


def _adamw(s: Settings, w: A, g: A, m: A, v: A) -> None:
    _like_adam(s, w, g, m, v, decay=s.share * (s.weight_decay or s.wd))


def _amsgrad(s: Settings, w: A, g: A, m: A, v: A, vhat: A) -> None:
    _like_adam(s, w, g, m, v, vhat=vhat)


def _adamax(s: Settings, w: A, g: A, m: A, u: A) -> None:
    m += (1 - s.beta1) * (g - m)
    u[...] = s.xp.maximum(s.beta2 * u, abs(g))
    w -= s.rate / _corrections(s)[0] * m / (u + s.eps)


def _adabelief(s: Settings, w: A, g: A, m: A, v: A, vhat: A) -> None:
    if s.weight_decouple:
        w *= 1 - (s.weight_decay or s.wd) * (1 if s.fixed_decay else s.rate)
    elif s.weight_decay:
        g = g + s.weight_decay * w
    m += (1 - s.beta1) * (g - m)
    v += (1 - s.beta2) * ((g - m) ** 2 - v)
    if s.amsgrad:
        v = s.xp.maximum(vhat, v, out=vhat)
    v += s.eps
    first, second = _corrections(s)
    if trust := _rectifier(s.beta2, s.t) if s.rectify else 1:
        w -= s.rate * trust / first * m / (s.xp.sqrt(v) / second + s.eps)
    else:
        w -= s.rate * m


def _rectifier(beta2: float, t: int) -> float:
    """Returns RAdam's factor (Liu et al., 2020), or 0 while the variance has too few samples."""
    limit = 2 / (1 - beta2) - 1
    length = limit - 2 * t * beta2**t / (1 - beta2**t)
    if length <= 4:
        return 0
    return math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))


def _lamb(s: Settings, w: A, g: A, m: A, v: A) -> None:
    m += (1 - s.beta1) * (g - m)
    v += (1 - s.beta2) * (g * g - v)
    first, second = _corrections(s)
    step = m / first / (s.xp.sqrt(v) / second + s.eps) + s.weight_decay * w
    size, length = _norm(s, w).clip(s.gamma_l, s.gamma_u), _norm(s, step)
    w -= s.rate * s.xp.where(length > s.eps, size / s.xp.maximum(length, s.eps), 1) * step


def _lion(s: Settings, w: A, g: A, m: A) -> None:
    w -= s.rate * (s.xp.sign(g + s.beta1 * (m - g)) + s.weight_decay * w)
    m += (1 - s.beta2) * (g - m)


class _Kind(NamedTuple):
    block: str  # of the solver's message
    step: Callable[..., None]
    stored: str = ""  # nnabla's names for the state, in the step's order; "-" if its sign differs
    decays: bool = False  # it applies weight_decay itself, which otherwise joins the gradient


_KINDS = {
    "Sgd": _Kind("sgd_param", _sgd),
    "SGD": _Kind("sgd_param", _sgd),
    "SgdW": _Kind("sgdw_param", _sgdw, "-m", decays=True),
    "Momentum": _Kind("momentum_param", _momentum, "-m"),
    "Lars": _Kind("lars_param", _lars, "-v", decays=True),
    "Nesterov": _Kind("nesterov_param", _nesterov, "m"),
    "Adadelta": _Kind("adadelta_param", _adadelta, "e_sqr_grad e_sqr_delta"),
    "Adagrad": _Kind("adagrad_param", _adagrad, "v"),
    "AdaBelief": _Kind("adabelief_param", _adabelief, "mean var s_max", decays=True),
    "RMSprop": _Kind("rmsprop_param", _rmsprop, "v"),
    "RMSpropGraves": _Kind("rmsprop_graves_param", _rmsprop_graves, "n g d"),
    "Adam": _Kind("adam_param", _adam, "mean var"),
    "AdamW": _Kind("adamw_param", _adamw, "mean var", decays=True),
    "AdaBound": _Kind("adabound_param", _adam, "mean var"),
    "Adamax": _Kind("adamax_param", _adamax, "m u"),
    "AMSGRAD": _Kind("amsgrad_param", _amsgrad, "m v v_hat"),
    "AMSBound": _Kind("amsbound_param", _amsgrad, "m v v_hat"),
    "Lamb": _Kind("lamb_param", _lamb, "mean var", decays=True),
    "Lion": _Kind("lion_param", _lion, "m", decays=True),
}


class Solver:
    """A ``solver`` message, checked.

    Attributes:
        rate: The learning rate before any schedule.
        state_names: The arrays that it keeps for each parameter.
        stored: For each of those that a file has, by its name there, ours and the factor between.
    """

    def __init__(self, message: Message) -> None:
        expect_choice("solver", "type", message.type, *_KINDS)
        self._kind = _KINDS[message.type]
        self.type: str = stored_type(message.type)
        fields = _schema.as_dict(getattr(message, self._kind.block))
        self._fields = fields | {"weight_decay": max(message.weight_decay, 0)}
        for name, value in self._fields.items():
            if needs := _objection(name, value):
                raise NnpError(f"{message.type} needs {name} to be {needs}, got {value:g}")
        self.rate: float = next(fields[name] for name in ("lr", "alpha", "eta") if name in fields)
        self.state_names = list(inspect.signature(self._kind.step).parameters)[3:]
        self.stored = {
            theirs.lstrip("-"): (ours, -1 if theirs[0] == "-" else 1)
            for theirs, ours in zip(self._kind.stored.split(), self.state_names, strict=True)
            if theirs != "s_max" or fields["amsgrad"]
        }

    def step(self, xp: Any, w: A, g: A, state: dict[str, A], t: int, share: float) -> None:
        s = Settings(**self._fields, xp=xp, t=t, share=share, rate=share * self.rate)
        if s.weight_decay and not self._kind.decays:
            g = g + s.weight_decay * w
        self._kind.step(s, w, xp.asarray(g), **state)


def stored_type(name: str) -> str:
    """Returns the name that a solver's state is stored under."""
    return "Sgd" if name == "SGD" else name


def _objection(name: str, value: float) -> str | None:
    if name in ("beta1", "beta2") and not 0 <= value < 1:
        return "at least 0 and below 1"
    if name == "gamma" and not value > 0:
        return "above 0"
    return "a number" if math.isnan(value) else None
