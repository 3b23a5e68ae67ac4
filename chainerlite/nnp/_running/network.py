"""Network, one of a file's networks as a Chain."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Operand, Parameter, Variable, as_array, as_variable
from chainerlite.backend._arrays import is_array
from chainerlite.backend._checks import expect_count
from chainerlite.backend._devices import CPU, Device, get_device_from_array
from chainerlite.link import Chain, Link
from chainerlite.nnp._call import Call
from chainerlite.nnp._errors import NnpError, blaming, listed, unknown
from chainerlite.nnp._graph import draws
from chainerlite.nnp._graph.graph import Graph
from chainerlite.nnp._limits import expect_room
from chainerlite.nnp._registry import converters
from chainerlite.nnp._running import escaping
from chainerlite.nnp._running.cut import Cut
from chainerlite.nnp._running.plan import Action, Plan
from chainerlite.nnp._running.store import Store, forget
from chainerlite.serializer import Deserializer, _extras, _serialize_json

_PLANS = 16  # that a network keeps


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


class Network(Chain):
    """One of a file's networks. `Nnp.get_network` makes it.

    Calling it with an array or Variable for each of ``inputs`` returns the Variable of each of
    ``outputs``, in a tuple if there are several. ``net[scope]`` is the link for a scope of the
    file, or the Parameter of a name that no link holds. Assigning to it replaces that part in all
    the file's networks. A copy of a network is on its own.

    Attributes:
        network_name: The file's name for it. ``name`` is that too, until a Chain renames it.
    """

    network_name = ""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    def __init__(self, graph: Graph, store: Store, cut: Cut, size_limit: int) -> None:
        super().__init__()
        self.name = self.network_name = graph.name
        self.inputs, self.outputs = cut.inputs, cut.outputs
        self._graph, self._size_limit, self._batch_size = graph, size_limit, graph.batch_size
        self._store: Store | None = store
        self._layers, self._homes = store.layers, store.homes
        self._generators = cut.generators
        self._filled: dict[str, Variable] = {}
        self._replaced: dict[str, Variable] = {}
        self._counts: dict[str, int] = {}
        self._plans: dict[Any, Plan] = {}
        keys = dict.fromkeys(map(store.use, cut.parameters))
        self._attributes = {key: escaping.escape(key, _is_reserved) for key in keys}
        with self.init_scope():
            for key, attribute in self._attributes.items():
                Chain.__setattr__(self, attribute, store.parts[key])
        store.networks.add(self)

    def __getstate__(self) -> dict[str, Any]:
        own = {name: dict(vars(self)[name]) for name in ("_filled", "_replaced", "_counts")}
        return {**vars(self), **own, "_store": None, "_plans": {}}

    # Its parts

    def __getitem__(self, scope: str) -> Any:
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
            super().__setattr__(name, value)
            return
        key, old = escaping.unescape(name), vars(self)[name]
        kind = Link if isinstance(old, Link) else Parameter
        if not isinstance(value, kind):
            raise TypeError(f"{self._graph}: {key!r} needs a {kind.__name__}, got {value!r:.80}")
        if old._location != CPU:
            value.to_device(old._location)
        if self._store is None:
            self._follow(key, value)
        else:
            self._store.replace(key, value)

    def _follow(self, key: str, part: Link | Parameter) -> None:
        if key in self._attributes:
            part.name = self._attributes[key]
            vars(self)[part.name] = part

    def _part(self, key: str) -> Any:
        """Returns a link or Parameter, even one beyond the cut if the file is at hand."""
        if key in self._attributes:
            return vars(self)[self._attributes[key]]
        if self._store is None or key not in self._store.parts:
            raise NnpError(f"it has no value for {key!r}")
        return self._store.parts[key]

    def _parameter(self, name: str) -> Variable:
        if name not in self._homes:
            return self._part(name)
        scope, attribute = self._homes[name]
        if as_array(held := getattr(self._part(scope), attribute, None)) is None:
            raise NnpError(f"it needs {name!r}, but the link for {scope!r} has no {attribute}")
        return as_variable(self._layers[scope].in_file_layout(attribute, held))

    @property
    def _location(self) -> Device:
        """That of its parameters, which another network of the file may have moved."""
        first = next(iter(self._attributes), None)
        return super()._location if first is None else self._part(first)._location

    def serialize(self, serializer: Any) -> None:
        """Saves or loads the parameters, and how often each function with a seed has run."""
        super().serialize(serializer)
        if isinstance(serializer, Deserializer):
            forget(self.params())
        if self._has_seeds and (extras := _extras(serializer)):
            _serialize_json(extras, "counts", self._counts, self._set_counts)

    @functools.cached_property
    def _has_seeds(self) -> bool:
        fields = (step.fields for step in self._graph.steps)
        return any(each.get("seed", -1) != -1 or "inq_iterations" in each for each in fields)

    def _set_counts(self, counts: dict[str, int]) -> None:
        self._counts = {name: int(count) for name, count in dict(counts).items()}

    # Its variables

    @property
    def batch_size(self) -> int:
        """The size of the inputs that `get_variable` makes. Given inputs may have any other."""
        return self._batch_size

    def set_batch_size(self, batch_size: int) -> None:
        """Changes `batch_size`. Inputs of another size that `get_variable` gave are forgotten."""
        if expect_count("set_batch_size", "batch_size", batch_size) != self._batch_size:
            self._batch_size = int(batch_size)
            shapes = {name: self._graph.variables[name].shape for name in self._filled}
            self._filled = {name: x for name, x in self._filled.items() if -1 not in shapes[name]}

    def get_variable(self, name: str) -> Variable:
        """Returns an input to fill, or computes any other variable from the inputs set so far."""
        self._graph.expect([name])
        if name in self._replaced:
            return self._replaced[name]
        is_input = name in self.inputs or self._graph.is_input(name)
        if is_input and name not in self._filled:
            with blaming(f"{self._graph}: input {name!r}", ValueError):
                shape = self._graph.shape(name, self._batch_size)
                zeros = np.zeros(expect_room(shape, self._size_limit), np.float32)
            self._filled[name] = Variable(self._location.send(zeros), name=name)
        return self._filled[name] if is_input else self.compute({}, [name])[name]

    def replace_variable(self, name: str, variable: Operand | None) -> None:
        """Uses ``variable`` for an input, a parameter or any other variable. None undoes it."""
        self._graph.expect([name])
        if variable is None:
            self._replaced.pop(name, None)
        else:
            self._as_input(name, variable)
            self._replaced[name] = as_variable(variable)

    # Running

    def forward(self, *inputs: Operand) -> Any:
        names = [name for name in self.inputs if name not in self._replaced]
        if len(inputs) not in (len(names), len(self.inputs)):
            raise TypeError(f"{self._graph}: needs inputs for {listed(names)}, got {len(inputs)}")
        given = zip(names if len(inputs) == len(names) else self.inputs, inputs, strict=True)
        results = self.compute(dict(given))
        outputs = tuple(results[name] for name in self.outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def compute(
        self, inputs: Mapping[str, Operand], outputs: str | Iterable[str] | None = None
    ) -> dict[str, Variable]:
        """Returns the Variables of ``outputs`` by name, running only what they need.

        ``inputs`` may name any variables. Generator variables that it leaves out are drawn.
        """
        if not isinstance(inputs, Mapping):
            got = type(inputs).__name__
            raise TypeError(f"{self._graph}: needs a dictionary of inputs by name, got {got}")
        outputs = self.outputs if outputs is None else as_names(outputs)
        given = {**self._filled, **self._replaced, **inputs}
        plan = self._plan(tuple(given), outputs)
        with blaming(str(self._graph)):
            values = {name: self._as_input(name, x) for name, x in given.items()}
            batch_size = self._batch_of({n: values[n] for n in (*inputs, *self._replaced, *given)})
            device = self._device_for(values.values())
            with device.create_context():
                for name in plan.inputs:
                    values[name] = as_variable(device.send(self._generated(name, batch_size)))
                values.update((name, self._parameter(name)) for name in plan.parameters)
                try:
                    plan.run(values, functools.partial(self._perform, batch_size, device))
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

    def _plan(self, given: tuple[str, ...], outputs: tuple[str, ...]) -> Plan:
        if (plan := self._plans.get((given, outputs))) is None:
            self._graph.expect([*given, *outputs])
            with blaming(str(self._graph)):
                plan = Plan(self._graph, set(given), outputs, self._layers, self._homes)
                if missing := [name for name in plan.inputs if name not in self._generators]:
                    raise NnpError(f"{listed(outputs)} needs a value for {listed(missing)}")
            if len(self._plans) >= _PLANS:
                self._plans.clear()
            self._plans[given, outputs] = plan
        return plan

    def _as_input(self, name: str, x: Operand) -> Variable:
        """Everything in nnabla is a float. Integers stay where their bits would be lost."""
        if not is_array(as_array(x)):
            got = "one with no array" if isinstance(x, Variable) else type(x).__name__
            raise TypeError(f"{self._graph}: {name!r} needs an array or a Variable, got {got}")
        users = {step.type for step in self._graph.users.get(name, ())}
        if x.dtype.kind == "f" and x.dtype != np.float32 and self._has_float32_weights:
            return F.cast(x, np.float32)
        if x.dtype.kind == "f":  # Assign writes into its input, and the caller's must stay
            return (
                as_variable(x) * 1
                if "Assign" in users and not self._graph.is_parameter(name)
                else as_variable(x)
            )
        if x.dtype.kind not in "biu":
            raise NnpError(f"{name!r} needs real numbers, got {x.dtype}")
        if x.dtype.kind != "b" and users and users <= {"Embed", "BitShift"}:
            return as_variable(x)
        return as_variable(F.cast(as_array(x), np.float32).array)

    @property
    def _has_float32_weights(self) -> bool:
        return getattr(as_array(next(self.params(), None)), "dtype", None) == np.float32

    def _device_for(self, inputs: Iterable[Operand]) -> Device:
        """A network with no parameters runs wherever its inputs are."""
        if self._attributes or self._moved_to_gpu:
            return self._location
        return get_device_from_array(*map(as_array, inputs))

    def _batch_of(self, values: Mapping[str, Variable]) -> int:
        for name, x in values.items():
            declared = self._graph.variables[name].shape
            if -1 in declared and declared.index(-1) < x.ndim:
                return x.shape[declared.index(-1)]
        return self._batch_size

    def _generated(self, name: str, batch_size: int) -> np.ndarray:
        _, kind, multiplier = self._generators[name]
        with blaming(f"generator variable {name!r}", ValueError):
            shape = expect_room(self._graph.shape(name, batch_size), self._size_limit)
            return draws.draw(kind, multiplier, shape)

    def _perform(self, batch_size: int, device: Device, action: Action, inputs: list[Any]) -> Any:
        step, scope = action.step, action.scope
        if scope is not None:
            return self._layers[scope].apply(self._part(scope), step, *inputs)
        call = Call(step, batch_size, device, self._counts, self._size_limit)
        return converters[step.type].run(step, inputs, call)


def _is_reserved(name: str) -> bool:
    return hasattr(Network, name)
