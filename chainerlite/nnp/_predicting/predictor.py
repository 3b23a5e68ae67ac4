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

_OF_IMAGES = {"resize_images", "scale_images"}  # which an Nnp passes on


class Predictor(_predictor.Predictor):
    """Runs a frozen copy of a file's network on any number of examples.

    It has the methods of `chainerlite.inference.Predictor`. ``predict`` takes an array or a list of
    examples for each of ``inputs``, and returns an array for each of ``outputs``, in a tuple if
    there are several. A dictionary, by the names of variables or of dataset columns, gives a
    dictionary. A list of ``pathlib.Path`` objects is read as images or other files of one example
    each. Text is never taken for a path.

    Batch normalization, MeanSubtraction and MinMaxQuantize with ``ema`` use their stored
    statistics, even where the file asks for those of the batch. If an executor asks for that, the
    results differ from nnabla's, and the logger ``chainerlite.nnp`` says so. Dropout and
    augmentation are off, unless the executor has a ``num_evaluations`` above 1 to average over
    them. Predicting changes no running statistic.

    **Batches.** A variable's batch axis is the one that the file declares as -1, so it may be the
    second in a time-major network. With no -1, it is the axis that has the file's batch size. A
    `Node` with -1 in its shape settles any doubt. The examples run in batches of the ``batch_size``
    of the options, with a shorter last one, except in these cases:

    - An input with no batch axis goes whole into every batch.
    - If a Reshape or the like fixes the batch size, batches have that size, and the last is padded.
    - If an output has no batch axis, such as a mean, all the examples run at once.
    - They also run at once if a result depends on the other examples or on its place, as with a
      Softmax over axis 0. If the file also fixes the batch size, it needs whole batches, and
      padding is an error.
    - With no examples, one batch of zeros finds the shapes of the empty outputs.

    Whether results depend on other examples is found by four trial batches, in the first call that
    needs several batches or a padded one. A network with random functions, or with a converter or
    link of your own, is not tried, and is taken to keep its examples apart. If it does not, give it
    a ``batch_size`` that holds them all.

    **Rewriting.** The first batch of each shape is run once more, to record its ops, which are then
    folded and fused as a link's are. A random function, your own converter, or a function that
    reads values is left as it is, and `why_not_traced` lists those. A network in which a shape
    depends on the data is not rewritten.

    Args:
        options: An `Options`. Unless there is a ``model``, its ``graph`` is the file to open.
        model: An `Nnp` or a `Network`, which is copied as it is now.
        executor: The name of the executor to follow. By default it is the first, and a file with no
            executor runs its first network.
        network: The name of a network to run in place of an executor.
        name: The first part of the keys under which it reports its times.

    Attributes:
        inputs: The names of the variables that it takes, in order.
        outputs: The names of the variables that it returns, in order.

    >>> from chainerlite import nnp
    >>> graph = b'''network { name: "net"
    ...     variable { name: "x" type: "Buffer" shape { dim: [-1, 3] } }
    ...     variable { name: "y" type: "Buffer" shape { dim: [-1, 3] } }
    ...     function { type: "Softmax" input: "x" output: "y" softmax_param { axis: 1 } } }'''
    >>> predictor = nnp.Predictor(nnp.Options(graph=graph, batch_size=32))
    >>> predictor(np.zeros((100, 3))).shape
    (100, 3)
    >>> predictor.classify([[0, 2, 1], [5, 0, 4]]).classes.tolist()
    [[1, 2, 0], [0, 2, 1]]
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
        if isinstance(model, Nnp):
            given = vars(model._catalog.options)
            options = Options(**{name: given[name] for name in _OF_IMAGES & given.keys()}) | options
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
