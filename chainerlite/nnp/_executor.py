"""Executor, which runs a network from named arrays to named arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from chainerlite._autograd import as_array, no_backprop_mode
from chainerlite.backend._arrays import Array, get_array_module, is_array, is_device_array, on_its_device, to_host
from chainerlite.configuration import using_config
from chainerlite.nnp._errors import NnpError, blaming, unknown
from chainerlite.nnp._network import Network
from chainerlite.nnp._records import DataVariable, GeneratorVariable, OutputVariable, records
from chainerlite.nnp._schema import Message

_MOST_EVALUATIONS = 10_000


class Executor:
    """One of a file's executors. `Nnp.get_executor` makes it."""

    def __init__(self, message: Message, network: Network) -> None:
        self.name: str = message.name
        self.network_name: str = message.network_name
        self._network = network
        self._data = records(DataVariable, message.data_variable)
        self._outputs = records(OutputVariable, message.output_variable)
        self._generators = records(GeneratorVariable, message.generator_variable)
        self._evaluations = max(message.num_evaluations, 1)
        self._reduction = message.repeat_evaluation_type
        self._scales_images = not message.no_image_normalization  # for whoever reads them
        if self._evaluations > _MOST_EVALUATIONS:
            raise NnpError(
                f"num_evaluations may be up to {_MOST_EVALUATIONS}, got {self._evaluations}"
            )

    def __repr__(self) -> str:
        return f"Executor({self.name!r}, network_name={self.network_name!r})"

    @property
    def batch_size(self) -> int:
        """That of its network. `execute` takes batches of any size."""
        return self._network.batch_size

    def set_batch_size(self, batch_size: int) -> None:
        self._network.set_batch_size(batch_size)

    def get_data_variables(self) -> list[DataVariable]:
        return list(self._data)

    def get_output_variables(self) -> list[OutputVariable]:
        return list(self._outputs)

    def get_generator_variables(self) -> list[GeneratorVariable]:
        return list(self._generators)

    def get_network(self) -> Network:
        """Returns the network that `execute` runs."""
        return self._network

    def execute(self, inputs: Mapping[str, Any] | None = None) -> dict[str, Array]:
        """Returns an array for each output variable, computed as the file says whatever the config.

        The keys are names of variables, or the ``data_name`` of one. Inputs that are left out come
        from the network's `Network.get_variable`. Arrays from the host give arrays on the host.
        """
        inputs = {} if inputs is None else inputs
        if not isinstance(inputs, Mapping):
            raise TypeError(f"execute: needs a dictionary of inputs, got {type(inputs).__name__}")
        given = {self._variable(key): _numbers(key, x) for key, x in inputs.items()}
        stays = any(map(is_device_array, given.values()))
        device = self._network._device_for(given.values())
        with device.create_context(), using_config("train", True), no_backprop_mode():
            results = self._reduced({name: device.send(x) for name, x in given.items()})
            # Copies, since a result may be a view of an input or of a parameter.
            return {name: (y if stays else to_host(y)).copy() for name, y in results.items()}

    def _variable(self, key: str) -> str:
        names = {each.data_name: each.variable_name for each in self._data}
        variables = self._network._graph.variables
        if key in self._network.inputs or (key in variables and key not in names):
            return key
        if key not in names:
            raise unknown(f"executor {self.name!r}", "input", key, self._network.inputs)
        return names[key]

    def _reduced(self, given: dict[str, Array]) -> dict[str, Array]:
        passes = (self._network.compute(given) for _ in range(self._evaluations))
        last = {name: y.array for name, y in next(passes).items()}
        if self._evaluations == 1 and self._reduction != "std":
            return last
        # Sums of the distances from the first pass, which keep their digits.
        first = {name: y.astype(np.float64) for name, y in last.items()}
        sums = {name: [y * 0, y * 0] for name, y in first.items()}
        with blaming(f"executor {self.name!r}", ValueError):
            for results in passes:
                last = {name: y.array for name, y in results.items()}
                for name, y in last.items():
                    distance = y - first[name]
                    sums[name] = [sums[name][0] + distance, sums[name][1] + distance**2]
        return {name: self._statistic(y, first[name], *sums[name]) for name, y in last.items()}

    def _statistic(self, last: Array, first: Array, total: Array, squares: Array) -> Array:
        if self._reduction == "last":
            return last
        shift = total / self._evaluations
        if self._reduction == "std":
            value = abs(squares / self._evaluations - shift**2) ** 0.5
        else:
            value = first + shift
        return get_array_module(last).asarray(value, last.dtype)


@on_its_device
def _numbers(key: str, x: Any) -> Array:
    """Returns an input as an array, with floats of any width as float32."""
    if not is_array(x := as_array(x)):
        with blaming(f"input {key!r}", ValueError):
            x = np.asarray(x)
    return x.astype(np.float32, copy=False) if x.dtype.kind == "f" else x
