"""Schedules for a hyperparameter such as ``lr``. Their time is the count of their own calls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from chainerlite._io.state import State, Stored
from chainerlite.optimizer import Hyperparameter, Optimizer
from chainerlite.serializers._foreign import is_pytorchs_optimizer
from chainerlite.training._resuming import fresh_resumption, iteration_of
from chainerlite.training._trainer import Trainer
from chainerlite.training.extension import Extension, _extensions_of
from chainerlite.training.extensions._combined_shifts import CombinedShifts


class _Shift(Extension):
    """Sets the attribute ``attr`` of ``optimizer``, by default the trainer's "main" one."""

    _initializes_when_finished = True
    _value_keys: tuple[str, ...] = ("_last_value",)  # what a file holds beside the time
    _role = "decay"  # in `CombinedShifts`, where a "ramp" and a "warm-up" have these three
    _value_range: tuple[Any, float]
    _time_range: tuple[float, float]
    _moved_at = -1  # the last iteration in which it was called within its time
    _combined: CombinedShifts | None = None
    _called_at: int | None = None
    _delays_others = False

    def __init__(self, attr: str, init: float | None, optimizer: Any) -> None:
        self._attr = attr
        self._init: Any = init
        self._optimizer = optimizer
        self._t = 0
        self._last_value: float | None = None

    def _get_optimizer(self, trainer: Trainer) -> Any:
        return self._optimizer or trainer.updater.get_optimizer("main")

    def _value(self) -> float:
        raise NotImplementedError

    def _current_value(self) -> float:
        return self._init if self._last_value is None else self._last_value

    def _update_value(self, optimizer: Any, value: float) -> None:
        self._last_value = value
        if self._combined is None:  # it is being called by hand, and was not initialized
            setattr(optimizer, self._attr, value)
            return
        value = self._combined.value(self._called_at)
        self._combined.warn_of_others(value)
        self._combined.write(value)

    def initialize(self, trainer: Trainer) -> None:
        optimizer = self._get_optimizer(trainer)
        self._expect_settable(optimizer)
        shifts = self._of_one_value(trainer, optimizer)
        combined = CombinedShifts(shifts, optimizer, self._attr)
        for shift in shifts:
            shift._combined = combined
        self._last_value = self._current_value()

        def go_on() -> None:
            assert self._combined is not None  # that of the last to be initialized
            self._combined.write(self._combined.value(iteration_of(trainer)))

        if (resumption := fresh_resumption(trainer)) and trainer._is_initializing:
            # Another extension is to find here what it found when the run began.
            setattr(optimizer, self._attr, combined.first_value())
            resumption.after_initializing.append(go_on)
        else:
            go_on()

    def _expect_settable(self, optimizer: Any) -> None:
        if is_pytorchs_optimizer(optimizer):
            raise TypeError(
                f"{type(self).__name__}: needs chainerlite's optimizer, got PyTorch's; step one of "
                "its own schedulers, and name that in the Loop's state"
            )
        attribute = getattr(type(optimizer), self._attr, None)
        is_read_only = isinstance(attribute, property) and attribute.fset is None
        must_have_it = self._init is None or isinstance(optimizer, Optimizer | Hyperparameter)
        if is_read_only or (must_have_it and not hasattr(optimizer, self._attr)):
            known = getattr(optimizer, "hyperparam", optimizer)
            raise AttributeError(
                f"{type(self).__name__}: {type(optimizer).__name__} has no {self._attr!r} to set; "
                f"it has {known if isinstance(known, Hyperparameter) else 'no hyperparameters'}"
            )

    def _of_one_value(self, trainer: Trainer, optimizer: Any) -> list[_Shift]:
        """Returns the trainer's schedules that set what this one does, with this one."""
        named = [each for each in _extensions_of(trainer, _Shift) if each._attr == self._attr]
        shifts = [s for s in named if _holder(s._get_optimizer(trainer)) is _holder(optimizer)]
        return list(dict.fromkeys([*shifts, self]))

    def __call__(self, trainer: Trainer) -> None:
        self._advance(trainer)
        self._update_value(self._get_optimizer(trainer), self._value())

    def _is_delayed(self, trainer: Trainer) -> bool:
        return self._combined is not None and self._combined.delays(self, iteration_of(trainer))

    def _advance(self, trainer: Trainer) -> None:
        self._called_at = iteration_of(trainer)
        if self._is_delayed(trainer):
            return
        self._t += 1
        if self._role != "decay" and self._time_range[0] <= self._t <= self._time_range[1]:
            self._moved_at = self._called_at

    def _state_to_save(self) -> State:
        moved = {} if self._role == "decay" else {"_lite_moved_at": self._moved_at}
        return {"_t": self._t, **moved, **{key: getattr(self, key) for key in self._value_keys}}

    def _state_to_load(self, stored: Stored) -> State:
        loaded = {key: stored.number(key, getattr(self, key)) for key in self._value_keys}
        loaded["_t"] = t = stored.read("_t", self._t)
        if self._role != "decay":
            start, end = self._time_range
            usual = int(min(t, end)) if t >= start else -1  # as if called in every iteration
            loaded["_moved_at"] = stored.optional("_lite_moved_at", usual)
        if (combined := self._combined) is not None:  # the load comes after `initialize`
            stored.then(lambda: combined.write(combined.value(None)))
        return loaded


def _holder(optimizer: Any) -> Any:
    return getattr(optimizer, "hyperparam", optimizer)


def _limited(value: float, target: float | None, is_growing: bool) -> float:
    """Returns ``target`` once ``value`` has gone past it, away from zero or toward it."""
    if not target:
        return value
    return target if (value / target > 1 if is_growing else value / target < 1) else value


def _expect_not_negative(call: str, name: str, value: float) -> None:
    if value < 0:
        raise ValueError(f"{call}: {name} must be at least 0, got {value}")


class ExponentialShift(_Shift):
    """Multiplies a hyperparameter by ``rate`` at each call: ``value = init * rate ** t``.

    ``t`` counts the calls, which come after every iteration unless `Trainer.extend` is given a
    trigger such as ``(1, "epoch")``.

    Args:
        attr: The hyperparameter's name, such as "lr", or "alpha" for Adam.
        rate: The factor, at least 0.
        init: The value at ``t = 0``. With None it is the optimizer's when the run starts.
        target: A limit at which the value stays once it gets there, or None for no limit.
        optimizer: The one to change. With None it is the updater's "main" one.

    >>> optimizer = chainer.optimizers.SGD(lr=0.8).setup(L.Linear(1, 1))
    >>> halving = chainer.training.extensions.ExponentialShift("lr", 0.5, target=0.15)
    >>> with chainer.training.Loop(None, optimizer, (4, "epoch"), extensions=[halving]) as loop:
    ...     [optimizer.lr for epoch in loop]
    [0.8, 0.4, 0.2, 0.15]
    """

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
    """Multiplies a hyperparameter by ``gamma`` every ``step`` calls.

    The value is ``init * gamma ** (t // step)``, where ``t`` counts the calls, by default one in
    each iteration.

    Args:
        attr: The hyperparameter's name, such as "lr".
        init, target, optimizer: The first value, the limit and the optimizer, as for
            `ExponentialShift`.
    """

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
    """Lets a hyperparameter decay as a power of time: ``init * (1 + gamma * t) ** -power``.

    ``t`` counts the calls, by default one in each iteration.

    Args:
        attr: The hyperparameter's name, such as "lr".
        gamma: The scale of time, at least 0. The value has fallen by ``2 ** power`` after
            ``1 / gamma`` calls.
        power: The exponent. A negative one makes the value grow.
        init, target, optimizer: The first value, the limit and the optimizer, as for
            `ExponentialShift`.
    """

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
    """Brings a hyperparameter down to 0 along a polynomial, in ``max_count`` calls.

    The value is ``init * max(1 - t / max_count, 0) ** rate``, where ``t`` counts the calls, by
    default one in each iteration.

    Args:
        attr: The hyperparameter's name, such as "lr".
        rate: The exponent. 1 gives a straight line.
        init, target, optimizer: The first value, the limit and the optimizer, as for
            `ExponentialShift`.
    """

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


class CosineShift(_Shift):
    """Takes a hyperparameter from ``init`` to ``target`` along half a cosine, and leaves it there.

    With ``t`` the count of calls, by default one in each iteration::

        value = target + (init - target) * (1 + cos(pi * min(t / max_count, 1))) / 2

    This is the cosine annealing of Loshchilov and Hutter (2017), without restarts.

    Args:
        attr: The hyperparameter's name, such as "lr", or "alpha" for Adam.
        max_count: How many calls it takes, above 0.
        init, optimizer: The first value and the optimizer, as for `ExponentialShift`.
    """

    def __init__(
        self,
        attr: str,
        max_count: int,
        init: float | None = None,
        target: float = 0.0,
        optimizer: Any = None,
    ) -> None:
        if not max_count > 0:
            raise ValueError(f"CosineShift: max_count must be above 0, got {max_count}")
        super().__init__(attr, init, optimizer)
        self._max_count, self._target = max_count, target

    def _value(self) -> float:
        share = (1 + math.cos(math.pi * min(self._t / self._max_count, 1))) / 2
        return self._init * share + self._target * (1 - share)


class LinearShift(_Shift):
    """Moves a hyperparameter along a straight line between two values, during a range of time.

    With ``t`` the count of calls, by default one in each iteration::

        value = first + (last - first) * clip((t - start) / (end - start), 0, 1)

    Args:
        attr: The hyperparameter's name, such as "lr".
        value_range: ``(first, last)``. The first holds from the start of the run.
        time_range: ``(start, end)``, in calls.
        optimizer: The one to change. With None it is the updater's "main" one.
    """

    _role = "ramp"

    def __init__(
        self,
        attr: str,
        value_range: tuple[float, float],
        time_range: tuple[float, float],
        optimizer: Any = None,
    ) -> None:
        super().__init__(attr, value_range[0], optimizer)
        self._value_range, self._time_range = value_range, time_range

    def _current_value(self) -> float:
        return self._value() if self._last_value is None else self._last_value

    def _value(self) -> float:
        (first, last), (start, end) = self._value_range, self._time_range
        if not start < self._t < end:
            return first if self._t <= start else last
        return first + (self._t - start) / (end - start) * (last - first)


class MultistepShift(_Shift):
    """Multiplies a hyperparameter by ``gamma`` at each of some points in time.

    The value is ``init * gamma ** sum(step <= t for step in step_value)``, where ``t`` counts the
    calls, by default one in each iteration.

    Args:
        attr: The hyperparameter's name, such as "lr".
        step_value: The points, in calls.
        init, optimizer: The first value and the optimizer, as for `ExponentialShift`.
    """

    _value_keys = ("_current_step",)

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

    def _current_value(self) -> float:
        return self._init * self._gamma**self._current_step

    def _value(self) -> float:
        self._current_step = sum(step <= self._t for step in self._step_value)
        return self._current_value()


class WarmupShift(_Shift):
    """Raises a hyperparameter along a straight line at the start of a run, and then leaves it.

    With ``t`` the count of calls, by default one in each iteration, up to ``warmup_iter``::

        value = warmup_start + (init - warmup_start) * t / warmup_iter

    Until then it holds against any other schedule of the same value.

    Args:
        attr: The hyperparameter's name, such as "lr", or "alpha" for Adam.
        warmup_start: The value at ``t = 0``. With None it is the optimizer's when the run starts.
        warmup_iter: How many calls the warm-up takes.
        init: The value at its end, from which training proper starts.
        optimizer: The one to change. With None it is the updater's "main" one.
        delays_others: Start the time of the other schedules at the end of the warm-up. Otherwise it
            runs from the start, and they take over part of the way along.
    """

    _role = "warm-up"
    _value_keys = ()

    def __init__(
        self,
        attr: str,
        warmup_start: float | None,
        warmup_iter: int,
        init: float,
        optimizer: Any = None,
        *,
        delays_others: bool = False,
    ) -> None:
        super().__init__(attr, warmup_start, optimizer)
        self._warmup_iter, self._end, self._delays_others = warmup_iter, init, delays_others

    _value_range = property(lambda self: (self._init, self._end))
    _time_range = property(lambda self: (0, self._warmup_iter))

    def _value(self) -> float:
        if self._t >= self._warmup_iter:
            return self._end
        left = self._warmup_iter - self._t
        return (self._t * self._end + left * self._init) / self._warmup_iter

    def _current_value(self) -> float:
        return self._value() if self._t or not self._warmup_iter else self._init

    def __call__(self, trainer: Trainer) -> None:
        self._advance(trainer)
        # One call after its end, it hands over to a schedule that may not be called for long.
        hands_over = self._combined is not None and self._combined.are_several
        if self._t <= self._warmup_iter + hands_over:
            self._update_value(self._get_optimizer(trainer), self._value())
