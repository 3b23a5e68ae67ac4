"""Schedules for a hyperparameter such as ``lr``. Their time is the count of their own calls."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from chainerlite.serializer import _serialize_number
from chainerlite.training._resuming import fresh_resumption
from chainerlite.training.extension import Extension


class _Shift(Extension):
    """Sets the attribute ``attr`` of ``optimizer``, by default the trainer's "main" one."""

    _always_initialize = True

    def __init__(self, attr: str, init: float | None, optimizer: Any) -> None:
        self._attr = attr
        self._init: Any = init
        self._optimizer = optimizer
        self._t = 0
        self._last_value: float | None = None

    def _get_optimizer(self, trainer: Any) -> Any:
        return self._optimizer or trainer.updater.get_optimizer("main")

    def _update_value(self, optimizer: Any, value: float) -> None:
        setattr(optimizer, self._attr, value)
        self._last_value = value

    def _value(self) -> float:
        raise NotImplementedError

    def _first_value(self) -> float:
        return self._init if self._last_value is None else self._last_value

    def initialize(self, trainer: Any) -> None:
        optimizer = self._get_optimizer(trainer)
        attribute = getattr(type(optimizer), self._attr, None)
        is_read_only = isinstance(attribute, property) and attribute.fset is None
        if is_read_only or (self._init is None and not hasattr(optimizer, self._attr)):
            raise AttributeError(
                f"{type(self).__name__}: {type(optimizer).__name__} has no {self._attr!r} to set; "
                f"it has {getattr(optimizer, 'hyperparam', 'no hyperparameters')}"
            )
        if self._init is None:
            self._init = getattr(optimizer, self._attr)
        go_on = functools.partial(self._update_value, optimizer, self._first_value())
        if resumption := fresh_resumption(trainer):
            # Another schedule is to find here what it found when the run began.
            setattr(optimizer, self._attr, self._init)
            resumption.after_initializing.append(go_on)
        else:
            go_on()

    def __call__(self, trainer: Any) -> None:
        self._t += 1
        self._update_value(self._get_optimizer(trainer), self._value())

    def serialize(self, serializer: Any) -> None:
        self._t = serializer("_t", self._t)
        self._last_value = _serialize_number(serializer, "_last_value", self._last_value)


def _limited(value: float, target: float | None, is_growing: bool) -> float:
    """Returns ``target`` once ``value`` has gone past it, away from zero or toward it."""
    if not target:
        return value
    return target if (value / target > 1 if is_growing else value / target < 1) else value


def _expect_not_negative(call: str, name: str, value: float) -> None:
    if value < 0:
        raise ValueError(f"{call}: {name} must be at least 0, got {value}")


class ExponentialShift(_Shift):
    """``init * rate ** t``, as far as ``target``. ``init`` is by default the optimizer's value."""

    def __init__(
        self,
        attr: str,
        rate: float,
        init: float | None = None,
        target: float | None = None,
        optimizer: Any = None,
    ) -> None:
        _expect_not_negative("ExponentialShift", "rate", rate)
        super().__init__(attr, init, optimizer)
        self._rate, self._target = rate, target

    def _value(self) -> float:
        return _limited(self._init * self._rate**self._t, self._target, self._rate > 1)


class StepShift(_Shift):
    """``init * gamma ** (t // step)``, as far as ``target``."""

    def __init__(
        self,
        attr: str,
        gamma: float,
        step: int,
        init: float | None = None,
        target: float | None = None,
        optimizer: Any = None,
    ) -> None:
        super().__init__(attr, init, optimizer)
        self._gamma, self._step, self._target = gamma, step, target

    def _value(self) -> float:
        value = self._init * self._gamma ** (self._t // self._step)
        return _limited(value, self._target, self._gamma > 1)


class InverseShift(_Shift):
    """``init * (1 + gamma * t) ** -power``, as far as ``target``."""

    def __init__(
        self,
        attr: str,
        gamma: float,
        power: float,
        init: float | None = None,
        target: float | None = None,
        optimizer: Any = None,
    ) -> None:
        _expect_not_negative("InverseShift", "gamma", gamma)
        super().__init__(attr, init, optimizer)
        self._gamma, self._power, self._target = gamma, power, target

    def _value(self) -> float:
        value = self._init * (1 + self._gamma * self._t) ** -self._power
        return _limited(value, self._target, self._power < 0)


class PolynomialShift(_Shift):
    """``init * (1 - t / max_count) ** rate``, as far as ``target`` or 0."""

    def __init__(
        self,
        attr: str,
        rate: float,
        max_count: int,
        init: float | None = None,
        target: float | None = None,
        optimizer: Any = None,
    ) -> None:
        super().__init__(attr, init, optimizer)
        self._rate, self._max_count, self._target = rate, max_count, target

    def _value(self) -> float:
        left = max(1 - self._t / self._max_count, 0)
        if left == 0 and self._rate < 0 and self._target is not None:
            return self._target
        return _limited(self._init * left**self._rate, self._target, self._rate <= 0)


class LinearShift(_Shift):
    """Goes from one end of ``value_range`` to the other while ``t`` is within ``time_range``."""

    def __init__(
        self,
        attr: str,
        value_range: tuple[float, float],
        time_range: tuple[float, float],
        optimizer: Any = None,
    ) -> None:
        super().__init__(attr, value_range[0], optimizer)
        self._value_range, self._time_range = value_range, time_range

    def _first_value(self) -> float:
        return self._value() if self._last_value is None else self._last_value

    def _value(self) -> float:
        (first, last), (start, end) = self._value_range, self._time_range
        if not start < self._t < end:
            return first if self._t <= start else last
        return first + (self._t - start) / (end - start) * (last - first)


class MultistepShift(_Shift):
    """Multiplies ``init`` by ``gamma`` each time that ``t`` reaches one of ``step_value``."""

    def __init__(
        self,
        attr: str,
        gamma: float,
        step_value: Sequence[int],
        init: float | None,
        optimizer: Any = None,
    ) -> None:
        super().__init__(attr, init, optimizer)
        self._gamma, self._step_value = gamma, list(step_value)
        self._current_step = 0

    def _first_value(self) -> float:
        return self._init * self._gamma**self._current_step

    def _value(self) -> float:
        if (coming := self._step_value[self._current_step :]) and self._t >= coming[0]:
            self._current_step += 1
        return self._first_value()

    def serialize(self, serializer: Any) -> None:
        self._t = serializer("_t", self._t)
        self._current_step = serializer("_current_step", self._current_step)


class WarmupShift(_Shift):
    """Goes from ``warmup_start`` to ``init`` in ``warmup_iter`` calls, and then sets nothing."""

    def __init__(
        self,
        attr: str,
        warmup_start: float | None,
        warmup_iter: int,
        init: float,
        optimizer: Any = None,
    ) -> None:
        super().__init__(attr, warmup_start, optimizer)
        self._warmup_iter, self._end = warmup_iter, init

    def _value(self) -> float:
        if self._t >= self._warmup_iter:
            return self._end
        return (
            self._t * self._end + (self._warmup_iter - self._t) * self._init
        ) / self._warmup_iter

    def _first_value(self) -> float:
        return self._value() if self._t else self._init

    def __call__(self, trainer: Any) -> None:
        if self._t < self._warmup_iter:
            super().__call__(trainer)
        else:  # another schedule may have taken over
            self._t += 1

    def serialize(self, serializer: Any) -> None:
        self._t = serializer("_t", self._t)
