"""One step of each of nnabla's solvers, on arrays and in place.

A step is one of the optimizers' formulas, or a function that is called like one. Its ``hp`` has
the fields of the solver's message, and these:

- ``lr``, the learning rate for this step, and ``share``, its ratio to the file's
- ``t``, which counts the parameter's steps from 1
- ``weight_decay``, for a solver that applies it itself
- ``xp``
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from chainerlite._errors import expect_choice
from chainerlite._kernels import updates
from chainerlite.backend._arrays import Array as A, ArrayModule
from chainerlite.nnp import _schema
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._schema import Message

Settings = dict[str, Any]


def _sgdw(hp: Settings, g: A, w: A, v: A) -> None:
    w *= 1 - hp["share"] * _decoupled_decay(hp)
    updates.momentum_sgd_step(hp, g, w, v)


def _decoupled_decay(hp: Settings) -> float:
    return (hp["weight_decay"] or hp["wd"]) if "wd" in hp else 0


def _nesterov(hp: Settings, g: A, w: A, v: A) -> None:
    """Chainer's NesterovAG looks one step further ahead."""
    v *= hp["momentum"]
    v -= hp["lr"] * g
    w += hp["momentum"] * v - hp["lr"] * g


def _lars(hp: Settings, g: A, w: A, v: A) -> None:
    xp, decay, eps = hp["xp"], hp["weight_decay"], hp["eps"]
    size = _norm(xp, w)
    pull = _norm(xp, g) + decay * size
    trust = xp.where(size < eps, 1, hp["coefficient"] * size / (pull + eps * (pull < eps)))
    updates.momentum_sgd_step(hp, (g + decay * w) * trust.astype(w.dtype), w, v)


def _norm(xp: ArrayModule, x: A) -> A:
    return xp.sqrt((x * x).sum(keepdims=True))


def _adadelta(hp: Settings, g: A, w: A, *state: A) -> None:
    step = hp["xp"].zeros_like(w)  # Chainer's has no learning rate
    updates.adadelta(hp, g, step, *state)
    w += hp["lr"] * step


def _adam(hp: Settings, *arrays: A) -> None:
    rate, bounds = hp["lr"] * hp["second"] / hp["first"], None
    if "final_lr" in hp:
        bounds = updates.adabound_bounds(hp["share"] * hp["final_lr"], hp["gamma"] * hp["t"])
    hp.update(eta=1, weight_decay_rate=hp["share"] * _decoupled_decay(hp))
    updates.adam_step(hp, rate, bounds, *arrays)


def _adabelief(hp: Settings, g: A, w: A, *state: A) -> None:
    hp["kept"] = 1
    if hp["weight_decouple"]:
        hp["kept"] -= _decoupled_decay(hp) * (1 if hp["fixed_decay"] else hp["lr"])
    elif hp["weight_decay"]:
        g = g + hp["weight_decay"] * w
    trust = _rectifier(hp["beta2"], hp["t"]) if hp["rectify"] else 1
    updates.adabelief(hp | {"lr": hp["lr"] * (trust or 1), "adapts": trust > 0}, g, w, *state)


def _rectifier(beta2: float, t: int) -> float:
    """Returns RAdam's factor (Liu et al., 2020), or 0 while the variance has too few samples."""
    limit = 2 / (1 - beta2) - 1
    length = limit - 2 * t * beta2**t / (1 - beta2**t)
    if length <= 4:
        return 0
    return math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))


def _lamb(hp: Settings, g: A, w: A, *state: A) -> None:
    """Unlike `optimizers.Lamb`, it holds the weights' norm between two bounds."""
    xp, eps, step = hp["xp"], hp["eps"], w.copy()
    updates.lamb_direction(hp, g, step, *state)
    size, length = _norm(xp, w).clip(hp["gamma_l"], hp["gamma_u"]), _norm(xp, step)
    w -= hp["lr"] * xp.where(length > eps, size / xp.maximum(length, eps), 1) * step


class _Kind(NamedTuple):
    block: str  # of the solver's message
    step: Callable[..., None]
    state: str = ""  # a snapshot's names for the arrays, in the step's order
    stored: str = ""  # nnabla's names for them; "-" if its sign differs
    decays: bool = False  # it applies weight_decay itself, which otherwise joins the gradient


_KINDS = {
    "Sgd": _Kind("sgd_param", updates.sgd_step),
    "SGD": _Kind("sgd_param", updates.sgd_step),
    "SgdW": _Kind("sgdw_param", _sgdw, "v", "-m", decays=True),
    "Momentum": _Kind("momentum_param", updates.momentum_sgd_step, "v", "-m"),
    "Lars": _Kind("lars_param", _lars, "v", "-v", decays=True),
    "Nesterov": _Kind("nesterov_param", _nesterov, "v", "m"),
    "Adadelta": _Kind("adadelta_param", _adadelta, "msg msdx", "e_sqr_grad e_sqr_delta"),
    "Adagrad": _Kind("adagrad_param", updates.adagrad, "h", "v"),
    "AdaBelief": _Kind("adabelief_param", _adabelief, "m v vhat", "mean var s_max", decays=True),
    "RMSprop": _Kind("rmsprop_param", updates.rmsprop, "ms", "v"),
    "RMSpropGraves": _Kind("rmsprop_graves_param", updates.rmsprop_graves, "ms m delta", "n g d"),
    "Adam": _Kind("adam_param", _adam, "m v", "mean var"),
    "AdamW": _Kind("adamw_param", _adam, "m v", "mean var", decays=True),
    "AdaBound": _Kind("adabound_param", _adam, "m v", "mean var"),
    "Adamax": _Kind("adamax_param", updates.adamax, "m u", "m u"),
    "AMSGRAD": _Kind("amsgrad_param", _adam, "m v vhat", "m v v_hat"),
    "AMSBound": _Kind("amsbound_param", _adam, "m v vhat", "m v v_hat"),
    "Lamb": _Kind("lamb_param", _lamb, "m v", "mean var", decays=True),
    "Lion": _Kind("lion_param", updates.lion, "m", "m", decays=True),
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
        if "decay" in fields:  # of a running mean, which the formulas know by Chainer's names
            self._fields.update(rho=fields["decay"], alpha=fields["decay"], eps_inside_sqrt=False)
        self.state_names = self._kind.state.split()
        self.stored = {
            theirs.lstrip("-"): (ours, -1 if theirs[0] == "-" else 1)
            for theirs, ours in zip(self._kind.stored.split(), self.state_names, strict=True)
            if theirs != "s_max" or fields["amsgrad"]
        }

    def step(self, xp: ArrayModule, w: A, g: A, state: dict[str, A], t: int, share: float) -> None:
        hp: Settings = self._fields | {"xp": xp, "t": t, "share": share, "lr": share * self.rate}
        if "beta1" in hp:
            hp = updates.with_moments(hp, t, hp.get("bias_correction", True))
        if hp["weight_decay"] and not self._kind.decays:
            g = g + hp["weight_decay"] * w
        self._kind.step(hp, xp.asarray(g), w, *(state[name] for name in self.state_names))


def stored_type(name: str) -> str:
    """Returns the name that a solver's state is stored under."""
    return "Sgd" if name == "SGD" else name


def _objection(name: str, value: float) -> str | None:
    if name in ("beta1", "beta2") and not 0 <= value < 1:
        return "at least 0 and below 1"
    if name == "gamma" and not value > 0:
        return "above 0"
    return "a number" if math.isnan(value) else None
