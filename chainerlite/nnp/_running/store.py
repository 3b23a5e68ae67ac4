"""The one home of each of a file's parameters, which all its networks share."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from chainerlite._autograd import Parameter, Variable, as_array
from chainerlite._errors import InvalidType
from chainerlite._migrations import with_owners
from chainerlite.backend._arrays import Array, copyto, is_array
from chainerlite.configuration import using_config
from chainerlite.initializers import LeCunNormal
from chainerlite.link import Link
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._files.parameter_files import Stored
from chainerlite.nnp._graph.graph import Graph, Step
from chainerlite.nnp._registry import converters
from chainerlite.nnp._running.layers import LAYERS, Layer

if TYPE_CHECKING:
    from chainerlite.nnp._running.network import Network

_NEW_NAMES = {"avg_mean": "mean", "avg_var": "var"}


class Weight(Parameter):
    """A Parameter that no optimizer or hook moves while it needs no gradient."""

    memory: Any = None  # what a converter recalls of earlier values, until new ones are loaded

    def update(self) -> None:
        if self._requires_grad:
            super().update()


def forget(parts: Iterable[Any]) -> None:
    for part in parts:
        if isinstance(part, Weight):
            part.memory = None


def _set_trainable(parameter: Any, trainable: bool) -> None:
    if isinstance(parameter, Variable):
        parameter._requires_grad = parameter.node.requires_grad = trainable


class Store:
    """Parameters lie loose until a step that owns them is found, and then move into its link.

    Attributes:
        parts: The links by their scopes and the loose Parameters by their names, which differ.
        layers: How each link stands for parameters, by its scope.
        owners: For each parameter that is in a link, the scope and the link's attribute.
        replaced: The scopes whose links a user has assigned.
        decided: The parameters whose ``need_grad`` a user has set.
        memory: What the buffers that outlast a pass hold, by their names. No file has them.
    """

    def __init__(self) -> None:
        self.parts: dict[str, Any] = {}
        self.layers: dict[str, Layer] = {}
        self.owners: dict[str, tuple[str, str]] = {}
        self.need_grad: dict[str, bool] = {}  # as the file says, and in the file's order
        self.replaced: set[str] = set()
        self.decided: set[str] = set()
        self.memory: dict[str, Parameter] = {}
        self.networks: weakref.WeakSet[Network] = weakref.WeakSet()
        self._states: set[str] = set()
        self._in_use: set[str] = set()  # loose in some network, and so for good

    def __contains__(self, name: str) -> bool:
        return name in self.need_grad

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "networks": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(with_owners(state), networks=weakref.WeakSet())

    def names(self) -> list[str]:
        """Returns the names of the parameters, but for any that an assigned link does not have."""
        return [name for name in self.need_grad if self.held(name) is not None]

    def is_replaced(self, name: str) -> bool:
        return self.owners.get(name, (name,))[0] in self.replaced

    def held(self, name: str) -> Any:
        """Returns the Parameter or the array that holds a parameter, in the link's layout."""
        if name not in self.owners:
            return self.parts[name]
        scope, attribute = self.owners[name]
        held = getattr(self.parts[scope], attribute, None)
        return held if isinstance(held, Variable) or is_array(held) else None

    def in_file_layout(self, name: str, value: Any) -> Any:
        if value is None or name not in self.owners:
            return value
        scope, attribute = self.owners[name]
        return self.layers[scope].in_file_layout(attribute, value)

    def array(self, name: str) -> Array:
        return self.in_file_layout(name, as_array(self.held(name)))

    def set_need_grad(self, name: str, need_grad: bool) -> None:
        self.need_grad[name] = need_grad
        _set_trainable(self.held(name), need_grad and name not in self._states)

    def expect_to_fit(self, parameters: Mapping[str, Stored]) -> None:
        """Checks new values for parameters that a link or a network already holds."""
        for name, stored in parameters.items():
            if name in self.layers and name not in self:
                raise NnpError(f"parameter {name!r} has the name of a layer's scope")
            if name in self.owners or name in self._in_use:
                shape = getattr(self.array(name), "shape", None)
                if shape != stored.array.shape:
                    raise NnpError(
                        f"parameter {name!r} needs shape {shape}, got {stored.array.shape}"
                    )

    def add(self, parameters: Mapping[str, Stored]) -> None:
        for name, (array, need_grad) in parameters.items():
            if name in self and self.array(name).shape == array.shape:
                copyto(self.array(name), array)
            else:
                self.parts[name] = Weight(array)
            self.set_need_grad(name, need_grad)
        if parameters:
            forget(self.parts.values())

    def use(self, name: str) -> str:
        """Returns the key in `parts` of what holds a parameter, which will hold it from now on."""
        if name in self.owners:
            return self.owners[name][0]
        self._in_use.add(name)
        return name

    def settle(self, graphs: Iterable[Graph]) -> None:
        """Makes a link for each step that can own its weights, and marks what is state."""
        steps = [(graph, step) for graph in graphs for step in graph.steps]
        # A link takes its decay from a step that uses one.
        for graph, step in sorted(steps, key=lambda pair: not pair[1].fields.get("batch_stat")):
            if (converter := converters.get(step.type)) is None:
                continue
            for name in filter(self.__contains__, converter.state(step)):
                self._states.add(name)
                self.set_need_grad(name, self.need_grad[name])
            if step.type in LAYERS and converter.is_stock and self._can_own(graph, step):
                self._make_link(step)

    def _can_own(self, graph: Graph, step: Step) -> bool:
        weights = step.inputs[1:]
        return (
            len(step.outputs) == 1
            and len(set(weights)) == len(weights) > 0
            and all(graph.is_parameter(name) and name in self for name in weights)
            and not any(name in self.owners or name in self._in_use for name in weights)
            and converters[step.type].objection(step) is None
        )

    def _make_link(self, step: Step) -> None:
        weights = {name: self.parts[name].array for name in step.inputs[1:]}
        try:
            layer = LAYERS[step.type](step, {name: a.shape for name, a in weights.items()})
            with using_config("dtype", np.dtype(np.float32)):
                link = layer.build()
            for attribute, name in layer.names.items():
                held = as_array(getattr(link, attribute))
                if layer.in_file_layout(attribute, held).shape != weights[name].shape:
                    raise ValueError("no link has such weights")
        except (ValueError, TypeError, InvalidType):
            return  # its converter will compute it, or say what is wrong with it
        scope, slash, _ = step.inputs[1].rpartition("/")
        if not slash or scope in self.parts or scope in self:
            scope = step.inputs[1]
        for attribute, name in layer.names.items():
            del self.parts[name]
            if isinstance(held := getattr(link, attribute), Parameter):
                weight = Weight(held.array)
                weight.initializer = LeCunNormal() if attribute == "W" else held.initializer
                with link.init_scope():
                    setattr(link, attribute, weight)
            copyto(layer.in_file_layout(attribute, as_array(held)), weights[name])
            self.owners[name] = scope, attribute
        self.parts[scope], self.layers[scope] = link, layer
        for name in weights:
            self.set_need_grad(name, self.need_grad[name])

    def replace(self, key: str, part: Link | Parameter) -> None:
        """Puts a user's link or Parameter in the place of ours. The `networks` have to follow."""
        self.parts[key] = part
        self.replaced.add(key)
        if layer := self.layers.get(key):
            for attribute in layer.attributes:
                if getattr(part, attribute, None) is not None:
                    name = self.name_of(key, attribute)
                    self.owners[name] = key, attribute
                    self.need_grad[name] = isinstance(getattr(part, attribute), Variable)

    def name_of(self, scope: str, attribute: str) -> str:
        """Returns the file's name for a link's weight. One that it lacked gets a free name."""
        if name := self.layers[scope].names.get(attribute):
            return name
        name = f"{scope}{'_' if scope in self else '/'}{_NEW_NAMES.get(attribute, attribute)}"
        while name in self and self.owners.get(name) != (scope, attribute):
            name += "_"
        return name
