"""What a file holds for training to go on from: the solvers' states, and how far the run had come.

nnabla has kept the states in the message, in a member ``optimizer.protobuf``, and now in members
that end in ``.optimizer``. It has the epoch only in a name such as ``results_current_5.nnp``.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from chainerlite.nnp import _schema
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._files import parameter_files
from chainerlite.nnp._limits import Room
from chainerlite.nnp._schema import Message
from chainerlite.serializers._archive import DAMAGE

_MARK = "chainerlite_run.json"
_PROTOBUF, _OF_THE_MESSAGE = "optimizer.protobuf.optimizer", "network_optimizer.protobuf.optimizer"
_HDF5 = re.compile(r"(.*)_([^_]+)_optimizer\.h5\.optimizer", re.DOTALL)
_NUMBERED = re.compile(r"results_(current|best)_([0-9]{1,9})\.nnp")
_LONGEST_MARK = 1024


class Kept(NamedTuple):
    """What a solver keeps for a parameter, under nnabla's names and in the file's layout."""

    t: int
    arrays: dict[str, np.ndarray]


class SolverState(NamedTuple):
    type: str
    parameters: dict[str, Kept]


class Mark(NamedTuple):
    """Our own member. A solver's count of steps need not have begun with the run."""

    run: str
    iteration: int | None


@dataclasses.dataclass
class Checkpoint:
    """Its members are parsed only for training, so damage there does not keep a model from use."""

    label: str = ""
    epoch: int | None = None  # as the file's name has it
    iter_per_epoch: int = 0
    members: dict[str, bytes] = dataclasses.field(default_factory=dict)

    def take(self, name: str, data: bytes) -> None:
        self.members[_PROTOBUF if name == "optimizer.protobuf" else name] = data

    def take_from(self, message: Message) -> None:
        """Moves the states out of a file's message. Those of a member outrank them."""
        self.iter_per_epoch = message.training_config.iter_per_epoch
        moved = _schema.new_message()
        for each in (each for each in message.optimizer if each.solver.states):
            solver = moved.optimizer.add(name=each.name).solver
            solver.type = each.solver.type
            solver.states.extend(each.solver.states)
            each.solver.ClearField("states")
        if moved.optimizer:
            self.members = {_OF_THE_MESSAGE: moved.SerializeToString(), **self.members}

    @property
    def has_states(self) -> bool:
        return bool(self.members.keys() - {_MARK})

    def states(self, limit: int) -> dict[str, SolverState]:
        """Returns them by the names of their optimizers."""
        found, room = {}, Room(limit)
        for name, data in self.members.items():
            with blaming(f"member {name!r}"):
                if match := _HDF5.fullmatch(name):
                    found[match[1]] = SolverState(match[2], _from_hdf5(data, room))
                elif name.endswith(".protobuf.optimizer"):
                    found |= _from_message(parameter_files.parse_binary(data, room))
                elif name != _MARK:
                    raise NnpError("needs a name like NAME_TYPE_optimizer.h5.optimizer")
        return found

    def iteration(self) -> int | None:
        """Returns how many iterations its weights have had, if the file says so."""
        if _MARK in self.members:
            return _mark(self.members[_MARK]).iteration
        is_known = self.epoch is not None and self.iter_per_epoch > 0
        return (self.epoch or 0) * self.iter_per_epoch if is_known else None


def is_member(name: str) -> bool:
    is_sidecar = name.rpartition("/")[2].startswith("._")
    return (name.endswith(".optimizer") and not is_sidecar) or name in ("optimizer.protobuf", _MARK)


def epoch_in(name: str, kind: str | None = None) -> int | None:
    """Reads a file's name. ``kind`` is "current" or "best"; by default either will do."""
    match = _NUMBERED.fullmatch(name)
    return int(match[2]) if match and kind in (None, match[1]) else None


def mark_of(path: str | os.PathLike[str]) -> Mark | None:
    """Returns None for a file that another program wrote, or that is damaged."""
    with (
        contextlib.suppress(*DAMAGE, KeyError, OSError, OverflowError, NnpError),
        zipfile.ZipFile(path) as archive,
        archive.open(_MARK) as file,
    ):
        return _mark(file.read(_LONGEST_MARK))
    return None


def _mark(data: bytes) -> Mark:
    with blaming(f"member {_MARK!r}", ValueError, RecursionError):
        match json.loads(data[:_LONGEST_MARK]):
            case {"run": str(run), "iteration": None | int() as i} if 0 <= (i or 0) < 2**63:
                return Mark(run, i)
        raise NnpError(f"needs a run and a count of iterations, got {data[:80]!r}")


def _from_hdf5(data: bytes, room: Room) -> dict[str, Kept]:
    groups: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for path, array, _ in parameter_files.hdf5_datasets(data, room):
        name, _, key = path.rpartition("/")
        groups[name][key] = array
    found = {}
    for name, arrays in groups.items():
        t = arrays.pop("t", None)
        if t is None or t.shape or t.dtype.kind not in "iu" or not 0 <= t < 2**32:
            raise NnpError(f"{name!r} needs a count of steps as 't', got {t!s:.80}")
        found[name] = Kept(int(t), {k: parameter_files.as_floats(x) for k, x in arrays.items()})
    return found


def _from_message(message: Message) -> dict[str, SolverState]:
    found = {}
    for optimizer in message.optimizer:
        found[optimizer.name] = state = SolverState(optimizer.solver.type, {})
        for each in optimizer.solver.states:
            with blaming(f"parameter {each.key!r}", ValueError):
                entries = each.value.state_parameter
                arrays = {x.key: parameter_files.array_in(x.value) for x in entries}
            state.parameters[each.key] = Kept(each.value.t, arrays)
    return found


def as_members(states: Mapping[str, SolverState], mark: Mark) -> dict[str, bytes]:
    members = {_MARK: json.dumps(mark._asdict()).encode()}
    if not all(_suits_hdf5(sorted(state.parameters)) for state in states.values()):
        return members | {_PROTOBUF: _as_protobuf(states)}
    for optimizer, state in states.items():
        datasets = {
            f"{name}/{key}": array
            for name, kept in state.parameters.items()
            for key, array in {"t": np.int64(kept.t), **kept.arrays}.items()
        }
        places = {name: {"index": index} for index, name in enumerate(state.parameters)}
        data = parameter_files.hdf5_of(datasets, places)
        members[f"{optimizer}_{state.type}_optimizer.h5.optimizer"] = data
    return members


def _suits_hdf5(names: list[str]) -> bool:
    """From HDF5, nnabla gives a parameter the state of any other whose name starts with its own."""
    is_mixed_up = any(longer.startswith(name) for name, longer in pairwise(names))
    return not is_mixed_up and not parameter_files.unfit_for_hdf5(f"{name}/t" for name in names)


def _as_protobuf(states: Mapping[str, SolverState]) -> bytes:
    message = _schema.new_message()
    for optimizer, state in states.items():
        solver = message.optimizer.add(name=optimizer).solver
        solver.type = state.type
        for name, kept in state.parameters.items():
            entry = solver.states.add(key=name).value
            entry.t = kept.t
            for key, array in kept.arrays.items():
                parameter_files.put(array, entry.state_parameter.add(key=key).value)
    return message.SerializeToString()
