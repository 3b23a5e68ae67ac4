"""Executor, which runs a network from named arrays to named arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from chainerlite._autograd import as_array, force_backprop_mode, grad, no_backprop_mode
from chainerlite._migrations import executor_state
from chainerlite.backend._arrays import Array, is_array, is_device_array, on_its_device, to_host
from chainerlite.configuration import using_config
from chainerlite.nnp._converters._gradients import listening
from chainerlite.nnp._errors import blaming, unknown
from chainerlite.nnp._graph.records import DataVariable, GeneratorVariable, OutputVariable, records
from chainerlite.nnp._running.evaluations import Evaluations
from chainerlite.nnp._running.network import Network, device_for
from chainerlite.nnp._schema import Message


class Executor:
    """A file's recipe for predicting: which network to run, from which inputs to which outputs.

    `Nnp.get_executor` returns it. It computes what nnabla would, one batch at a time. A
    `chainerlite.nnp.Predictor` is the faster way to predict many examples.

    Attributes:
        name: The file's name for it.
        network_name: The name of the network that it runs.
    """

    def __init__(self, message: Message, network: Network) -> None:
        self.name: str = message.name
        self.network_name: str = message.network_name
        self._network = network
        self._data = records(DataVariable, message.data_variable)
        self._outputs = records(OutputVariable, message.output_variable)
        self._generators = records(GeneratorVariable, message.generator_variable)
        self._evaluations = Evaluations.of(message)
        graph = network._graph
        # Its backward pass shows only in what such a function stores.
        stores = message.need_back_propagation and any(s.type == "VATNoise" for s in graph.steps)
        self._losses = graph.named_by(message.loss_variable) if stores else []

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(executor_state(state))

    def __repr__(self) -> str:
        return f"Executor({self.name!r}, network_name={self.network_name!r})"

    @property
    def batch_size(self) -> int:
        """The `Network.batch_size` of its network. `execute` takes batches of other sizes too."""
        return self._network.batch_size

    def set_batch_size(self, batch_size: int) -> None:
        """Sets the ``batch_size`` of its network, as `Network.set_batch_size` does."""
        self._network.set_batch_size(batch_size)

    def get_data_variables(self) -> list[DataVariable]:
        """Returns a `DataVariable` for each input that the caller has to give."""
        return list(self._data)

    def get_output_variables(self) -> list[OutputVariable]:
        """Returns an `OutputVariable` for each result of `execute`."""
        return list(self._outputs)

    def get_generator_variables(self) -> list[GeneratorVariable]:
        """Returns a `GeneratorVariable` for each input that `execute` fills by itself."""
        return list(self._generators)

    def get_network(self) -> Network:
        """Returns the `Network` that `execute` runs."""
        return self._network

    def execute(self, inputs: Mapping[str, Any] | None = None) -> dict[str, Array]:
        """Runs the network on one batch, and returns an array for each output by its name.

        Dropout and batch statistics apply where the file asks for them, whatever ``config.train``
        is. The pass is repeated ``num_evaluations`` times, with new generator variables, and the
        result is the mean, or the "last" or the "std" if the file's ``repeat_evaluation_type`` says
        so. Images are not scaled. The results are NumPy arrays unless an input is on a GPU.

        Args:
            inputs: Arrays by the names of variables or of dataset columns. The batch may have any
                size, unless the file has fixed one. An input that is left out has the values that
                were put into its `Network.get_variable`.
        """
        inputs = {} if inputs is None else inputs
        if not isinstance(inputs, Mapping):
            raise TypeError(f"execute: needs a dictionary of inputs, got {type(inputs).__name__}")
        given = {self._variable(key): _numbers(key, x) for key, x in inputs.items()}
        stays = any(map(is_device_array, given.values()))
        device = device_for(self._network, given.values())
        with device.create_context(), using_config("train", True), no_backprop_mode():
            sent = {name: device.send(x) for name, x in given.items()}
            results = self._evaluations.reduced(lambda: self._pass(sent))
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

    def _pass(self, given: dict[str, Array]) -> dict[str, Array]:
        network = self._network
        if not self._losses:
            return {name: y.array for name, y in network.compute(given).items()}
        with force_backprop_mode(), listening() as leaves:
            results = network.compute(given, dict.fromkeys([*network.outputs, *self._losses]))
        grad([results[name] for name in self._losses], leaves)
        return {name: results[name].array for name in network.outputs}


@on_its_device
def _numbers(key: str, x: Any) -> Array:
    """Returns an input as an array, with floats of any width as float32."""
    if not is_array(x := as_array(x)):
        with blaming(f"input {key!r}", ValueError):
            x = np.asarray(x)
    return x.astype(np.float32, copy=False) if x.dtype.kind == "f" else x
