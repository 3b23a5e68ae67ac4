"""The training loop: a Trainer runs an updater, and calls extensions when their triggers fire."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.training import extensions, triggers, updaters
    from chainerlite.training._log_reading import load_log
    from chainerlite.training._loop import Loop
    from chainerlite.training._trainer import Trainer
    from chainerlite.training.extension import (
        PRIORITY_EDITOR,
        PRIORITY_READER,
        PRIORITY_WRITER,
        Extension,
        make_extension,
    )
    from chainerlite.training.triggers import IntervalTrigger, get_trigger
    from chainerlite.training.updaters import ParallelUpdater, StandardUpdater, Updater
else:
    _lazy.defer_imports()

__all__ = [
    "PRIORITY_EDITOR",
    "PRIORITY_READER",
    "PRIORITY_WRITER",
    "Extension",
    "IntervalTrigger",
    "Loop",
    "ParallelUpdater",
    "StandardUpdater",
    "Trainer",
    "Updater",
    "extensions",
    "get_trigger",
    "load_log",
    "make_extension",
    "triggers",
    "updaters",
]
