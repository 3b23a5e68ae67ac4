"""Expands Neural Network Console's repeat and recurrent blocks into plain functions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from chainerlite.nnp._errors import NnpError, look_up
from chainerlite.nnp._schema import Message

Passes = dict[str, int]  # which pass of each enclosing loop
Expanded = tuple[str, str, list[str], list[str], dict[str, Any] | None]

# The type of each loop function: how many inputs it has, and the block that names its loop.
LOOP_TYPES = {
    "RepeatStart": (2, "repeat_param"),
    "RepeatEnd": (1, "repeat_param"),
    "Delay": (2, "recurrent_param"),
    "RecurrentInput": (1, "recurrent_param"),
    "RecurrentOutput": (1, "recurrent_param"),
}
_NAMES_PER_FUNCTION = 8  # so that a few very wide functions count for what they cost
_LETTERS_PER_FUNCTION = 2000
_DEEPEST = 16


def expanded_size(network: Message) -> int:
    """Returns how many functions the network will have, without expanding it."""
    times = {info.id: max(info.times, 1) for info in network.repeat_info}

    def copies(ids: Sequence[str]) -> int:
        return math.prod(times.get(each, 1) for each in ids[:_DEEPEST])

    functions = 0
    for each in network.function:
        names = len(each.input) + len(each.output)
        if each.type == "RecurrentOutput":
            names += times.get(each.recurrent_param.repeat_id, 1)
        cost = 1 + names // _NAMES_PER_FUNCTION + each.ByteSize() // _LETTERS_PER_FUNCTION
        functions += copies(each.repeat_id) * cost
    variables = sum(
        copies(each.repeat_id) * (1 + each.ByteSize() // _LETTERS_PER_FUNCTION)
        for each in network.variable
    )
    return max(functions, variables // _NAMES_PER_FUNCTION)


class Loops:
    """The loops of one network."""

    def __init__(self, network: Message) -> None:
        self._times = {info.id: info.times for info in network.repeat_info}
        self._loops_of = {each.name: list(each.repeat_id) for each in network.variable}

    def _length(self, loop: str) -> int:
        if (times := look_up("it", "loop", loop, self._times)) < 1:
            raise NnpError(f"loop {loop!r} needs at least 1 pass, got {times}")
        return times

    def passes(self, loops: Sequence[str]) -> Iterator[Passes]:
        if len(loops) > _DEEPEST:
            raise NnpError(f"loops may be nested {_DEEPEST} deep, got {len(loops)}")
        for indexes in itertools.product(*[range(self._length(loop)) for loop in loops]):
            yield dict(zip(loops, indexes, strict=True))

    def variable(self, name: str, passes: Passes) -> str:
        """Returns the name that a variable has in those passes."""
        loops = self._loops_of.get(name, ())
        if outside := [loop for loop in loops if loop not in passes]:
            raise NnpError(f"variable {name!r} is used outside its loop {outside[0]!r}")
        return _numbered(name, loops, passes)

    def functions(self, function: Message) -> Iterator[Expanded]:
        """Yields the name, type, inputs, outputs and any new settings of each copy."""
        for passes in self.passes(function.repeat_id):
            name = _numbered(function.name, function.repeat_id, passes)
            if function.type not in LOOP_TYPES:
                inputs, outputs = (
                    [self.variable(each, passes) for each in names]
                    for names in (function.input, function.output)
                )
                yield name, function.type, inputs, outputs, None
            elif plain := self._plain(function, passes):
                yield name, *plain

    def _plain(self, function: Message, passes: Passes) -> tuple[str, Any, Any, Any] | None:
        kind, (count, block) = function.type, LOOP_TYPES[function.type]
        if (len(function.input), len(function.output)) != (count, 1):
            raise NnpError(
                f"{kind} {function.name!r} needs {count} inputs and 1 output, "
                f"got {len(function.input)} and {len(function.output)}"
            )
        loop, along = getattr(function, block).repeat_id, {"axis": function.recurrent_param.axis}
        length, (a, *b), (y,) = self._length(loop), function.input, function.output

        def at(name: str, index: int) -> str:
            return self.variable(name, passes | {loop: index})

        if kind == "RecurrentOutput":
            return "Stack", [at(a, i) for i in range(length)], [self.variable(y, passes)], along
        if kind == "RepeatEnd":
            return "Identity", [at(a, length - 1)], [self.variable(y, passes)], {}
        if (now := passes.get(loop)) is None:
            raise NnpError(f"{kind} {function.name!r} is not inside its loop {loop!r}")
        if kind == "RecurrentInput":  # one split serves all passes, and has one gradient
            return None if now else ("Split", [at(a, 0)], [at(y, i) for i in range(length)], along)
        first, later = (a, *b) if kind == "RepeatStart" else (*b, a)
        return "Identity", [at(later, now - 1) if now else at(first, 0)], [at(y, now)], {}


def _numbered(name: str, loops: Sequence[str], passes: Passes) -> str:
    for loop in loops:
        slot, index = f"{{{loop}}}", f"[{passes[loop]}]"
        name = name.replace(slot, index) if slot in name else f"{name}_{loop}{index}"
    return name
