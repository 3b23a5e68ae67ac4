"""The small records by which executors, optimizers and monitors name their variables."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from chainerlite.nnp._schema import Message

Record = TypeVar("Record", bound=NamedTuple)


class DataVariable(NamedTuple):
    """An input of a network that is filled from a dataset.

    Attributes:
        variable_name: The network's name for the input.
        data_name: The dataset's column that fills it.
    """

    variable_name: str
    data_name: str


class OutputVariable(NamedTuple):
    """An output of an executor.

    Attributes:
        variable_name: The network's name for the output.
        type: The kind of output that the file declares, which changes no value.
        data_name: The name of its column in a table of results.
    """

    variable_name: str
    type: str
    data_name: str


class GeneratorVariable(NamedTuple):
    """An input that is filled anew for each pass, with noise or a constant, and not from data.

    Attributes:
        variable_name: The network's name for the input.
        type: "Constant" for ones, "Normal" for standard normal noise, "Uniform" for noise from -1
            to 1, or "Range" for 0, 1, 2 and so on along the last axis.
        multiplier: What those values are multiplied by.
    """

    variable_name: str
    type: str
    multiplier: float


class LossVariable(NamedTuple):
    """A term of an optimizer's loss, which is the mean of the variable ``variable_name``."""

    variable_name: str


class ParameterVariable(NamedTuple):
    """A parameter that an optimizer lists.

    Attributes:
        variable_name: The file's name for the parameter.
        learning_rate_multiplier: The parameter is trained if this is above 0. As in nnabla, its
            size has no other effect.
    """

    variable_name: str
    learning_rate_multiplier: float


class MonitorVariable(NamedTuple):
    """A variable whose mean is a term of a monitor's value.

    Attributes:
        variable_name: The network's name for the variable.
        type: "Error" marks a value by which ``save_best`` may choose an epoch.
        data_name: The file's label for it.
        multiplier: As the file has it. It has no effect.
    """

    variable_name: str
    type: str
    data_name: str
    multiplier: float


class TrainingConfig(NamedTuple):
    """How long the file asks to be trained, and which epoch is to be kept.

    A count that the file does not give is 0.

    Attributes:
        max_epoch: The number of epochs.
        iter_per_epoch: The number of iterations in an epoch. With 0, an epoch is one pass over the
            dataset.
        save_best: Keep the epoch at which the monitor ``valid_error`` is lowest. Without one of
            that name, the last monitor of type "Error" decides, by preference one with "valid" in
            its name. Without any such monitor, or without ``save_best``, the latest epoch is kept.
        monitor_interval: The number of epochs between runs of the monitors. 0 means 10.
    """

    max_epoch: int
    iter_per_epoch: int
    save_best: bool
    monitor_interval: int


def record(kind: type[Record], message: Message) -> Record:
    return kind._make(getattr(message, name) for name in kind._fields)


def records(kind: type[Record], messages: Iterable[Message]) -> list[Record]:
    return [record(kind, message) for message in messages]
