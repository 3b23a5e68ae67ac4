"""Trainer, the loop that joins an updater, a reporter and extensions."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from chainerlite._io import console
from chainerlite._io.state import Json, State, Stateful, Stored
from chainerlite._migrations import OnceATuple
from chainerlite.reporter import Reporter
from chainerlite.reporter._metrics import is_evaluated
from chainerlite.training import _identity, _resuming, _scalars
from chainerlite.training._counters import Counters, checked_counters
from chainerlite.training._folder import Folder
from chainerlite.training._transients import Carried, Gradients
from chainerlite.training._turns import Turns
from chainerlite.training.extension import Extension
from chainerlite.training.triggers._schedules import Trigger, get_trigger
from chainerlite.training.updaters import _observe

_PLAIN = Extension()


class _Entry(OnceATuple):
    """An extension and when to call it. Scripts assign to these."""

    extension: Any
    trigger: Callable[[Trainer], bool]
    priority: int
    call_before_training: bool

    @property
    def hooks(self) -> Extension:
        """The extension, or for a plain callable one that asks for nothing."""
        return self.extension if isinstance(self.extension, Extension) else _PLAIN

    @property
    def is_over(self) -> bool:
        return getattr(self.trigger, "finished", False)


class Trainer(Stateful):
    """Calls ``updater.update()`` until ``stop_trigger`` fires, with extensions after each update.

    Whatever is reported during an iteration, by the model or by an extension, goes to the
    dictionary ``observation``, which starts empty in each. The `Reporter` in ``reporter`` knows
    each optimizer's model by that optimizer's name, so a loss arrives as ``main/loss`` and a
    layer's value as ``main/predictor/l1/...``.

    Args:
        updater: What takes the steps, such as a `StandardUpdater`.
        stop_trigger: When to stop: a pair such as ``(20, "epoch")``, or a trigger. With None
            training never stops.
        out: The folder for the extensions' files. Those that an earlier run left there are first
            moved into a subfolder.
        extensions: Extensions to add at once, each with its own defaults.
        average_repeats: Average the values of a key that is reported several times in one
            iteration. Otherwise the last one stays.

    >>> from chainerlite import training
    >>> examples = chainer.datasets.TupleDataset(np.eye(4, dtype=np.float32), np.arange(4))
    >>> optimizer = chainer.optimizers.SGD().setup(L.Classifier(L.Linear(4)))
    >>> updater = training.StandardUpdater(chainer.iterators.SerialIterator(examples, 2), optimizer)
    >>> trainer = training.Trainer(updater, (3, "epoch"))
    >>> trainer.run()
    >>> updater.iteration, sorted(trainer.observation)
    (6, ['main/accuracy', 'main/loss'])
    """

    # The extensions that have yet to have their turn in this iteration. None once the stop
    # trigger has had its turn too. A snapshot holds them, so it can be taken at any point.
    _waiting: deque[str] | None = None
    _is_looping = False
    _turn: int | None = None  # numbers the iteration while extensions and triggers are asked
    _run = _identity.UNKNOWN  # the identity, which its snapshots hold
    _counters: Counters | None = None
    _saved_counters: dict[str, Any] = {}  # noqa: RUF012 (replaced, never edited)
    _folder: Folder | None = None  # during `run`
    _resumed_at: int | None = None  # the iteration of the snapshot that was loaded
    _resumed_the_latest = False  # autoload found none that is later
    _resumption: _resuming.Resumption | None = None
    _settings_at_start: _resuming.Settings = {}  # noqa: RUF012 (replaced, never edited)
    _settings_when_made: _resuming.Settings | None = None  # until `run`, they are the former
    _is_initializing = False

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

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_folder": None, "_counters": None}

    @property
    def elapsed_time(self) -> float:
        """The seconds spent training, with those before the snapshot that the run resumed from.

        Before `run` it raises RuntimeError.
        """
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
        """Adds an extension, which is called as ``extension(trainer)`` when its trigger fires.

        An argument that is None is taken from the extension's attribute of that name. A plain
        function runs in every iteration, at ``PRIORITY_READER``.

        Args:
            extension: An `Extension`, or any function of the trainer.
            name: What `get_extension` and snapshots know it by. By default its ``name``, its
                ``default_name``, or that of its function or class. A name that is taken gets a
                number, as in ``validation_1``.
            trigger: When to call it: a pair such as ``(100, "iteration")``, or a trigger.
            priority: Those of higher priority run first, and equals in the order in which they were
                added.
            call_before_training: Also call it once before the first update, whatever its trigger.
        """
        if not callable(extension) or isinstance(extension, type):
            raise TypeError(f"extend: needs a function or an Extension instance, got {extension!r}")
        if isinstance(extension, Trigger):
            warnings.warn(
                f"extend: {type(extension).__name__} is a trigger, and does nothing as an "
                "extension; give it as the stop_trigger, or as the trigger of an extension",
                stacklevel=2,
            )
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
        """Returns the extension that was added under ``name``, or raises ValueError."""
        if name not in self._extensions:
            raise ValueError(
                f"the trainer has no extension {name!r}, only {list(self._extensions)}; "
                "add it with trainer.extend"
            )
        return self._extensions[name].extension

    def run(self, show_loop_exception_msg: bool = True) -> None:
        """Trains until the stop trigger fires. A trainer runs only once.

        It first calls each extension's ``initialize``. After an exception it calls their
        ``on_error`` and raises it again. The extensions and the updater are finalized however the
        run ends.

        Args:
            show_loop_exception_msg: Print an exception's message on standard error at once, since
                finalizing may take long.
        """
        with self._running(show_loop_exception_msg) as turns:
            goes_on = turns.catch_up()
            while goes_on:
                with turns.next_iteration():
                    self.updater.update()
                    turns.call_extensions()
                goes_on = turns.should_go_on()

    @contextlib.contextmanager
    def _running(self, show_loop_exception_msg: bool) -> Iterator[Turns]:
        """A block for the loop itself."""
        if self._started is not None:
            raise RuntimeError("Trainer.run: this trainer has already run; make a new one")
        folder = Folder(self)
        with contextlib.ExitStack() as cleanup:  # runs them all, last first, even if one fails
            cleanup.enter_context(folder.held())
            self._folder = folder
            cleanup.callback(setattr, self, "_folder", None)
            turns = self._start(cleanup)
            folder.survey()
            try:
                yield turns
            except Exception as error:
                self._tell_extensions(turns.entries, error, show_loop_exception_msg)
                raise
            turns.stop_for_any_signal()

    def _start(self, cleanup: contextlib.ExitStack) -> Turns:
        if self._resumed_at is None:  # it may be one of several copies of a trainer
            self._run = _identity.new_run()
        turns = Turns(self)
        self._observe_models()  # with any layers that were assigned since
        _resuming.note_the_start(self)
        self._started = time.perf_counter()
        cleanup.enter_context(turns.signals)
        cleanup.callback(self._note_the_end)
        cleanup.callback(self.updater.finalize)
        for finalize in reversed(_methods(turns.entries, "finalize")):
            cleanup.callback(finalize)
        self._initialize_extensions(turns.entries)
        self._counters = Counters(self)
        self._counters.resume(self._saved_counters)
        return turns

    def _note_the_end(self) -> None:
        self._ended, self._is_looping, self._turn = time.perf_counter(), False, None

    def _initialize_extensions(self, entries: list[_Entry]) -> None:
        for entry in entries:
            entry.hooks._load_before_initializing(self)
        with _resuming.initializing(self):
            for entry in entries:
                # As in Chainer, not one that will never be called again. But a schedule has to
                # put its last value back.
                if not entry.is_over or entry.hooks._initializes_when_finished:
                    for initialize in _methods([entry], "initialize"):
                        initialize(self)

    def _tell_extensions(self, entries: list[_Entry], error: Exception, announce: bool) -> None:
        if announce:  # now, as finalizing may take long or hang
            news = f"Training failed, finalizing: {type(error).__name__}: {error}\n"
            console.write(sys.stderr, news)
        for on_error in _methods(entries, "on_error"):
            try:
                on_error(self, error, error.__traceback__)
            except Exception as second:  # it must not hide the first
                error.add_note(f"An extension's on_error failed as well: {second!r}")

    def _state_to_save(self) -> State:
        """Under ``_lite`` is what Chainer does not save, and an exact resume needs."""
        entries, iteration = self._extensions.items(), None
        if self._waiting is not None:
            seen = self.observation
            if not self._waiting:  # an evaluation's metric may be large, and a trigger needs none
                seen = {key: value for key, value in seen.items() if not is_evaluated(key, seen)}
            iteration = {
                "waiting": list(self._waiting),
                "observation": _scalars.encode(seen),
                "turn": self._turn,
            }
        is_read = any(self._extensions[name].hooks._reads_gradients for name in self._waiting or ())
        gradients = {
            f"{name}/": Gradients(optimizer.target)
            for name, optimizer in self.updater.get_all_optimizers().items()
            if is_read or getattr(optimizer, "_has_unused_gradients", False)
        }
        return {
            "updater/": self.updater,
            "stop_trigger/": self.stop_trigger,
            "extensions/": {f"{name}/": entry.extension for name, entry in entries},
            "extension_triggers/": {f"{name}/": entry.trigger for name, entry in entries},
            "_snapshot_elapsed_time": self._snapshot_elapsed_time + self._seconds_of_this_run(),
            "_lite/": {
                "version": _resuming.FORMAT,
                "run": self._run,
                "counters": Json(
                    self._counters.record() if self._counters else self._saved_counters
                ),
                "iteration": Json(iteration),
                "gradients/": gradients,
                "carried/": Carried(_resuming.models_of(self.updater)),
                **_resuming.run_to_save(self),
            },
        }

    def _seconds_of_this_run(self) -> float:
        return 0.0 if self._started is None else self.elapsed_time - self._snapshot_elapsed_time

    def _state_to_load(self, stored: Stored) -> State:
        for entry in self._extensions.values():
            stored = stored.through(entry.hooks._view_of_snapshot(stored.source))
        version = _resuming.format_of(own := stored["_lite"])
        stored["updater"].load(self.updater)
        stored["stop_trigger"].load(self.stop_trigger)
        for name, entry in self._extensions.items():
            stored["extensions"][name].load(entry.extension)
            stored["extension_triggers"][name].load(entry.trigger)
        seconds = self._seconds_of_this_run()
        total = stored.read("_snapshot_elapsed_time", self._snapshot_elapsed_time + seconds)
        loaded: State = {"_snapshot_elapsed_time": total - seconds}
        if not self._is_looping:
            loaded["_run"] = _identity.run_to_go_on_with(stored)
            loaded["_resumed_at"] = stored["updater"].optional("iteration", 0)
        if not version:
            return loaded
        models = _resuming.models_of(self.updater)
        for name, optimizer in self.updater.get_all_optimizers().items():
            (part := own["gradients"][name]).load(Gradients(optimizer.target))
            if "_lite_whole" in part and hasattr(optimizer, "_note_unused_gradients"):
                stored.then(optimizer._note_unused_gradients)
        loaded["_saved_counters"] = own.optional_json("counters", checked_counters, {})
        own["carried"].load(Carried(models))
        _resuming.load_run(self, own, version)
        iteration = own.json("iteration", self._iteration_to_load, {})
        # If an extension is rolling the run back, its iteration goes on.
        return loaded if self._is_looping else loaded | iteration

    def _iteration_to_load(self, found: dict[str, Any] | None) -> State:
        if found is None:
            return {"_waiting": None}
        return {
            "_waiting": deque(name for name in found["waiting"] if name in self._extensions),
            "observation": _scalars.decode(found["observation"]),
            "_turn": None if found["turn"] is None else int(found["turn"]),
        }


def _methods(entries: list[_Entry], name: str) -> list[Callable[..., Any]]:
    return [method for entry in entries if (method := getattr(entry.extension, name, None))]
