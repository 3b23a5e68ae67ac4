"""The extension that saves a trainer or a model as training goes, and can resume from its files."""

from __future__ import annotations

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from chainerlite import _lazy
from chainerlite.serializers import save_npz, serialize
from chainerlite.serializers._any_format import load, stored_count
from chainerlite.serializers._loading import UnreadableError, expect_serializable
from chainerlite.training._resuming import fresh_resumption
from chainerlite.training.extension import Extension
from chainerlite.training.extensions._snapshot_names import Pattern
from chainerlite.training.extensions.snapshot_writers import (
    SimpleWriter,
    StandardWriter,
    Writer,
    _frozen,
)


def snapshot(
    savefun: Callable[..., Any] | None = None,
    filename: Any = "snapshot_iter_{.updater.iteration}",
    *,
    target: Any = None,
    condition: Callable[[], bool] | None = None,
    writer: Any = None,
    snapshot_on_error: bool = False,
    n_retains: int = -1,
    autoload: bool = False,
    snapshot_on_signal: bool | None = None,
    num_retain: int | None = None,
) -> _Snapshot:
    """Returns an extension that saves the trainer, by default at the end of each epoch.

    Args:
        savefun: Called as ``savefun(path, arrays)``. By default `save_npz`.
        filename: A name inside ``trainer.out`` that is formatted with the trainer, or a function
            that takes the trainer and returns one.
        target: What to save in place of the trainer.
        condition: Called with no arguments. If it says False, nothing is saved that time.
        writer: One of `snapshot_writers`, in place of ``savefun``.
        snapshot_on_error: Also save when training raises an exception.
        n_retains: How many files to keep, if above 0. ``num_retain`` is its older name.
        autoload: Start from the readable file of the highest iteration, if there is one.
        snapshot_on_signal: On Ctrl-C or SIGTERM, finish the iteration, save, and then stop. By
            default it follows ``snapshot_on_error``, unless there is a ``target``.
    """
    if savefun is not None and writer is not None:
        raise TypeError("snapshot: needs either savefun or writer, got both")
    if savefun is not None and not callable(savefun):
        raise TypeError(f"snapshot: savefun must be callable, got {savefun!r}; try filename=")
    if target is not None:
        expect_serializable("snapshot", target)
    if autoload and callable(filename):
        raise ValueError("snapshot: autoload needs a pattern as the filename, got a function")
    extension = _Snapshot(
        target,
        condition,
        SimpleWriter(savefun or save_npz) if writer is None else writer,
        filename,
        snapshot_on_error,
        n_retains if num_retain is None else num_retain,
        autoload,
    )
    extension._snapshot_on_signal = snapshot_on_signal
    return extension


def snapshot_object(
    target: Any,
    filename: Any,
    savefun: Callable[..., Any] | None = None,
    *,
    condition: Callable[[], bool] | None = None,
    writer: Any = None,
    snapshot_on_error: bool = False,
    n_retains: int = -1,
    autoload: bool = False,
    **options: Any,
) -> _Snapshot:
    """Returns `snapshot` of one object, such as the model."""
    options.update(condition=condition, writer=writer, snapshot_on_error=snapshot_on_error)
    return snapshot(
        savefun, filename, target=target, n_retains=n_retains, autoload=autoload, **options
    )


class _Snapshot(Extension):  # its name is a key in Chainer's snapshots
    trigger = (1, "epoch")
    priority = -100
    _snapshot_on_signal: bool | None = None

    def __init__(
        self,
        target: Any = None,
        condition: Callable[[], bool] | None = None,
        writer: Any = None,
        filename: Any = "snapshot_iter_{.updater.iteration}",
        snapshot_on_error: bool = False,
        n_retains: int = -1,
        autoload: bool = False,
    ) -> None:
        self._target = target
        self.condition = condition
        self.writer = SimpleWriter() if writer is None else writer
        self.filename = filename if callable(filename) else os.fspath(filename)
        self._snapshot_on_error = snapshot_on_error
        self.n_retains = n_retains
        self.autoload = autoload
        self._written: dict[str, int] = {}  # the files of this run, oldest first, and when
        self._pattern: Pattern | None = None
        self._unreadable: set[str] = set()  # which must not take the place of a file to keep
        self._unloaded: list[str] | None = None  # what autoload has yet to try, newest last

    # Saving

    def __call__(self, trainer: Any) -> None:
        if self.condition is None or self.condition():
            self._make_snapshot(trainer)

    def on_error(self, trainer: Any, exc: BaseException, tb: Any) -> None:
        if self._snapshot_on_error:
            self._save_out_of_turn(trainer)

    @property
    def _holds_signals(self) -> bool:  # type: ignore[override]
        if self._snapshot_on_signal is None:
            return self._snapshot_on_error and self._target is None
        return self._snapshot_on_signal

    def _save_before_stopping(self, trainer: Any) -> None:
        self._save_out_of_turn(trainer)

    def _save_out_of_turn(self, trainer: Any) -> None:
        """It evicts no file, and never replaces a better one."""
        name, iteration = self._name(trainer), trainer.updater.iteration
        if self._written.get(name) == iteration:
            return
        arrays = self._arrays(trainer)
        if os.path.isfile(path := os.path.join(trainer.out, name)):
            if stored_count(path, "updater/iteration") == iteration:
                return
            weights = (x for key, x in arrays.items() if x.ndim and "_lite" not in key)
            if any(x.dtype.kind == "f" and not np.isfinite(x).all() for x in weights):
                name += ".error"
        self.writer(name, trainer.out, arrays)

    def _name(self, trainer: Any) -> str:
        name = self.filename(trainer) if callable(self.filename) else self.filename.format(trainer)
        return os.fspath(name)

    def _make_snapshot(self, trainer: Any) -> None:
        self._written.pop(name := self._name(trainer), None)
        self._written[name] = trainer.updater.iteration
        self._unreadable.discard(name)
        self.writer(name, trainer.out, self._arrays(trainer))
        if self.autoload and self._pattern and not self._pattern.reads_back(name, trainer):
            message = f"snapshot: autoload cannot tell the iteration from a name like {name!r}"
            warnings.warn(f"{message}; use decimal numbers with text between them", stacklevel=1)

    def _arrays(self, trainer: Any) -> dict[str, np.ndarray]:
        arrays = serialize(trainer if self._target is None else self._target)
        is_stock = isinstance(self.writer, SimpleWriter | StandardWriter)
        return arrays if is_stock else _frozen(arrays)  # another may write much later

    def finalize(self) -> None:
        self._unloaded = None
        if hasattr(self.writer, "finalize"):
            self.writer.finalize()

    # The files

    def _look_in(self, trainer: Any) -> None:
        self._out = trainer.out
        self._pattern = None if callable(self.filename) else Pattern(self.filename, trainer)

    def _age(self, name: str) -> tuple[Any, ...]:
        """Sorts files by the progress in their names, else in their contents, else by time."""
        path = os.path.join(self._out, name)
        progress = self._pattern.progress(name) if self._pattern else None
        if not progress and self._target is None:
            progress = (stored_count(path, "updater/iteration") or 0,)
        return progress or (), os.path.getmtime(path)

    def _prune(self, newest: str) -> None:
        """Called once ``newest`` is on the disk. Files from further on, in some other run, stay."""
        if newest not in self._written:  # the writer is shared with another extension
            return
        names = list(self._written)
        names = names[: names.index(newest)]
        if self._pattern is not None and self._pattern.progress(newest) is not None:
            found = set(self._pattern.files_in(self._out)) - self._unreadable
            ages = {name: self._age(name) for name in found}
            limit = ages.pop(newest, None) or self._age(newest)
            earlier = (name for name in ages if ages[name][0] <= limit[0])
            names = sorted(earlier, key=ages.__getitem__)
        for name in names[: max(len(names) + 1 - self.n_retains, 0)]:
            self._written.pop(name, None)
            with contextlib.suppress(FileNotFoundError):
                os.remove(os.path.join(self._out, name))

    # Resuming

    def _load_before_initializing(self, trainer: Any) -> None:
        """Runs before any extension's ``initialize``, as loading by hand does."""
        self._load_newest(trainer, is_early=True)

    def initialize(self, trainer: Any) -> None:
        self._load_newest(trainer, is_early=False)
        if self.n_retains > 0 and isinstance(self.writer, Writer):
            self.writer._after_saving += (self._prune,)

    def _load_newest(self, trainer: Any, is_early: bool) -> None:
        if self._unloaded is None:
            self._look_in(trainer)
            names = self._pattern.files_in(self._out) if self._pattern and self.autoload else []
            self._unloaded = sorted(names, key=self._age)
        while self._unloaded:
            path = os.path.join(self._out, self._unloaded[-1])
            try:
                load(path, trainer if self._target is None else self._target)
            except UnreadableError as error:
                self._unreadable.add(self._unloaded.pop())
                warnings.warn(f"autoload: skipping {path!r}: {error}", stacklevel=1)
                continue
            except Exception:
                if is_early:  # an extension may be able to load only once it is initialized
                    return
                raise
            self._unloaded = []
            if is_early and (resumption := fresh_resumption(trainer)):
                resumption.after_initializing.append(functools.partial(_reload, path, trainer))


def _reload(path: str, trainer: Any) -> None:
    """Loads users' extensions again, as one may set its state afresh in ``initialize``."""
    for keys, extension in users_extensions(trainer):
        load(path, extension, path=keys)


def users_extensions(trainer: Any) -> Iterator[tuple[str, Any]]:
    """Yields those that have both state and an ``initialize``, each with the start of its keys."""
    for name, entry in trainer._extensions.items():
        initialize = getattr(entry.extension, "initialize", None)
        is_own = not getattr(initialize, "__module__", "chainerlite.").startswith("chainerlite.")
        if is_own and hasattr(entry.extension, "serialize"):
            yield f"extensions/{name}/", entry.extension


_lazy.serve(globals())
