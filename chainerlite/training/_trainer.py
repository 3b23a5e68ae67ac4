"""Trainer, the loop that joins an updater, a reporter and extensions."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Self

from chainerlite.reporter import Reporter
from chainerlite.serializer import Deserializer, _is_in_memory, _serialize_json, _serialize_part
from chainerlite.training import _resuming, _scalars
from chainerlite.training._signals import HeldSignals
from chainerlite.training.extension import Extension
from chainerlite.training.triggers._schedules import get_trigger, has_ended
from chainerlite.training.updaters import _observe
from chainerlite.utils import _console
from chainerlite.utils._files import remove_leftovers


class _Entry:
    """An extension and when to call it. Scripts assign to these."""

    extension: Any
    trigger: Callable[[Any], bool]
    priority: int
    call_before_training: bool

    def __new__(cls, *values: Any) -> Self:  # which is how older pickles give them
        entry = super().__new__(cls)
        vars(entry).update(zip(_Entry.__annotations__, values, strict=False))
        return entry


class Trainer:
    """Runs ``updater.update()`` until ``stop_trigger`` fires, with extensions after each update.

    Whatever is reported during an iteration, by the model or by an extension, goes to
    ``observation``. Extensions write their files into the folder ``out``.
    ``average_repeats`` is that of the `Reporter`.
    """

    # The extensions that have yet to have their turn in this iteration. None once the stop
    # trigger has had its turn too. A snapshot holds them, so it can be taken at any point.
    _waiting: deque[str] | None = None
    _is_looping = False
    _turn: int | None = None  # numbers the iteration while extensions and triggers are asked
    _resumption: _resuming.Resumption | None = None
    _settings_at_start: _resuming.Settings = {}  # noqa: RUF012 (replaced, never edited)
    _settings_when_made: _resuming.Settings | None = None  # until `run`, they are the former

    def __init__(
        self,
        updater: Any,
        stop_trigger: Any = None,
        out: str | os.PathLike[str] = "result",
        extensions: Iterable[Any] | None = None,
        *,
        average_repeats: bool = False,
    ) -> None:
        self.updater = updater
        self.stop_trigger = get_trigger(stop_trigger)
        self.out = out
        self.observation: dict[str, Any] = {}
        self.reporter = Reporter(average_repeats=average_repeats)
        self._observe_models()
        self._extensions: dict[str, _Entry] = {}
        self._snapshot_elapsed_time = 0.0
        self._started: float | None = None
        self._ended: float | None = None
        self._settings_at_start = _resuming.read_settings(updater)
        updater.connect_trainer(self)
        for extension in extensions or ():
            self.extend(extension)

    def _observe_models(self) -> None:
        """A link that has a name with the reporter keeps it, as the script may have chosen it."""
        models = Reporter()
        for name, optimizer in self.updater.get_all_optimizers().items():
            if optimizer.target is None:
                raise RuntimeError(f"Trainer: call setup(model) on the optimizer {name!r} first")
            _observe(models, name, optimizer.target)
        self.reporter._add_missing_observers(models)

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
        return _resuming.iteration_of(self) == 0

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
                f"the trainer has no extension {name!r}, only {list(self._extensions)}; "
                "add it with trainer.extend"
            )
        return self._extensions[name].extension

    def run(self, show_loop_exception_msg: bool = True) -> None:
        """Trains. The extensions and the updater are finalized however it ends."""
        if self._started is not None:
            raise RuntimeError("Trainer.run: this trainer has already run; make a new one")
        os.makedirs(self.out, exist_ok=True)
        remove_leftovers(self.out)
        names = sorted(self._extensions, key=lambda name: -self._extensions[name].priority)
        entries = [self._extensions[name] for name in names]
        self._observe_models()  # with any layers that were assigned since
        _resuming.note_the_start(self)
        self._started = time.perf_counter()
        with contextlib.ExitStack() as cleanup:  # runs them all, last first, even if one fails
            savers = _methods(entries, "_lite_on_signal")
            sharers = _methods(entries, "_lite_share_signal")
            signals = cleanup.enter_context(HeldSignals(bool(savers), sharers))
            cleanup.callback(self._note_the_end)
            cleanup.callback(self.updater.finalize)
            for finalize in reversed(_methods(entries, "finalize")):
                cleanup.callback(finalize)
            self._initialize_extensions(entries)
            try:
                self._loop(names, signals)
            except Exception as error:
                self._tell_extensions(entries, error, show_loop_exception_msg)
                raise
            for save in savers if signals.should_stop() else ():
                save(self)

    def _note_the_end(self) -> None:
        self._ended, self._is_looping, self._turn = time.perf_counter(), False, None

    def _initialize_extensions(self, entries: list[_Entry]) -> None:
        for autoload in _methods(entries, "_lite_autoload"):
            autoload(self)
        with _resuming.initializing(self):
            for entry in entries:
                # As in Chainer, not one that will never be called again. But a schedule has to
                # put its last value back.
                if not _is_over(entry) or getattr(entry.extension, "_always_initialize", False):
                    for initialize in _methods([entry], "initialize"):
                        initialize(self)

    def _loop(self, names: list[str], signals: HeldSignals) -> None:
        self._is_looping = True
        if self._waiting is None:
            first = [name for name in names if self._extensions[name].call_before_training]
            self.observation, self._turn = {}, None
            self._waiting = deque(first if self.is_before_training else ())
        turns = itertools.count((self._turn or _resuming.iteration_of(self)) + 1)
        # If it is shared with an extension, its answer may be for a shorter run than this one.
        has_answered = getattr(self.stop_trigger, "_answered_in", -1) == self._turn
        with self.reporter.scope(self.observation):  # what a snapshot's iteration had left to do
            self._call_waiting(unconditionally=self.is_before_training)
        if self._should_stop() and not has_answered:
            return
        if self._resumption is not None and has_ended(self.stop_trigger, self):
            return
        for turn in turns:
            self.observation, self._turn = {}, None
            with self.reporter.scope(self.observation):
                self.updater.update()
                self._waiting, self._turn = deque(names), turn
                self._call_waiting()
            if signals.should_stop() or self._should_stop():
                return

    def _call_waiting(self, unconditionally: bool = False) -> None:
        while self._waiting:
            entry = self._extensions[name := self._waiting.popleft()]
            try:
                if unconditionally or entry.trigger(self):
                    entry.extension(self)
                elif hasattr(entry.extension, "_lite_accumulate") and not _is_over(entry):
                    entry.extension._lite_accumulate(self)
            except BaseException:
                if getattr(entry.extension, "_lite_may_repeat", False):  # in a resumed run
                    self._waiting.appendleft(name)
                raise

    def _should_stop(self) -> bool:
        self._waiting = None
        return self.stop_trigger(self)

    def _tell_extensions(self, entries: list[_Entry], error: Exception, announce: bool) -> None:
        if announce:  # now, as finalizing may take long or hang
            news = f"Training failed, finalizing: {type(error).__name__}: {error}\n"
            _console.write(sys.stderr, news)
        for on_error in _methods(entries, "on_error"):
            try:
                on_error(self, error, error.__traceback__)
            except Exception as second:  # it must not hide the first
                error.add_note(f"An extension's on_error failed as well: {second!r}")

    def serialize(self, serializer: Any) -> None:
        """Saves or loads the updater, the triggers, the extensions and the elapsed time.

        Under ``_lite`` is the rest of what a resumed run needs to be the same as an unbroken one.
        """
        for view in _methods(list(self._extensions.values()), "_lite_view"):
            serializer = view(serializer)  # one rank's part of a whole job's file
        version = _resuming.serialize_version(extras := serializer["_lite"])
        self.updater.serialize(serializer["updater"])
        _serialize_part(self.stop_trigger, serializer["stop_trigger"])
        for name, entry in self._extensions.items():
            _serialize_part(entry.extension, serializer["extensions"][name])
            _serialize_part(entry.trigger, serializer["extension_triggers"][name])
        running = 0.0 if self._started is None else self.elapsed_time - self._snapshot_elapsed_time
        total = serializer("_snapshot_elapsed_time", self._snapshot_elapsed_time + running)
        self._snapshot_elapsed_time = total - running
        if not version:
            return
        self._serialize_iteration(extras)
        models = {name: each.target for name, each in self.updater.get_all_optimizers().items()}
        waiting = [self._extensions[name].extension for name in self._waiting or ()]
        wanted = any(getattr(extension, "_reads_gradients", False) for extension in waiting)
        _resuming.serialize_gradients(models, extras["gradients"], wanted)
        _resuming.serialize_carried(models, extras["carried"])
        _resuming.serialize_run(self, extras, version)

    def _serialize_iteration(self, serializer: Any) -> None:
        """Saves or loads how far the current iteration has come."""
        if _is_in_memory(serializer):
            kept = self._waiting, self.observation, self._turn
            self._waiting, self.observation, self._turn = serializer("iteration", kept)
            return

        def restore(state: dict[str, Any] | None) -> None:
            if self._is_looping:
                return  # an extension is rolling the run back, and its iteration goes on
            self._waiting = None
            if state is not None:
                self._waiting = deque(name for name in state["waiting"] if name in self._extensions)
                self.observation = _scalars.decode(state["observation"])
                self._turn = None if state["turn"] is None else int(state["turn"])

        saved = None
        if self._waiting is not None and not isinstance(serializer, Deserializer):
            observation = _scalars.encode(self.observation)
            saved = {"waiting": list(self._waiting), "observation": observation, "turn": self._turn}
        _serialize_json(serializer, "iteration", saved, restore)


def _is_over(entry: _Entry) -> bool:
    return getattr(entry.trigger, "finished", False)


def _methods(entries: list[_Entry], name: str) -> list[Callable[..., Any]]:
    return [method for entry in entries if (method := getattr(entry.extension, name, None))]
