"""The small records by which executors, optimizers and monitors name their variables."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from chainerlite.nnp._schema import Message

Record = TypeVar("Record", bound=NamedTuple)


class DataVariable(NamedTuple):
    """An input of a network, and the dataset's column that fills it."""

    variable_name: str
    data_name: str


class OutputVariable(NamedTuple):
    """An output of a network, and the name of its column in a table of results."""

    variable_name: str
    type: str
    data_name: str


class GeneratorVariable(NamedTuple):
    """An input that is filled anew for each pass: "Constant", "Normal", "Uniform" or "Range"."""

    variable_name: str
    type: str
    multiplier: float


class LossVariable(NamedTuple):
    """A variable whose mean is a term of the loss."""

    variable_name: str


class ParameterVariable(NamedTuple):
    """A parameter, which an optimizer trains if its multiplier is above 0."""

    variable_name: str
    learning_rate_multiplier: float


class MonitorVariable(NamedTuple):
    """A variable whose mean is a term of a monitor's value."""

    variable_name: str
    type: str
    data_name: str
    multiplier: float


class TrainingConfig(NamedTuple):
    """How long the file asks to be trained, and whether the best epoch's weights are kept."""

    max_epoch: int
    iter_per_epoch: int
    save_best: bool
    monitor_interval: int


def record(kind: type[Record], message: Message) -> Record:
    return kind._make(getattr(message, name) for name in kind._fields)


def records(kind: type[Record], messages: Iterable[Message]) -> list[Record]:
    return [record(kind, message) for message in messages]
