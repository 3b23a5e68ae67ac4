"""A network's functions in an order in which they can run, and the parts that an output needs."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

from google.protobuf.unknown_fields import UnknownFieldSet

from chainerlite._errors import listed
from chainerlite.backend._arrays import Shape
from chainerlite.nnp import _schema
from chainerlite.nnp._errors import NnpError, blaming, unknown
from chainerlite.nnp._files import nntxt
from chainerlite.nnp._graph.loops import Loops
from chainerlite.nnp._schema import Message


class Declared(NamedTuple):
    """A variable as the file lists it."""

    shape: Shape  # with -1 for the batch size
    is_parameter: bool
    initializer: tuple[str, float]
    template: str  # its name before loops were expanded


class Step(NamedTuple):
    """One function of a network."""

    name: str
    type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    fields: dict[str, Any]
    source: int = -1  # which of the file's functions it is a copy of

    def __str__(self) -> str:
        return f"{self.type} {self.name!r}"


class Graph:
    """What a ``network`` message says, checked and with its loops expanded. It never changes."""

    def __init__(self, network: Message) -> None:
        self.name: str = network.name
        self.batch_size: int = max(network.batch_size, 1)
        self.variables: dict[str, Declared] = {}
        self._copies: dict[str, list[str]] = defaultdict(list)
        with blaming(self):
            loops = Loops(network)
            for variable in network.variable:
                self._declare(variable, loops)
            self.steps = _in_order(_steps(network, loops))
        self.makers = {name: i for i, step in enumerate(self.steps) for name in step.outputs}
        self.users: dict[str, list[Step]] = {}
        for step in self.steps:
            for name in step.inputs:
                self.users.setdefault(name, []).append(step)
                if name not in self.variables and name not in self.makers:
                    raise NnpError(
                        f"{self}: {step} reads {name!r}, which is not one of its variables"
                    )
        for name in self.makers:
            self.variables.setdefault(name, Declared((), False, ("", 0), name))

    def __str__(self) -> str:
        return f"network {self.name!r}"

    def __deepcopy__(self, memo: Any) -> Graph:
        return self

    def _declare(self, variable: Message, loops: Loops) -> None:
        initializer = variable.initializer.type, variable.initializer.multiplier
        shape, is_parameter = tuple(variable.shape.dim), variable.type == "Parameter"
        for passes in loops.passes(variable.repeat_id):
            name = loops.variable(variable.name, passes)
            self.variables[name] = Declared(shape, is_parameter, initializer, variable.name)
            self._copies[variable.name].append(name)

    def copies(self, template: str) -> list[str]:
        """Returns the variables that a name stands for, which inside a loop are several."""
        return self._copies.get(template) or [template]

    def named_by(self, entries: Iterable[Message]) -> list[str]:
        """Returns the `copies` of each ``variable_name`` in a list of an executor or the like."""
        return [name for each in entries for name in self.copies(each.variable_name)]

    def expect(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.variables:
                raise unknown(str(self), "variable", name, self.variables)

    def is_parameter(self, name: str) -> bool:
        return self.variables[name].is_parameter and name not in self.makers

    def is_input(self, name: str) -> bool:
        return not self.variables[name].is_parameter and name not in self.makers

    def last_step(self, name: str) -> Step | None:
        """Returns the function that computes a variable, which no Identity is."""
        step = self.steps[self.makers[name]] if name in self.makers else None
        while (
            step and step.type == "Identity" and step.inputs[:1] and step.inputs[0] in self.makers
        ):
            step = self.steps[self.makers[step.inputs[0]]]
        return step

    def ends(self) -> list[str]:
        """Returns the variables that are computed and that no function reads."""
        return [name for name in self.variables if name in self.makers and name not in self.users]

    def part(self, outputs: Iterable[str], given: Container[str]) -> tuple[list[Step], list[str]]:
        """Returns the steps from ``given`` to ``outputs``, and the inputs and parameters needed."""
        pending, seen, needed, leaves = list(outputs), set(), set(), set()
        while pending:
            if (name := pending.pop()) in seen or name in given:
                continue
            seen.add(name)
            if (index := self.makers.get(name)) is None:
                leaves.add(name)
            elif index not in needed:
                needed.add(index)
                pending += self.steps[index].inputs
        return [self.steps[i] for i in sorted(needed)], [n for n in self.variables if n in leaves]

    def shape(self, name: str, batch_size: int) -> Shape:
        return tuple(batch_size if n == -1 else n for n in self.variables[name].shape)


def _steps(network: Message, loops: Loops) -> list[Step]:
    steps = []
    for source, function in enumerate(network.function):
        own = _fields(function)
        for name, kind, inputs, outputs, fields in loops.functions(function):
            fields = own if fields is None else fields
            steps.append(Step(name, kind, tuple(inputs), tuple(outputs), fields, source))
    return steps


def _fields(function: Message) -> dict[str, Any]:
    """Returns a function's settings. Any that the schema lacks are there for a refusal to name."""
    foreign = getattr(function, _schema.FOREIGN)
    if name := _schema.parameter_fields().get(function.type):
        blocks, fields = [getattr(function, name)], {}
        if foreign:
            fields[foreign.partition("{")[0].rstrip(": \t\r\n")] = True
    else:  # it takes none, or is a type of the user's own
        blocks = [value for field, value in function.ListFields() if field.name.endswith("_param")]
        fields = nntxt.foreign_settings(foreign)
    for block in blocks:
        fields |= _schema.as_dict(block)
        others: Any = UnknownFieldSet(block)
        fields |= {f"field {each.field_number}": True for each in others}
    return fields


def _in_order(steps: list[Step]) -> list[Step]:
    """Sorts the steps so that each follows its inputs, and otherwise as in the file."""
    makers: dict[str, Step] = {}
    for step in steps:
        for name in step.outputs:
            if name in makers:
                raise NnpError(f"{makers[name]} and {step} both write {name!r}")
            makers[name] = step
    waiting, users = [0] * len(steps), defaultdict(list)
    for index, step in enumerate(steps):
        for name in filter(makers.__contains__, step.inputs):
            waiting[index] += 1
            users[name].append(index)
    ready, ordered = [index for index, count in enumerate(waiting) if not count], []
    while ready:
        ordered.append(step := steps[heapq.heappop(ready)])
        for index in (index for name in step.outputs for index in users[name]):
            waiting[index] -= 1
            if not waiting[index]:
                heapq.heappush(ready, index)
    if stuck := [step.name for step, count in zip(steps, waiting, strict=True) if count]:
        raise NnpError(f"its functions form a cycle, on which {listed(stuck)} wait")
    return ordered
