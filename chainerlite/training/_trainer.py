"""Trainer, the loop that joins an updater, a reporter and extensions."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from chainerlite.reporter import Reporter
from chainerlite.training.extension import Extension
from chainerlite.training.triggers import get_trigger


class _Entry(NamedTuple):
    extension: Any
    trigger: Callable[[Any], bool]
    priority: int
    call_before_training: bool


class Trainer:
    """Runs ``updater.update()`` until ``stop_trigger`` fires, with extensions after each update.

    Whatever is reported during an iteration, by the model or by an extension, goes to
    ``observation``. Extensions write their files into the folder ``out``.
    """

    def __init__(
        self,
        updater: Any,
        stop_trigger: Any = None,
        out: str | os.PathLike[str] = "result",
        extensions: Iterable[Any] | None = None,
    ) -> None:
        self.updater = updater
        self.stop_trigger = get_trigger(stop_trigger)
        self.out = out
        self.observation: dict[str, Any] = {}
        self.reporter = Reporter()
        for name, optimizer in updater.get_all_optimizers().items():
            if optimizer.target is None:
                raise RuntimeError(f"Trainer: call setup(model) on the optimizer {name!r} first")
            self.reporter.add_observer(name, optimizer.target)
            self.reporter.add_observers(name, optimizer.target.namedlinks(skipself=True))
        self._extensions: dict[str, _Entry] = {}
        self._snapshot_elapsed_time = 0.0
        self._started: float | None = None
        self._ended: float | None = None
        updater.connect_trainer(self)
        for extension in extensions or ():
            self.extend(extension)

    @property
    def elapsed_time(self) -> float:
        """The seconds spent training, those before a snapshot included."""
        if self._started is None:
            raise RuntimeError("Trainer.elapsed_time: training has not started")
        now = time.perf_counter() if self._ended is None else self._ended
        return self._snapshot_elapsed_time + now - self._started

    @property
    def is_before_training(self) -> bool:
        """Whether no update has been made yet."""
        return self.updater.iteration == 0

    def extend(
        self,
        extension: Any,
        name: str | None = None,
        trigger: Any = None,
        priority: int | None = None,
        *,
        call_before_training: bool = False,
    ) -> None:
        """Adds an extension. What is not given here is taken from its attributes.

        Those of higher priority run first, and equals in the order in which they were added.
        A name that is taken gets a number: ``validation``, ``validation_1``.
        """
        if not callable(extension) or isinstance(extension, type):
            raise TypeError(f"extend: needs a function or an Extension instance, got {extension!r}")
        names = (getattr(extension, key, None) for key in ("name", "default_name", "__name__"))
        base = name = name or next(filter(None, names), type(extension).__name__)
        if name == "training":
            raise ValueError("extend: the name 'training' is reserved")
        numbers = itertools.count(1)
        while name in self._extensions:
            name = f"{base}_{next(numbers)}"
        if trigger is None:
            trigger = getattr(extension, "trigger", Extension.trigger)
        if priority is None:
            priority = getattr(extension, "priority", Extension.priority)
        entry = _Entry(extension, get_trigger(trigger), priority, call_before_training)
        with contextlib.suppress(AttributeError):  # a bound method takes no attributes
            extension.name = name
        self._extensions[name] = entry

    def get_extension(self, name: str) -> Any:
        if name not in self._extensions:
            raise ValueError(
                f"the trainer has no extension {name!r}, only {list(self._extensions)}"
            )
        return self._extensions[name].extension

    def run(self, show_loop_exception_msg: bool = True) -> None:
        """Trains. The extensions and the updater are finalized however it ends."""
        if self._started is not None:
            raise RuntimeError("Trainer.run: this trainer has already run; make a new one")
        os.makedirs(self.out, exist_ok=True)
        entries = sorted(self._extensions.values(), key=lambda entry: -entry.priority)
        self._started = time.perf_counter()
        with contextlib.ExitStack() as cleanup:  # runs them all, last first, even if one fails
            cleanup.callback(lambda: setattr(self, "_ended", time.perf_counter()))
            cleanup.callback(self.updater.finalize)
            for finalize in reversed(_methods(entries, "finalize")):
                cleanup.callback(finalize)
            for initialize in _methods(entries, "initialize"):
                initialize(self)
            try:
                self._loop(entries)
            except Exception as error:
                self._tell_extensions(entries, error, show_loop_exception_msg)
                raise

    def _loop(self, entries: list[_Entry]) -> None:
        with self.reporter.scope(self.observation):
            for entry in entries:
                if entry.call_before_training:
                    entry.extension(self)
        while not self.stop_trigger(self):
            self.observation = {}
            with self.reporter.scope(self.observation):
                self.updater.update()
                for entry in entries:
                    if entry.trigger(self):
                        entry.extension(self)

    def _tell_extensions(self, entries: list[_Entry], error: Exception, announce: bool) -> None:
        if announce:  # now, as finalizing may take long or hang
            print(f"Training failed, finalizing: {type(error).__name__}: {error}", file=sys.stderr)
        for on_error in _methods(entries, "on_error"):
            try:
                on_error(self, error, error.__traceback__)
            except Exception as second:  # it must not hide the first
                error.add_note(f"An extension's on_error failed as well: {second!r}")

    def serialize(self, serializer: Any) -> None:
        """Saves or loads the updater, the triggers, the extensions and the elapsed time."""
        self.updater.serialize(serializer["updater"])
        _serialize(self.stop_trigger, serializer["stop_trigger"])
        for name, entry in self._extensions.items():
            _serialize(entry.extension, serializer["extensions"][name])
            _serialize(entry.trigger, serializer["extension_triggers"][name])
        running = 0.0 if self._started is None else self.elapsed_time - self._snapshot_elapsed_time
        total = serializer("_snapshot_elapsed_time", self._snapshot_elapsed_time + running)
        self._snapshot_elapsed_time = total - running


def _methods(entries: list[_Entry], name: str) -> list[Callable[..., Any]]:
    return [method for entry in entries if (method := getattr(entry.extension, name, None))]


def _serialize(part: Any, serializer: Any) -> None:
    if hasattr(part, "serialize"):
        part.serialize(serializer)
