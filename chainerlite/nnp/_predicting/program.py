"""A flat list of calls on bare arrays, made for inputs of one shape."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from chainerlite.backend._arrays import Array, Shape
from chainerlite.backend._devices import Device
from chainerlite.nnp._graph.graph import Step
from chainerlite.nnp._options.values import TraceLevel
from chainerlite.nnp._predicting.profiler import Spans
from chainerlite.nnp._running.plan import failure


class ShapeChangedError(Exception):
    """The shape of a value depends on the data, so what was recorded after it does not hold."""


class Instruction(NamedTuple):
    """One call. Values are known by the numbers of their slots."""

    steps: tuple[Step, ...]  # the file's functions that it does all or part of
    label: str
    function: Callable[..., Any]
    reads: tuple[int, ...]
    writes: int | tuple[int, ...]  # a tuple if the function returns one
    op: Any = None  # whose ``compute`` the function is, for rewrites to look at


class Tape(NamedTuple):
    instructions: list[Instruction]
    constants: dict[int, Array]
    forms: list[tuple[Shape, Any]]  # the shape and the dtype in each slot
    inputs: dict[str, int]
    outputs: dict[str, int]


def layer_name(steps: Iterable[Step]) -> str:
    return "+".join(step.name or step.outputs[0] for step in steps)


_Line = tuple[Instruction, list[int]]  # with the slots that it is the last to read


class Program:
    """Runs a `Tape`. It keeps nothing between runs, so threads may share it."""

    def __init__(self, tape: Tape, device: Device) -> None:
        self._inputs, self._outputs, self._device = tape.inputs, tape.outputs, device
        self._lines: list[_Line] = [(each, []) for each in tape.instructions]
        last = {slot: done for each, done in self._lines for slot in each.reads}
        returned = set(tape.outputs.values())
        for slot in last.keys() - returned - tape.constants.keys():
            last[slot].append(slot)
        self._start: list[Any] = [None] * len(tape.forms)
        for slot in tape.constants.keys() & (last.keys() | returned):
            self._start[slot] = tape.constants[slot]

    def run(self, given: Mapping[str, Array], spans: Spans) -> dict[str, Array]:
        values = self._start.copy()
        for name, slot in self._inputs.items():
            values[slot] = given[name]
        if spans.level < TraceLevel.FRAMEWORK_TRACE:
            _execute(self._lines, values)
        else:
            self._execute_timed(values, spans)
        return {name: values[slot] for name, slot in self._outputs.items()}

    def _execute_timed(self, values: list[Any], spans: Spans) -> None:
        for steps, lines in itertools.groupby(self._lines, lambda line: line[0].steps):
            with spans.of_layer(layer_name(steps), "+".join(s.type for s in steps), self._device):
                for line in lines:
                    with spans.of(TraceLevel.ML_LIBRARY_TRACE, line[0].label, self._device):
                        _execute([line], values)


def _execute(lines: Sequence[_Line], values: list[Any]) -> None:
    read = values.__getitem__
    for (steps, _, function, reads, writes, _), done in lines:
        try:
            results = function(*map(read, reads))
        except (ShapeChangedError, MemoryError):
            raise
        except Exception as error:  # such as for an index that is out of range
            raise failure(steps[0], list(map(read, reads)), error) from error
        if isinstance(writes, int):
            values[writes] = results
        else:
            for slot, result in zip(writes, results, strict=True):
                values[slot] = result
        for slot in done:
            values[slot] = None
