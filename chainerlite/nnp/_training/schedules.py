"""The share of its learning rate that a solver uses at each iteration."""

from __future__ import annotations

import math
from collections.abc import Callable

from chainerlite._errors import expect_choice
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._schema import Message

Schedule = Callable[[int], float]


def schedule(solver: Message) -> Schedule:
    expect_choice("solver", "lr_scheduler_type", solver.lr_scheduler_type, *_SCHEDULES)
    share = _SCHEDULES[solver.lr_scheduler_type](solver)
    warmup = solver.linear_warmup_scheduler_param.warmup_iter
    if solver.lr_warmup_scheduler_type != "Linear" or warmup < 1:
        return share
    return lambda i: share(i) * min(1, (i + 1) / warmup)


def _decay(solver: Message) -> Schedule:
    return _powers(solver.lr_decay if solver.lr_decay > 0 else 1, solver.lr_decay_interval)


def _exponential(solver: Message) -> Schedule:
    settings = solver.exponential_scheduler_param
    return _powers(settings.gamma, settings.iter_interval)


def _powers(gamma: float, interval: int) -> Schedule:
    return lambda i: gamma ** (i // max(interval, 1))


def _step(solver: Message) -> Schedule:
    settings = solver.step_scheduler_param
    return lambda i: settings.gamma ** sum(step <= i for step in settings.iter_steps)


def _cosine(solver: Message) -> Schedule:
    length = _length(solver.cosine_scheduler_param)
    return lambda i: (1 + math.cos(math.pi * i / length)) / 2


def _polynomial(solver: Message) -> Schedule:
    if (power := solver.polynomial_scheduler_param.power) == 0:
        return lambda i: 1.0
    length = _length(solver.polynomial_scheduler_param)
    return lambda i: max(1 - i / length, 0) ** power


def _length(settings: Message) -> int:
    if not 1 <= settings.max_iter < math.inf:
        raise NnpError(f"its schedule needs a max_iter of 1 or more, got {settings.max_iter}")
    return int(settings.max_iter)


_SCHEDULES = {
    "": _decay,
    "Exponential": _exponential,
    "Step": _step,
    "Cosine": _cosine,
    "Polynomial": _polynomial,
}
