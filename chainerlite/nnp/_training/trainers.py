"""The Trainer for a whole file: its updater, and the extension that monitors it."""

from __future__ import annotations

import contextlib
import functools
import math
import time
from pathlib import Path
from typing import Any

import numpy as np

from chainerlite._autograd import Parameter
from chainerlite._errors import expect_count
from chainerlite._io.files import InUseError
from chainerlite._io.state import Json, State, Stateful, Stored
from chainerlite.nnp._data.folders import FolderDataset
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._graph.records import TrainingConfig
from chainerlite.nnp._running import escaping
from chainerlite.nnp._running.store import Store
from chainerlite.nnp._training.fed_network import opened
from chainerlite.nnp._training.monitor import Monitor
from chainerlite.nnp._training.optimizer import Optimizer, restart
from chainerlite.nnp._training.results import Results, Save
from chainerlite.nnp._training.starting import SNAPSHOT, Start
from chainerlite.reporter import DictSummary, report
from chainerlite.serializers import load_npz, save_npz
from chainerlite.serializers._loading import UnreadableError
from chainerlite.training import Trainer, extensions
from chainerlite.training.extension import PRIORITY_WRITER, Extension
from chainerlite.training.extensions._log_report import PROGRESS_KEYS
from chainerlite.training.updaters import Updater
from chainerlite.utils import _random

_FIRST_EPOCHS = 5  # each of which is monitored
_USUAL_MONITOR_INTERVAL = 10
_SECONDS_BETWEEN_PLOTS = 10


def configured(config: TrainingConfig, **given: int | None) -> TrainingConfig:
    """Returns the file's settings with those that a caller gave in their place."""
    counts = {k: expect_count("get_trainer", k, n) for k, n in given.items() if n is not None}
    if (config := config._replace(**counts)).max_epoch < 1:  # type: ignore[arg-type]
        raise NnpError(
            f"the file's max_epoch is {config.max_epoch}; say how long to train with "
            "get_trainer(max_epoch=...) or --max-epoch"
        )
    return config


class FileUpdater(Stateful, Updater):
    """Runs each of a file's optimizers once in an iteration, in the file's order.

    Making it opens the datasets, and takes them and the solvers to where ``start`` says.
    """

    def __init__(
        self,
        optimizers: list[Optimizer],
        monitors: list[Monitor],
        store: Store,
        config: TrainingConfig,
        start: Start,
    ) -> None:
        self._optimizers = {each.name: each for each in optimizers}
        self.monitors, self._store = monitors, store
        self._feeds = {feed.message.name: feed for each in optimizers for feed in opened(each)}
        for monitor in monitors:
            opened(monitor)
        orders = {name: feed.restart() for name, feed in self._feeds.items()}
        sizes = (len(feed.dataset) // feed.batch_size for feed in self._feeds.values())
        length = config.iter_per_epoch if config.iter_per_epoch > 0 else max([1, *sizes])
        self.config = config = config._replace(iter_per_epoch=length)
        for optimizer in optimizers:
            restart(optimizer, config)
        self._memories = {escaping.escape(n): n for o in optimizers for n in o._runner.memories}
        start.take_up(self._optimizers, config)
        self.start, self.iteration = start, start.iteration
        for name, feed in self._feeds.items():
            spans = [each._span(self.iteration) for each in optimizers if feed in each._feeds()]
            place = divmod(_count(spans) * feed.batch_size, len(feed.dataset))
            orders[name].epoch, orders[name].current_position = place

    @property
    def classes(self) -> dict[str, int]:
        """The labels that the names of a dataset's folders were given, unless they are numbers."""
        datasets = (feed.dataset for feed in self._feeds.values())
        folders = (each for each in datasets if isinstance(each, FolderDataset))
        return next((each.classes for each in folders if not each.is_numbered), {})

    @property
    def epoch(self) -> int:
        return self.iteration // self.config.iter_per_epoch

    @property
    def epoch_detail(self) -> float:
        return self.iteration / self.config.iter_per_epoch

    @property
    def previous_epoch_detail(self) -> float | None:
        return (self.iteration - 1) / self.config.iter_per_epoch if self.iteration else None

    @property
    def is_new_epoch(self) -> bool:
        return self.iteration > 0 and self.iteration % self.config.iter_per_epoch == 0

    def get_optimizer(self, name: str) -> Optimizer:
        return self._optimizers[name]

    def get_all_optimizers(self) -> dict[str, Any]:
        return dict(self._optimizers)

    def update(self) -> None:
        for optimizer in self._optimizers.values():
            if (loss := optimizer.update(self.iteration)) is None:
                continue
            if not math.isfinite(loss):
                raise NnpError(
                    f"{optimizer}: the loss is {loss} in iteration {self.iteration + 1}; look for "
                    "labels out of range, missing values or too high a learning rate"
                )
            rate = optimizer.get_learning_rate(self.iteration)
            report({"loss": loss, "lr": rate}, optimizer.target)
        self.iteration += 1

    def _stored_parts(self) -> dict[str, Any]:
        feeds, optimizers = self._feeds.items(), self._optimizers.items()
        return {
            **{f"iterator:{escaping.escape(name)}": feed for name, feed in feeds},
            **{f"optimizer:{escaping.escape(name)}": optimizer for name, optimizer in optimizers},
        }

    def _runners(self) -> dict[str, Any]:
        fed = [*self._optimizers.values(), *self.monitors]
        return {str(index): each._runner for index, each in enumerate(fed)}

    def _state_to_save(self) -> State:
        model: State = {}
        for key, part in self._store.parts.items():  # once, though many networks hold each
            name = escaping.escape(key)
            model |= {name: part.array} if isinstance(part, Parameter) else {f"{name}/": part}
        return {
            "iter_per_epoch": self.config.iter_per_epoch,
            "iteration": self.iteration,
            "model/": model,
            "memory/": {k: self._store.memory[name].array for k, name in self._memories.items()},
            **{f"{key}/": part for key, part in self._stored_parts().items()},
            "counts/": {key: Json(runner.counts) for key, runner in self._runners().items()},
        }

    def _state_to_load(self, stored: Stored) -> State:
        length = self.config.iter_per_epoch
        if (saved := stored.read("iter_per_epoch", length)) != length:
            raise ValueError(f"the saved run had an iter_per_epoch of {saved}, and this {length}")
        for key, part in self._store.parts.items():
            if isinstance(part, Parameter):
                stored["model"].in_place(escaping.escape(key), part.array)
            else:
                stored["model"][escaping.escape(key)].load(part)
        for key, name in self._memories.items():
            stored["memory"].in_place(key, self._store.memory[name].array)
        for key, part in self._stored_parts().items():
            stored[key].load(part)
        for key, runner in self._runners().items():
            runner.load_counts(stored["counts"], key)
        return {"iteration": stored.read("iteration", self.iteration)}


def _count(spans: list[range]) -> int:
    """Returns how many iterations are in any of them."""
    count = end = 0
    for span in sorted(filter(None, spans), key=lambda each: each.start):
        count, end = count + len(range(max(span.start, end), span.stop)), max(span.stop, end)
    return count


def _is_monitored(trainer: Trainer) -> bool:
    updater, config = trainer.updater, trainer.updater.config
    interval = config.monitor_interval if config.monitor_interval > 0 else _USUAL_MONITOR_INTERVAL
    epoch = updater.epoch
    is_due = epoch <= _FIRST_EPOCHS or epoch % interval == 0 or epoch == config.max_epoch
    return updater.is_new_epoch and is_due


def _key(monitor: Monitor) -> str:
    return f"monitor/{monitor.name}" if monitor.name in PROGRESS_KEYS else monitor.name


class Monitors(Extension):
    """Reports each monitor's value under its name."""

    priority = PRIORITY_WRITER
    _repeats_after_failure = True

    def __call__(self, trainer: Trainer) -> None:
        report(_measured(trainer.updater.monitors))


def _measured(monitors: list[Monitor]) -> dict[str, float]:
    state = _random.get_state(np.random)  # so that training is the same however often this runs
    try:
        return {_key(each): each.monitor_epoch() for each in monitors}
    finally:
        _random.set_state(np.random, state)


def _judge(monitors: list[Monitor]) -> str | None:
    """Returns the key of the monitor that says which epoch is best."""
    named = [each for each in monitors if each.name == "valid_error"]
    errors = [m for m in monitors if {v.type for v in m.get_monitor_variables()} == {"Error"}]
    errors.sort(key=lambda each: "valid" in each.name.lower())
    return next(map(_key, named + errors[::-1]), None)


class _Plot(extensions.PlotReport):
    """Draws now and then, and at the end, since a picture may take longer than an epoch."""

    name = "PlotReport"
    _drawn_at: float | None = None
    _pending: tuple[str, DictSummary] | None = None

    def _draw(self, path: str, summary: DictSummary) -> None:
        self._pending, self._drawn_at = (path, summary), self._drawn_at or time.monotonic()
        if time.monotonic() - self._drawn_at > _SECONDS_BETWEEN_PLOTS:
            self.finalize()

    def finalize(self) -> None:
        if (pending := self._pending) is not None:
            self._pending, self._drawn_at = None, time.monotonic()
            with contextlib.suppress(InUseError):
                super()._draw(*pending)


def trainer_for(updater: FileUpdater, save: Save, out: Any, quiet: bool) -> Trainer:
    config, start = updater.config, updater.start
    keys = [f"{name}/loss" for name in updater.get_all_optimizers()]
    keys += map(_key, updater.monitors)
    trainer = Trainer(updater, (config.max_epoch, "epoch"), out)
    trainer.extend(Monitors(), trigger=_is_monitored)
    trainer.extend(extensions.LogReport())
    judge = _judge(updater.monitors) if config.save_best else None
    trainer.extend(Results(save, judge, functools.partial(_measured, updater.monitors), start))
    if extensions.PlotReport.available():
        trainer.extend(_Plot(keys, "epoch", trigger=_is_monitored))
    if not quiet:
        trainer.extend(extensions.PrintReport(["epoch", *keys, "elapsed_time"]))
        trainer.extend(extensions.ProgressBar(update_interval=min(config.iter_per_epoch, 100)))
    loads = start.has_snapshot
    plain = functools.partial(save_npz, compression=False)  # weights hardly shrink
    trainer.extend(extensions.snapshot(plain, SNAPSHOT, autoload=loads, snapshot_on_signal=True))
    return trainer


def load_snapshot(trainer: Trainer, cure: str) -> None:
    """Loads the folder's snapshot before the run, with ``cure`` in the error if it does not fit."""
    trainer.get_extension("_Snapshot").autoload = False
    try:
        load_npz(Path(trainer.out, SNAPSHOT), trainer)
    except UnreadableError:
        raise
    except (KeyError, ValueError) as error:
        raise ValueError(f"{error.args[0]}; {cure}") from None
    trainer._resumed_the_latest = True
