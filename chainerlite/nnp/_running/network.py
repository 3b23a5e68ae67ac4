"""Network, one of a file's networks as a Chain."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Operand, Parameter, Variable, as_array, as_variable
from chainerlite._errors import expect_count, listed
from chainerlite._io.state import Json, State, Stored, extras
from chainerlite._migrations import network_state
from chainerlite.backend._arrays import is_array, to_host
from chainerlite.backend._devices import CPU, Device, get_device_from_array
from chainerlite.functions._losses.common import Logits
from chainerlite.inference import _frozen_link
from chainerlite.link import Chain, Link
from chainerlite.nnp._errors import NnpError, blaming, unknown
from chainerlite.nnp._graph.graph import Graph, Step
from chainerlite.nnp._limits import expect_room
from chainerlite.nnp._running import escaping
from chainerlite.nnp._running.cut import Cut
from chainerlite.nnp._running.plan import Plan
from chainerlite.nnp._running.runner import Runner
from chainerlite.nnp._running.store import Store, forget


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


class Network(Chain):
    """One of a file's networks, as a `Chain`. `Nnp.get_network` returns it.

    **Layers.** An Affine, Convolution, Deconvolution, BatchNormalization or Embed whose weights are
    parameters becomes the matching link, such as `L.Linear`. ``net[scope]`` is that link, where the
    scope is the weight's name up to its last ``/``. If the name has no ``/``, or another layer has
    that scope, it is the whole name. Any other parameter is a `chainerlite.Parameter` under its
    whole name. ``list(net)`` gives all these keys. A weight that several functions use has one
    owner, so it is updated once.

    Assigning a link or a Parameter to ``net[scope]`` replaces that part in all the file's networks.
    A copy of a network shares nothing with them.

    **Names.** Attributes, logs and saved files need a Python name for each scope, so
    ``net["classes/affine"]`` is also ``net.classes__affine``. The rules are:

    - A ``/`` becomes ``__``.
    - An underscore stays if a letter or a digit follows it, unless that is an ``x`` before a hex
      digit.
    - Any other character but an ASCII letter or digit becomes ``_xHEX_``, with its code for HEX.
    - So does the first character, if the name would be a keyword or an attribute of a Network, or
      would not start with a letter.
    - The empty scope is ``_``.

    Console's loops are expanded. Each copy has ``[i]`` in place of ``{Loop}`` in its name, or else
    ``_Loop[i]`` at the end.

    Attributes:
        inputs: The names of the variables that a call takes, in order.
        outputs: The names of the variables that a call returns, in order.
        network_name: The file's name for it. ``name`` is that too, until a Chain renames it.
    """

    network_name = ""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    def __init__(self, graph: Graph, store: Store, cut: Cut, size_limit: int) -> None:
        super().__init__()
        self.name = self.network_name = graph.name
        self.inputs, self.outputs = cut.inputs, cut.outputs
        self._graph, self._batch_size = graph, graph.batch_size
        self._runner = Runner(graph, store, store.layers, store.owners, cut.generators, size_limit)
        self._filled: dict[str, Variable] = {}
        keys = dict.fromkeys(map(store.use, cut.parameters))
        self._attributes = {key: escaping.escape(key, _is_reserved) for key in keys}
        with self.init_scope():
            for key, attribute in self._attributes.items():
                Chain.__setattr__(self, attribute, store.parts[key])
        store.networks.add(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_runner": self._runner.detached(), "_filled": dict(self._filled)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(network_state(state, Runner))

    # Its parts

    def __getitem__(self, scope: str) -> Link | Parameter:
        return vars(self)[self._attribute(scope)]

    def __setitem__(self, scope: str, part: Link | Parameter) -> None:
        setattr(self, self._attribute(scope), part)

    def __contains__(self, scope: object) -> bool:
        return scope in self._attributes

    def __iter__(self) -> Iterator[str]:
        """Yields what ``net[...]`` takes."""
        return iter(self._attributes)

    def _attribute(self, scope: str) -> str:
        if scope in self._attributes:
            return self._attributes[scope]
        if scope in self._children or scope in self._params:
            return scope
        raise unknown(str(self._graph), "layer", scope, self._attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self).get("_attributes", {}).values():
            if isinstance(value, Link) and not self._within_init_scope:
                self._warn_if_meant_for_a_layer(name)
            super().__setattr__(name, value)
            return
        key, old = escaping.unescape(name), vars(self)[name]
        kind = Link if isinstance(old, Link) else Parameter
        if not isinstance(value, kind):
            raise TypeError(f"{self._graph}: {key!r} needs a {kind.__name__}, got {value!r:.80}")
        if old._location != CPU:
            value.to_device(old._location)
        if (store := self._runner.store) is not None:
            store.replace(key, value)
        for network in [self] if store is None else store.networks:
            network._follow(key, value)

    def _warn_if_meant_for_a_layer(self, name: str) -> None:
        if scopes := [key for key in self._attributes if key.startswith(f"{name}/")]:
            warnings.warn(
                f"{self._graph}: the attribute {name} is none of its layers; to replace one, "
                f"assign to net[{scopes[0]!r}]",
                stacklevel=3,
            )

    def _follow(self, key: str, part: Link | Parameter) -> None:
        if key in self._attributes:
            part.name = self._attributes[key]
            vars(self)[part.name] = part

    @property
    def _location(self) -> Device:
        """That of its parameters, which another network of the file may have moved."""
        first = next(iter(self._attributes), None)
        return super()._location if first is None else self[first]._location

    def _state_to_save(self) -> State:
        """The parameters, and how often each function that counts has run."""
        state = super()._state_to_save()
        if self._runner.has_counts:
            state["_lite/"] = extras({"counts": Json(self._runner.counts)})
        return state

    def _state_to_load(self, stored: Stored) -> State:
        if self._runner.has_counts and (part := stored.extras()):
            self._runner.load_counts(part, "counts")
        stored.then(lambda: forget(self.params()))
        return super()._state_to_load(stored)

    # Its variables

    @property
    def batch_size(self) -> int:
        """The batch size of the inputs that `get_variable` makes. A call may have any other."""
        return self._batch_size

    def set_batch_size(self, batch_size: int) -> None:
        """Sets the ``batch_size`` of the inputs that `get_variable` makes from now on.

        If it differs, those that were made with a batch axis are forgotten.
        """
        if expect_count("set_batch_size", "batch_size", batch_size) != self._batch_size:
            self._batch_size = int(batch_size)
            shapes = {name: self._graph.variables[name].shape for name in self._filled}
            self._filled = {name: x for name, x in self._filled.items() if -1 not in shapes[name]}

    def get_variable(self, name: str) -> Variable:
        """Returns the variable called ``name``, for working with a network as nnabla does.

        An input is a Variable that the network keeps, at first of zeros: put your data into its
        ``array``. Any other variable is computed from the inputs that have been filled so far.
        """
        self._graph.expect([name])
        if name in self._runner.replaced:
            return self._runner.replaced[name]
        is_input = name in self.inputs or self._graph.is_input(name)
        if is_input and name not in self._filled:
            with blaming(f"{self._graph}: input {name!r}", ValueError):
                shape = self._graph.shape(name, self._batch_size)
                zeros = np.zeros(expect_room(shape, self._runner.size_limit), np.float32)
            self._filled[name] = Variable(self._location.send(zeros), name=name)
        return self._filled[name] if is_input else self.compute({}, [name])[name]

    def replace_variable(self, name: str, variable: Operand | None) -> None:
        """Makes the network use a value of yours in place of one of its variables.

        Args:
            name: The name of an input, a parameter or any other variable.
            variable: An array, or a Variable, which then gets gradients. None undoes the
                replacement.
        """
        self._graph.expect([name])
        self._runner.changes += 1
        if variable is None:
            self._runner.replaced.pop(name, None)
        else:
            self._expect_numbers(name, variable)
            self._runner.replaced[name] = as_variable(variable)

    # Running

    def forward(self, *inputs: Operand) -> Variable | tuple[Variable, ...]:
        """Returns a Variable for each of the network's outputs, in a tuple if there are several.

        ``inputs`` has an array or a Variable for each of the network's inputs, where those given to
        `replace_variable` may be left out. The batch size is theirs, and other dtypes are taken as
        float32, like the weights.

        Batch statistics, dropout and augmentation apply only where the file asks for them and
        ``config.train`` is true, so an Evaluator is safe to use.

        If an output comes from a Softmax or a Sigmoid, `L.Classifier` computes its loss from the
        scores before that function, and the cross entropy itself refuses the probabilities.
        """
        names = [name for name in self.inputs if name not in self._runner.replaced]
        if len(inputs) not in (len(names), len(self.inputs)):
            raise TypeError(f"{self._graph}: needs inputs for {listed(names)}, got {len(inputs)}")
        given = zip(names if len(inputs) == len(names) else self.inputs, inputs, strict=True)
        values = dict(given)
        lasts = self._squashing_steps({*values, *self._runner.replaced})
        results = self.compute(values, [*self.outputs, *(s.inputs[0] for s in lasts.values())])
        for name, step in lasts.items():
            cure = (
                f"cut the network before {step}, with get_network(..., outputs={step.inputs[0]!r})"
            )
            loss = f"{step.type.lower()}_cross_entropy"
            results[name]._logits = Logits(results[step.inputs[0]], loss, cure)
        outputs = tuple(results[name] for name in self.outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def _squashing_steps(self, given: set[str]) -> dict[str, Step]:
        """Returns the Softmax or Sigmoid that each output comes from, if it does."""
        steps = {name: self._graph.last_step(name) for name in self.outputs}
        return {
            name: step
            for name, step in steps.items()
            if step
            and step.type in ("Softmax", "Sigmoid")
            and step.fields.get("axis", 1) in (1, -1)
            if given.isdisjoint([name, *step.outputs])
        }

    def compute(
        self, inputs: Mapping[str, Operand], outputs: str | Iterable[str] | None = None
    ) -> dict[str, Variable]:
        """Runs any part of the network, and returns a dictionary of Variables by name.

        Only the functions that the outputs need are run.

        Args:
            inputs: Arrays or Variables by name, for any of the network's variables. Generator
                variables that are left out are drawn.
            outputs: The names of the variables to compute, or one name. None means the network's
                own outputs.
        """
        if not isinstance(inputs, Mapping):
            got = type(inputs).__name__
            raise TypeError(f"{self._graph}: needs a dictionary of inputs by name, got {got}")
        outputs = self.outputs if outputs is None else as_names(outputs)
        runner = self._runner
        given = {**self._filled, **runner.replaced, **inputs}
        plan = runner.plan(tuple(given), outputs)
        with blaming(self._graph):
            values = {name: self._as_input(plan, name, x) for name, x in given.items()}
            latest_first = {name: values[name] for name in (*inputs, *runner.replaced, *given)}
            batch_size = runner.batch_of(latest_first, self._batch_size)
            device = device_for(self, values.values())
            with device.create_context():
                for name in plan.inputs:
                    values[name] = as_variable(device.send(runner.generated(name, batch_size)))
                values.update((name, runner.parameter(self, name)) for name in plan.parameters)
                try:
                    plan.run(values, functools.partial(runner.perform, self, batch_size, device))
                except NnpError as error:
                    if cause := self._likely_cause(given, batch_size):
                        raise NnpError(f"{error}; {cause}") from error.__cause__
                    raise
        return {name: values[name] for name in outputs}

    def _likely_cause(self, given: Mapping[str, Operand], batch_size: int) -> str:
        """Returns how the inputs of a pass that failed depart from what the file declares."""
        graph = self._graph
        for name, x in given.items():
            declared = graph.variables[name].shape
            if graph.is_input(name) and declared and x.shape != graph.shape(name, batch_size):
                needs = str(declared).replace("-1", "batch")
                return f"the file has {name!r} as {needs}, but it came as {x.shape}"
        shapes = (step.fields.get("shape", ()) for step in graph.steps)
        if batch_size != graph.batch_size and any(graph.batch_size in each for each in shapes):
            return f"the file may fix its batch size of {graph.batch_size}, got {batch_size}"
        return ""

    def _expect_numbers(self, name: str, x: Operand) -> None:
        if not is_array(as_array(x)):
            got = "one with no array" if isinstance(x, Variable) else type(x).__name__
            raise TypeError(f"{self._graph}: {name!r} needs an array or a Variable, got {got}")
        if x.dtype.kind not in "biuf":
            raise NnpError(f"{name!r} needs real numbers, got {x.dtype}")

    def _as_input(self, plan: Plan, name: str, x: Operand) -> Variable:
        self._expect_numbers(name, x)
        if x.dtype.kind == "f" and x.dtype != np.float32 and self._has_float32_weights:
            return F.cast(x, np.float32)
        return plan.as_input(name, x)

    @property
    def _has_float32_weights(self) -> bool:
        return getattr(as_array(next(self.params(), None)), "dtype", None) == np.float32


def device_for(network: Network, inputs: Iterable[Operand]) -> Device:
    """A network with no parameters runs wherever its inputs are."""
    if network._attributes or network._moved_to_gpu:
        return network._location
    return get_device_from_array(*map(as_array, inputs))


def frozen(source: Network, device: Device) -> Network:
    """Returns a frozen copy that has no inputs filled in."""
    twin = source.copy("share")
    twin._filled, replaced = {}, twin._runner.replaced
    for name, x in replaced.items():
        is_cast = x.dtype.kind == "f" and twin._has_float32_weights
        values = np.array(to_host(x.array), np.float32 if is_cast else None)
        replaced[name] = Variable(device.send(values))
    return _frozen_link.frozen(twin).to_device(device)


def _is_reserved(name: str) -> bool:
    return hasattr(Network, name)
