"""Triggers: callables that take the trainer and say whether the time has come."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.training.triggers._schedules import (
        IntervalTrigger,
        ManualScheduleTrigger,
        OnceTrigger,
        TimeTrigger,
        _never,  # noqa: F401 (pickled trainers name it here)
        get_trigger,
    )
    from chainerlite.training.triggers._values import (
        BestValueTrigger,
        EarlyStoppingTrigger,
        MaxValueTrigger,
        MinValueTrigger,
    )
else:
    _lazy.defer_imports()

__all__ = [
    "BestValueTrigger",
    "EarlyStoppingTrigger",
    "IntervalTrigger",
    "ManualScheduleTrigger",
    "MaxValueTrigger",
    "MinValueTrigger",
    "OnceTrigger",
    "TimeTrigger",
    "get_trigger",
]
