"""The value of a hyperparameter that one schedule or several set, in whichever order they run."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chainerlite.training.extensions._shifts import _Shift


class CombinedShifts:
    """A warm-up holds while it lasts. After it, the decays multiply the ramp that moved last.

    A ramp has values of its own for a range of time. A decay scales its ``init``.
    """

    def __init__(self, shifts: list[_Shift], optimizer: Any, attr: str) -> None:
        self._shifts, self._optimizer, self._attr = shifts, optimizer, attr
        self._warm_ups, self._ramps, self._decays = (
            [shift for shift in shifts if shift._role == role]
            for role in ("warm-up", "ramp", "decay")
        )
        self.are_several = len(shifts) > 1
        self._written: Any = None
        self._warned = False
        for same in self._warm_ups, self._ramps:
            times = {() if shift._role == "warm-up" else tuple(shift._time_range) for shift in same}
            if len(times) < len(same):
                self._refuse("are for the same time; keep one of them")
        self._choose_inits()

    def _choose_inits(self) -> None:
        """A decay with no ``init`` starts where the other schedules leave off."""
        given = [decay._init for decay in self._decays if decay._init is not None]
        ramps = sorted(self._ramps, key=lambda ramp: tuple(ramp._time_range))
        ends = [value for ramp in ramps for value in ramp._value_range[::-1]]
        if any(not any(math.isclose(v, end) for end in ends or given[:1]) for v in given):
            self._refuse("start from different values; give each decay the same init, or none")
        starts = given + ends + [warm_up._value_range[1] for warm_up in self._warm_ups]
        for shift in self._decays + self._warm_ups:
            if shift._init is None:
                is_led = starts and shift._role == "decay"
                shift._init = starts[0] if is_led else getattr(self._optimizer, self._attr)

    def _refuse(self, why: str) -> None:
        names = " and ".join(type(shift).__name__ for shift in self._shifts)
        raise ValueError(f"{names} would undo each other: their schedules of {self._attr!r} {why}")

    def first_value(self) -> float:
        warm_ups = [shift for shift in self._warm_ups if shift._time_range[1]]
        ramps = sorted(self._ramps, key=lambda ramp: tuple(ramp._time_range))
        return (warm_ups + ramps + self._decays + self._warm_ups)[0]._init

    def value(self, iteration: int | None) -> float:
        """``iteration`` is that of the call, in which a warm-up may just have reached its end."""
        for shift in self._warm_ups:
            if _lasts(shift, iteration) or not self.are_several:
                return shift._current_value()
        base, *decays = sorted(self._ramps, key=_recency)[-1:] + self._decays
        value = base._current_value()
        for decay in decays:
            value *= decay._current_value() / decay._init if decay._init else 1
        return value

    def delays(self, shift: _Shift, iteration: int) -> bool:
        """Says whether a warm-up keeps the time of that schedule from starting."""
        others = (each for each in self._warm_ups if each is not shift)
        return any(each._delays_others and _lasts(each, iteration) for each in others)

    def write(self, value: float) -> None:
        setattr(self._optimizer, self._attr, value)
        self._written = getattr(self._optimizer, self._attr)

    def warn_of_others(self, value: float) -> None:
        """What other code has set cannot be combined, as it may be meant for now or for good."""
        found = getattr(self._optimizer, self._attr, None)
        if isinstance(found, float) and found not in (self._written, value) and not self._warned:
            self._warned = True
            warnings.warn(
                f"{type(self._shifts[0]).__name__}: replaces the {self._attr} of {found:g} "
                f"that other code had set with {value:g}; let one of the two set it",
                stacklevel=1,
            )


def _lasts(warm_up: _Shift, iteration: int | None) -> bool:
    t, end = warm_up._t, warm_up._time_range[1]
    return t < end or (t == end and warm_up._moved_at == iteration)


def _recency(ramp: _Shift) -> tuple[float, float, float]:
    """Of two that move at once, the later and shorter leads. Before any does, the first."""
    start, end = ramp._time_range
    return ramp._moved_at, start if ramp._moved_at >= 0 else -start, -end
