"""The extension that writes snapshots (checkpoints) of a trainer or a model, and resumes."""

from __future__ import annotations

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from chainerlite import _lazy
from chainerlite._io.undo import undone_on_failure
from chainerlite.serializers import save_npz, serialize
from chainerlite.serializers._any_format import load
from chainerlite.serializers._foreign import as_serializable
from chainerlite.serializers._loading import UnreadableError
from chainerlite.training import _folder
from chainerlite.training._counters import is_users
from chainerlite.training._identity import count_nonfinite, may_be_one_run
from chainerlite.training._resuming import fresh_resumption, models_of
from chainerlite.training._trainer import Trainer
from chainerlite.training.extension import Extension, _extensions_of, _Standing
from chainerlite.training.extensions._snapshot_files import SnapshotFiles, load_last_readable
from chainerlite.training.extensions.snapshot_writers import (
    SimpleWriter,
    StandardWriter,
    Writer,
    _frozen,
)

_DIVERGED = ".error"  # ends the name of a snapshot that must not replace a good one

__all__ = ["snapshot", "snapshot_object"]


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
    """Returns an extension that saves the trainer to a file, by default at the end of each epoch.

    It runs after the other extensions. The file holds the models, the optimizers, the iterators,
    the state of the extensions and triggers, and the random state, so a run that loads it goes on
    as if it had never stopped. A file appears whole or not at all. One whose weights are not finite
    never replaces a good file: it gets ``.error`` after its name instead.

    Args:
        savefun: Called as ``savefun(path, arrays)``. With None it is `save_npz`.
        filename: A name inside ``trainer.out`` that is formatted with the trainer, or a function
            that takes the trainer and returns one.
        target: What to save in place of the trainer, as `snapshot_object` does.
        condition: Called with no arguments. If it returns False, nothing is saved that time.
        writer: One of `snapshot_writers`, such as a `ThreadWriter`, in place of ``savefun``.
        snapshot_on_error: Also save when training raises an exception.
        n_retains: How many files to keep, if above 0. Older ones are removed, except the last with
            finite weights. ``num_retain`` is its older name.
        autoload: When the run starts, go on from the newest run's latest file that is whole and has
            finite weights, if there is one. ``filename`` must then be no function.
        snapshot_on_signal: On Ctrl-C or SIGTERM, finish the iteration, save, and then stop. With
            None it follows ``snapshot_on_error``, unless there is a ``target``.

    >>> def train(epochs):
    ...     saving = chainer.training.extensions.snapshot(autoload=True, n_retains=1)
    ...     with chainer.training.Loop(None, None, (epochs, "epoch"), "result", [saving]) as loop:
    ...         return [epoch for epoch in loop]
    >>> train(2), train(5)
    ([0, 1], [2, 3, 4])
    """
    if savefun is not None and writer is not None:
        raise TypeError("snapshot: needs either savefun or writer, got both")
    if savefun is not None and not callable(savefun):
        raise TypeError(f"snapshot: savefun must be callable, got {savefun!r}; try filename=")
    if target is not None:
        target = as_serializable("snapshot", target)
    if autoload and callable(filename):
        raise ValueError("snapshot: autoload needs a pattern as the filename, got a function")
    writer = SimpleWriter(savefun or save_npz) if writer is None else writer
    keep = n_retains if num_retain is None else num_retain
    extension = _Snapshot(target, condition, writer, filename, snapshot_on_error, keep, autoload)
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
    """Returns an extension that saves one object, by default at the end of each epoch.

    With a `MinValueTrigger` or a `MaxValueTrigger` as its trigger, it keeps the best model.

    Args:
        target: A link, an optimizer, a PyTorch module, or anything else with ``serialize``.
        filename: A name inside ``trainer.out``, which is formatted with the trainer, as in
            ``"model_{.updater.epoch}.npz"``.
        savefun, condition, writer, snapshot_on_error, n_retains, autoload: As for `snapshot`.
        **options: The other keywords of `snapshot`.
    """
    if "trigger" in options:
        raise TypeError("snapshot_object: takes no trigger; give that to trainer.extend")
    options.update(condition=condition, writer=writer, snapshot_on_error=snapshot_on_error)
    return snapshot(
        savefun, filename, target=target, n_retains=n_retains, autoload=autoload, **options
    )


class _Snapshot(Extension):  # its name is a key in Chainer's snapshots
    trigger = (1, "epoch")
    priority = -100
    _snapshot_on_signal: bool | None = None
    _known_files: SnapshotFiles | None = None
    _usual_nonfinite = 0, 0  # a model may be built with some, as in a mask
    _has_loaded = False
    _borrowed: tuple[str, ...] = ()  # an earlier run's files, from one of which the target came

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

    def _files(self, trainer: Trainer) -> SnapshotFiles:
        if self._known_files is None or self._known_files._trainer is not trainer:
            self._known_files = SnapshotFiles(trainer, self.filename, self._target is None)
        return self._known_files

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_known_files": None}

    # Saving

    def __call__(self, trainer: Trainer) -> None:
        if self.condition is None or self.condition():
            self._make_snapshot(trainer)

    def on_error(self, trainer: Trainer, exc: BaseException, tb: Any) -> None:
        if self._snapshot_on_error:
            self._save_out_of_turn(trainer)

    @property
    def _holds_signals(self) -> bool:  # type: ignore[override]
        if self._snapshot_on_signal is None:
            return self._snapshot_on_error and self._target is None
        return self._snapshot_on_signal

    def _save_before_stopping(self, trainer: Trainer) -> None:
        self._save_out_of_turn(trainer)

    def _save_out_of_turn(self, trainer: Trainer) -> None:
        """It evicts no file, and replaces none of the same iteration."""
        files, iteration = self._files(trainer), trainer.updater.iteration
        if files.written.get(name := self._name(trainer)) == iteration:
            return
        if name == files.last_good and files.origin(name) == (trainer._run, iteration):
            return
        self._write(trainer, name, is_in_turn=False)

    def _name(self, trainer: Trainer) -> str:
        name = self.filename(trainer) if callable(self.filename) else self.filename.format(trainer)
        return os.fspath(name)

    def _make_snapshot(self, trainer: Trainer) -> None:
        self._write(trainer, name := self._name(trainer), is_in_turn=True)
        pattern = self._files(trainer).pattern
        if self.autoload and pattern and not pattern.reads_back(name, trainer):
            message = f"snapshot: autoload cannot tell the iteration from a name like {name!r}"
            warnings.warn(f"{message}; use decimal numbers with text between them", stacklevel=1)

    def _write(self, trainer: Trainer, name: str, is_in_turn: bool) -> None:
        files, arrays = self._files(trainer), self._arrays(trainer)
        if isinstance(self.writer, StandardWriter):
            self.writer._wait()  # for the last file, and the pruning that follows it
        for each in self._borrowed:
            assert trainer._folder is not None
            trainer._folder.set_aside(files.path(each))
        self._borrowed = ()
        _folder.make_room(trainer, files.path(name))
        is_good = self._is_finite(arrays)
        if not is_good and name not in files.bad and os.path.isfile(files.path(name)):
            name, is_in_turn = name + _DIVERGED, False
        files.note_writing(name, is_good)
        if is_in_turn:
            files.written.pop(name, None)
            files.written[name] = trainer.updater.iteration
        self.writer(name, trainer.out, arrays)

    @property
    def _is_stock(self) -> bool:
        return isinstance(self.writer, SimpleWriter | StandardWriter)

    def _arrays(self, trainer: Trainer) -> dict[str, np.ndarray]:
        arrays = serialize(trainer if self._target is None else self._target)
        return arrays if self._is_stock else _frozen(arrays)  # another may write much later

    def _is_finite(self, arrays: dict[str, np.ndarray]) -> bool:
        counts = count_nonfinite(arrays, self._target)
        return all(a <= b for a, b in zip(counts, self._usual_nonfinite, strict=True))

    def _weights(self, trainer: Trainer) -> dict[str, np.ndarray]:
        """Returns the part of `_arrays` that `_is_finite` looks at."""
        if self._target is not None:
            return serialize(self._target)
        parts = {f"model:{name}": model for name, model in models_of(trainer.updater).items()}
        parts |= {f"optimizer:{k}": v for k, v in trainer.updater.get_all_optimizers().items()}
        parts |= getattr(trainer.updater, "foreign_parts", dict)()  # a Loop's
        return {
            f"updater/{prefix}/{key}": array
            for prefix, part in parts.items()
            for key, array in serialize(part).items()
        }

    def _prune(self, trainer: Trainer, newest: str) -> None:
        if newest not in (files := self._files(trainer)).written:  # the writer may be shared
            return
        others = [each for each in _extensions_of(trainer, _Snapshot) if each is not self]
        files.prune(newest, self.n_retains, [other._files(trainer) for other in others])

    def finalize(self) -> None:
        self._has_loaded = False
        if hasattr(self.writer, "finalize"):
            self.writer.finalize()

    # The folder

    def _output_names(self) -> list[str] | None:
        if callable(self.filename) or self._borrowed:
            return []
        return [self.filename, self.filename + _DIVERGED]

    def _standing_of(self, path: str, trainer: Trainer) -> _Standing:
        files, resumed_at = self._files(trainer), trainer._resumed_at or 0
        name = path if os.path.isabs(self.filename) else os.path.relpath(path, trainer.out)
        if name in files.bad:
            return _Standing.LATER
        if self._target is None and (origin := files.origin(name)):
            if not may_be_one_run(origin.run, trainer._run):
                return _Standing.FOREIGN
            return _Standing.LATER if origin.iteration > resumed_at else _Standing.OWN
        iteration = files.pattern and files.pattern.iteration_in(name)
        return _Standing.LATER if (iteration or 0) > resumed_at else _Standing.UNKNOWN

    # Resuming

    def _load_before_initializing(self, trainer: Trainer) -> None:
        self._known_files = None
        with contextlib.suppress(Exception):  # it may have nothing to save before its first load
            nans, infinities = count_nonfinite(self._weights(trainer), self._target)
            self._usual_nonfinite = nans * (trainer._resumed_at is None), infinities
        self._autoload(trainer, is_early=True)

    def initialize(self, trainer: Trainer) -> None:
        self._autoload(trainer, is_early=False)
        if self.n_retains > 0 and isinstance(self.writer, Writer):
            self.writer._after_saving += (functools.partial(self._prune, trainer),)

    def _autoload(self, trainer: Trainer, is_early: bool) -> None:
        if not self.autoload or self._has_loaded:
            return
        try:
            loaded = self._load_latest(trainer, is_early)
        except Exception as error:
            if is_early and not isinstance(error, UnreadableError):
                return  # an extension may be able to load only once it is initialized
            raise
        self._has_loaded, files = True, self._files(trainer)
        files.last_good = loaded
        if loaded is not None and self._target is None:
            trainer._resumed_the_latest = not files.bad
        elif loaded is not None and _folder.folder_of(trainer) and trainer._resumed_at is None:
            self._borrowed = tuple(files.found())  # they stay until there is one to follow them

    def _load_latest(self, trainer: Trainer, is_early: bool) -> str | None:
        names = (files := self._files(trainer)).of_the_newest_run()
        paths = list(map(files.path, names))
        load_file = functools.partial(self._load_if_finite, trainer=trainer, target=self._target)
        if (path := load_last_readable("autoload", paths, load_file)) is None:
            return None
        name, *skipped = names[paths.index(path) :]
        files.bad.update(skipped)
        if is_early and self._target is None and (resumption := fresh_resumption(trainer)):
            resumption.after_initializing.append(functools.partial(_reload, path, trainer))
        return name

    def _load_if_finite(self, file: Any, trainer: Trainer, target: Any) -> None:
        with undone_on_failure():
            load(file, trainer if target is None else target)
            if not self._is_finite(self._weights(trainer)):
                raise UnreadableError("its weights are not finite")


def _reload(path: str, trainer: Trainer) -> None:
    """Loads users' extensions again, as one may set its state afresh in ``initialize``."""
    for keys, extension in users_extensions(trainer):
        load(path, extension, path=keys)


def users_extensions(trainer: Trainer) -> Iterator[tuple[str, Any]]:
    """Yields those that have both state and an ``initialize``, each with the start of its keys."""
    for name, entry in trainer._extensions.items():
        extension = entry.extension
        if is_users(getattr(extension, "initialize", None)) and hasattr(extension, "serialize"):
            yield f"extensions/{name}/", extension


__getattr__ = _lazy.with_fallback(__name__)
