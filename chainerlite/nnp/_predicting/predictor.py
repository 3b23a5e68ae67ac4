"""The Predictor of a file's network, which knows its executors and the files of its examples."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from chainerlite._errors import listed
from chainerlite.inference import _predictor
from chainerlite.inference._batch_independence import Arrays
from chainerlite.inference._batching import Batcher
from chainerlite.inference._options import Options
from chainerlite.nnp._archive import Nnp
from chainerlite.nnp._data.example_files import Files
from chainerlite.nnp._data.forms import form_of
from chainerlite.nnp._errors import NnpError, unknown
from chainerlite.nnp._predicting.batch_sizes import batcher_for
from chainerlite.nnp._predicting.examples import with_files_read
from chainerlite.nnp._predicting.model import choose
from chainerlite.nnp._predicting.replica import Replica
from chainerlite.nnp._running.network import Network


class Predictor(_predictor.Predictor):
    """`chainerlite.Predictor` for a network as its file describes it.

    It normalizes by the stored statistics, and drops nothing out unless the executor asks for
    several evaluations.

    Args:
        model: An `Nnp` or a `Network`, in place of ``options.graph`` and ``options.weights``.
        executor: The name of the executor to follow; by default the first.
        network: The name of a network to run instead.
        name: What its reported keys start with.

    Attributes:
        inputs: The names of the variables that it takes, in order.
        outputs: Likewise, those that it returns.
    """

    def __init__(
        self,
        options: Options | None = None,
        model: Nnp | Network | None = None,
        *,
        executor: str | None = None,
        network: str | None = None,
        name: str = "predictor",
    ) -> None:
        if not isinstance(options, Options | None):
            raise TypeError(
                f"Predictor: options must be an Options, got {type(options).__name__}; "
                "pass Options(graph=path), or an Nnp or a Network as model=..."
            )
        options = options or Options()
        chosen = choose(options, model, executor, network)
        self.inputs, self.outputs = chosen.inputs, chosen.outputs
        self._columns, self._files = chosen.columns, Files(options)
        self._graph, self._executor = chosen.graph, chosen.executor
        self._batcher = batcher_for(chosen, options)
        source = options, chosen.catalog, chosen.graph
        self._forms = [
            form_of(*source, port.name, chosen.executor, port.example_shape)
            for port in self._batcher.inputs
        ]
        replicas = [Replica(chosen, device, options) for device in options.devices]
        if replicas[0].is_deterministic:
            self._batcher.trial = replicas[0].trial
        self._start(options, replicas, name, chosen.network.network_name)

    def __repr__(self) -> str:
        return f"<Predictor of {self._graph}: {listed(self.inputs)} to {listed(self.outputs)}>"

    def _prepared(self, inputs: tuple[Any, ...]) -> tuple[Batcher, dict[str, Any], Any]:
        given = self._by_name(inputs)
        for port, form in zip(self._batcher.inputs, self._forms, strict=True):
            given[port.name] = with_files_read(port, given[port.name], self._files, form)
        return self._batcher, given, None

    def _returned(self, results: Arrays) -> Any:
        return tuple(results.values()) if len(results) > 1 else results[self.outputs[0]]

    def _by_name(self, inputs: tuple[Any, ...]) -> dict[str, Any]:
        if len(inputs) != 1 or not isinstance(inputs[0], Mapping):
            if len(inputs) != len(self.inputs):
                needs = f"inputs for {listed(self.inputs)}"
                raise TypeError(f"predict: {self._graph} needs {needs}, got {len(inputs)}")
            return dict(zip(self.inputs, inputs, strict=True))
        given = inputs[0]
        keys = {name: name if name in given else self._columns[name] for name in self.inputs}
        if others := [key for key in given if key not in keys.values()]:
            raise unknown(str(self._graph), "input", others[0], self.inputs)
        if missing := [name for name, key in keys.items() if key not in given]:
            raise NnpError(f"{self._graph} needs a value for {listed(missing)}")
        return {name: given[key] for name, key in keys.items()}
