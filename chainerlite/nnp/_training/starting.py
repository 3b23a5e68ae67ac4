"""Finds where a run starts: at its own snapshot, where nnabla stopped, or at the first epoch."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from chainerlite.backend._arrays import to_host
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._files import checkpoints, reading
from chainerlite.nnp._files.checkpoints import Checkpoint, SolverState
from chainerlite.nnp._files.parameter_files import Stored
from chainerlite.nnp._graph.records import TrainingConfig
from chainerlite.nnp._running.catalog import Catalog
from chainerlite.nnp._running.cut import cut
from chainerlite.nnp._schema import Message
from chainerlite.nnp._training import solver_states
from chainerlite.nnp._training.optimizer import Optimizer
from chainerlite.nnp._training.solver_states import warn
from chainerlite.training._identity import origin_of

RESULTS, SNAPSHOT = "results.nnp", "snapshot.npz"
_NEAR = 11  # epochs, which is the longest that nnabla goes without writing its current file


@dataclasses.dataclass
class Saved:
    """A file that a run left."""

    checkpoint: Checkpoint
    parameters: dict[str, Stored]
    states: dict[str, SolverState]
    iteration: int | None

    @property
    def epoch(self) -> float:
        return (self.iteration or 0) / max(self.checkpoint.iter_per_epoch, 1)


class Start:
    """Making it looks into the folder, and may give the catalog the weights of a file there.

    Attributes:
        has_snapshot: The run is to go on from the folder's snapshot.
        origin: Else the file that it goes on from, if any.
        best: The file that holds that run's best epoch, if the folder has one.
        has_ended: That file has reached ``max_epoch``.
        news: A line on what was taken up. What is left unused is logged as a warning.
    """

    def __init__(self, catalog: Catalog, config: TrainingConfig, out: Any, resume: bool) -> None:
        self._catalog, self._resumes = catalog, resume
        self.has_snapshot, self.has_ended, self.iteration, self.news = False, False, 0, ""
        self.origin: Saved | None = None
        self.best: Saved | None = None
        if resume and os.path.isdir(out):
            self._look_into(Path(out), config)

    # In the folder

    def _look_into(self, folder: Path, config: TrainingConfig) -> None:
        current, best = (_latest(folder, kind) for kind in ("current", "best"))
        best = folder / RESULTS if (folder / RESULTS).is_file() else best
        snapshot = folder / SNAPSHOT
        self.has_snapshot = snapshot.exists() and not self._has_overtaken(current, snapshot)
        if not self.has_snapshot:
            latest = self._read(current) if current else None
            try:
                self.best = self._read(best) if best else None
            except NnpError as error:
                warn("%s; it is not used", error)
            self.origin = self._chosen(latest, self.best, config)
        # Where only the folder has weights, the networks need some to be made of.
        if not all(name in self._catalog.store for name in self._needed()):
            path = (current or best) if self.has_snapshot else None
            if saved := self._read(path) if path else self.origin:
                self._set(saved.parameters)

    def _chosen(
        self, latest: Saved | None, best: Saved | None, config: TrainingConfig
    ) -> Saved | None:
        """nnabla saves solver state only in every fifth epoch, so its latest file may have none."""
        if latest is None or best is None:
            return latest or best
        is_lacking = self._needs_state() and not latest.states and latest.epoch < config.max_epoch
        is_near = abs(latest.epoch - best.epoch) <= _NEAR
        return best if is_lacking and best.states and is_near else latest

    def _has_overtaken(self, current: Path | None, snapshot: Path) -> bool:
        """Says whether nnabla has gone on since the snapshot was taken."""
        if current is None or checkpoints.mark_of(current):
            return False
        taken = origin_of(str(snapshot))
        return taken is not None and (self._read(current).iteration or 0) > taken.iteration

    def _needs_state(self) -> bool:
        optimizers = self._catalog.named["optimizer"].values()
        return any(each.solver.type.lower() != "sgd" for each in optimizers)

    def _needed(self) -> dict[str, tuple[int, ...]]:
        """Returns the declared shapes of the parameters that training reads."""
        catalog = self._catalog
        shapes: dict[str, tuple[int, ...]] = {}
        for optimizer in catalog.named["optimizer"].values():
            graph = catalog.graph(optimizer.network_name)
            part = cut(graph, [optimizer], None, graph.named_by(optimizer.loss_variable))
            shapes |= {name: graph.variables[name].shape for name in part.parameters}
        return {name: each for name, each in shapes.items() if not catalog.store.is_replaced(name)}

    def _read(self, path: Path) -> Saved:
        contents, needed = reading.read(path, self._catalog.options), self._needed()
        with blaming(f"cannot go on from {contents.label}"):
            shapes = {name: each.array.shape for name, each in contents.parameters.items()}
            for name, shape in needed.items():
                found = shapes.get(name)
                if found is None or [n for n in found if n != 1] != [n for n in shape if n != 1]:
                    raise NnpError(f"this model needs {name!r} of shape {shape}, got {found}")
            self._catalog.store.expect_to_fit(contents.parameters)
            return self._saved(contents.checkpoint, contents.parameters)

    def _saved(self, checkpoint: Checkpoint, parameters: dict[str, Stored]) -> Saved:
        messages = self._catalog.named["optimizer"]
        states = solver_states.stored(checkpoint, self._catalog)
        if (iteration := checkpoint.iteration()) is None and states:
            length = checkpoint.iter_per_epoch
            iteration = max(_iteration(messages[k], each, length) for k, each in states.items())
        return Saved(checkpoint, parameters, states, iteration)

    def _set(self, parameters: Mapping[str, Stored]) -> None:
        trains = self._catalog.store.need_grad
        self._catalog.set_parameters(
            {name: Stored(x.array, trains.get(name, x.need_grad)) for name, x in parameters.items()}
        )

    # Once the optimizers are there

    def take_up(self, optimizers: Mapping[str, Optimizer], config: TrainingConfig) -> None:
        """Gives them their state, and settles ``iteration``."""
        checkpoint = self._catalog.checkpoint
        if self.origin:
            with blaming(f"cannot go on from {self.origin.checkpoint.label}"):
                if self.origin.iteration and (why := _other_length(self.origin, config)):
                    raise NnpError(why)
                self._go_on(self.origin, optimizers, config)
            self._set(self.origin.parameters)
            self._catalog.checkpoint = self.origin.checkpoint
        elif self.has_snapshot or any(each._has_run for each in optimizers.values()):
            return
        elif not self._resumes or self._catalog.store.replaced:
            if solver_states.restore_or_warn(optimizers, self._catalog):
                self.news = f"The solvers start from the state in {checkpoint.label}, at epoch 1"
        else:
            with blaming(f"cannot go on from {checkpoint.label}"):
                self._from_the_model(self._saved(checkpoint, {}), optimizers, config)

    def _from_the_model(
        self, saved: Saved, optimizers: Mapping[str, Optimizer], config: TrainingConfig
    ) -> None:
        """A model that cannot be this run's own beginning is there to be fine-tuned."""
        if not saved.iteration:
            return
        if why := _other_length(saved, config) or _has_ended(saved, config):
            unused = ", and its solver state is not used" * bool(saved.states)
            warn("%s: %s; training starts at epoch 1%s", saved.checkpoint.label, why, unused)
        else:
            self._go_on(saved, optimizers, config)
            self.origin = saved

    def _go_on(
        self, saved: Saved, optimizers: Mapping[str, Optimizer], config: TrainingConfig
    ) -> None:
        solver_states.restore(optimizers, saved.states)
        self.iteration, label = saved.iteration or 0, saved.checkpoint.label
        if why := _has_ended(saved, config):
            self.has_ended, self.news = True, f"Nothing is left to train after {label}: {why}"
            return
        epoch = self.iteration // config.iter_per_epoch + 1
        self.news = f"Going on from {label} at epoch {epoch}"
        if saved.states:
            self.news += ", with its solver state"
        if saved.iteration is None:
            warn("%s has no epoch and no solver state, so only its weights are used", label)
        elif not saved.states and self._needs_state():
            warn("%s has no solver state, so the solvers start afresh", label)

    @contextlib.contextmanager
    def at_its_best(self) -> Iterator[Saved]:
        """A block in which the networks have the weights of the earlier run's best epoch."""
        assert self.origin is not None
        store, best = self._catalog.store, self.best or self.origin
        now = {name: Stored(to_host(store.array(name)).copy(), True) for name in store.names()}
        self._set(best.parameters)
        try:
            yield best
        finally:
            self._set(now)


def _latest(folder: Path, kind: str) -> Path | None:
    epochs = {path: checkpoints.epoch_in(path.name, kind) for path in folder.glob("results_*")}
    return max(filter(epochs.get, epochs), key=lambda path: epochs[path] or 0, default=None)


def _other_length(saved: Saved, config: TrainingConfig) -> str:
    theirs, ours = saved.checkpoint.iter_per_epoch, config.iter_per_epoch
    return f"its run had an iter_per_epoch of {theirs}, and this {ours}" * (0 < theirs != ours)


def _has_ended(saved: Saved, config: TrainingConfig) -> str:
    epoch, last = (saved.iteration or 0) // config.iter_per_epoch, config.max_epoch
    return f"it has reached epoch {epoch}, and max_epoch is {last}" * (epoch >= last)


def _iteration(optimizer: Message, state: SolverState, iter_per_epoch: int) -> int:
    """Returns when the solver had taken that many steps, which is an epoch's end if that can be."""
    if not (steps := max((kept.t for kept in state.parameters.values()), default=0)):
        return 0
    interval = max(optimizer.update_interval, 1)
    stepped = (max(optimizer.start_iter - 1, 0) // interval + steps) * interval
    left = -stepped % max(iter_per_epoch, 1)
    has_stopped = 0 < optimizer.end_iter < stepped + interval
    return stepped + left if left < interval or has_stopped else stepped
