"""Cuts the inputs into batches that the network can take, and joins the results."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from chainerlite.backend._arrays import Shape
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._graph.graph import Step
from chainerlite.nnp._limits import expect_room
from chainerlite.nnp._options.options import Options
from chainerlite.nnp._options.values import Node
from chainerlite.nnp._predicting.batch_independence import Arrays, Mixing, probe, two_examples
from chainerlite.nnp._predicting.model import Model
from chainerlite.nnp._predicting.ports import Port

Run = Callable[[Iterable[Arrays]], Iterator[Arrays]]
Trial = Callable[[Arrays], Arrays]  # runs a batch, and leaves no mark


class _MisfitError(Exception):
    """An output does not have one entry for each example of the batch."""


class Batcher:
    """Tries the user's batch size, then any that the file fixes, and last all examples at once.

    Only the last is right for a network that mixes its examples, as a mean over the batch does.

    Attributes:
        trial: By which it finds out whether the network does, or None if no trial could tell.
    """

    trial: Trial | None = None

    def __init__(self, model: Model, options: Options) -> None:
        graph = model.graph
        self.inputs = _ports(model, "input", model.inputs, options.input_nodes)
        self.outputs = _ports(model, "output", model.outputs, options.output_nodes)
        self._ways: list[tuple[int, bool]] = []  # each a batch size, and whether to pad to it
        self._size = graph.batch_size
        # For each size of batch that was tried: with real examples, and with one that was made up.
        self._mixing: dict[int, Mixing] = {}
        self._guesses: dict[int, Mixing] = {}
        if not self.inputs:
            return
        marked = (port for port in self.inputs if port.axis is not None)
        self._lead = lead = next(marked, self.inputs[0])
        lead.guess_axis(self._size)
        is_flexible = lead.axis is not None
        if not is_flexible and len(lead.declared) > 1 and self._size not in lead.declared:
            lead.axis = 0  # the file was made for a batch, but its batch_size says another
        if lead.axis is None:
            return
        if lead.declared and lead.declared[lead.axis] > 0:
            self._size = lead.declared[lead.axis]
        for port in self.outputs:
            port.guess_axis(self._size)
        if all(port.axis is not None for port in self.outputs):
            reshapes = list(_fixed_reshapes(model))
            if is_flexible and not any(-1 in step.fields["shape"] for step in reshapes):
                self._ways.append((options.batch_size, False))
            sizes = [self._size, *(step.fields["shape"][0] for step in reshapes[:1])]
            self._ways += [(size, True) for size in dict.fromkeys(sizes) if size > 0]
        self._limit = options.size_limit

    def results(self, given: Mapping[str, Any], run: Run) -> Arrays:
        arrays = {port.name: port.take(given[port.name]) for port in self.inputs}
        if (results := self._in_batches(arrays, run)) is None:
            results = _at_once(arrays, run)
        for port in self.outputs:
            port.check(results[port.name])
        return results

    def _in_batches(self, arrays: Arrays, run: Run) -> Arrays | None:
        if not (ways := self._ways) or not (axes := self._axes(arrays)):
            return None
        count, errors = arrays[self._lead.name].shape[axes[self._lead.name]], []
        for index, (size, pads) in enumerate(ways):
            try:
                if pads and count % size:
                    self._expect_padding_to_be_safe(arrays, axes, count, size)
                elif not pads and count > size and any(self._mixes(arrays, axes, 2)):
                    return None
                results = self._joined(arrays, axes, count, size, pads, run)
            except _MisfitError:
                continue
            except NnpError as error:
                errors.append(error)
                continue
            self._ways = ways[index:]
            return results
        if len(errors) == len(ways):
            raise errors[0]
        return None

    def can_split(self, arrays: Arrays) -> bool:
        """Says whether examples like these give the same in several calls as in one."""
        if not self._ways:
            return False
        size, pads = self._ways[0]
        try:
            return not any(self._mixes(arrays, self._axes(arrays), size if pads else 2))
        except _MisfitError:
            return False

    def _mixes(self, arrays: Arrays, axes: dict[str, int], size: int) -> Mixing:
        if (trial := self.trial) is None or size < 2 or not axes:
            return Mixing()
        if size in self._mixing:
            return self._mixing[size]

        def run(batch: Arrays) -> list[np.ndarray]:
            outputs = self._expect_examples(trial(batch), size)
            return [port.by_example(outputs[port.name]) for port in self.outputs]

        pairs, is_made_up = two_examples(arrays, axes)
        found = self._guesses if is_made_up else self._mixing
        if size not in found:
            # Either the inputs are bad, as the real run will say, or an example that was made up.
            with contextlib.suppress(NnpError):
                for name, axis in axes.items():
                    self._expect_room(arrays[name], axis, size)
                found[size] = probe(run, pairs, axes, size)
        return found.get(size, Mixing())

    def _expect_padding_to_be_safe(
        self, arrays: Arrays, axes: dict[str, int], count: int, size: int
    ) -> None:
        if self._mixes(arrays, axes, size).by_neighbours:
            raise NnpError(
                f"{self._lead} needs a multiple of {size} examples, got {count}; the network "
                "mixes the examples of a batch and fixes its size, so padding would change them"
            )

    def _axes(self, arrays: Arrays) -> dict[str, int]:
        """Returns the batch axis of each input that has one, or nothing if that is in doubt."""
        lead, axes = self._lead, {}
        if lead.axis is None or lead.axis >= arrays[lead.name].ndim:
            return {}
        count = arrays[lead.name].shape[lead.axis]
        for port in self.inputs:
            shape, axis = arrays[port.name].shape, port.axis
            if axis is None:  # it is split only if the caller has grown an axis of the batch's size
                sizes = enumerate(zip(port.declared, shape, strict=False))
                possible = [(i, n) for i, (declared, n) in sizes if declared == self._size]
                if possible and count == self._size:
                    return {}
                grown = [i for i, n in possible if n == count or (i == 0 and n != self._size)]
                axis = next(iter(grown), None)
            if axis is not None:
                if shape[axis : axis + 1] != (count,):
                    raise NnpError(
                        f"{port} needs {count} examples on axis {axis}, as {lead} has, "
                        f"got shape {shape}"
                    )
                axes[port.name] = axis
        return axes

    def _joined(
        self, arrays: Arrays, axes: dict[str, int], count: int, size: int, pads: bool, run: Run
    ) -> Arrays:
        if count == size or (0 < count < size and not pads):  # where a short call's time counts
            return self._expect_examples(_at_once(arrays, run), count)
        # With no examples, one batch of zeros tells the shapes of the outputs.
        lengths = {start: min(size, count - start) for start in range(0, count, size)} or {0: 0}

        def full(length: int) -> int:
            return size if pads else max(length, 1)

        def batch(start: int, length: int) -> Arrays:
            parts = {
                name: self._part(arrays[name], axis, start, length, full(length))
                for name, axis in axes.items()
            }
            return arrays | parts

        joined: Arrays = {}
        results = run(map(batch, lengths, lengths.values()))
        for (start, length), outputs in zip(lengths.items(), results, strict=True):
            self._expect_examples(outputs, full(length))
            for port in self.outputs:
                y, axis = outputs[port.name], port.axis or 0
                shape = (*y.shape[:axis], count, *y.shape[axis + 1 :])
                if not start:
                    joined[port.name] = np.empty(shape, y.dtype)
                elif joined[port.name].shape != shape:
                    raise _MisfitError
                _along(joined[port.name], axis, start, length)[...] = _along(y, axis, 0, length)
        return joined

    def _expect_examples(self, outputs: Arrays, count: int) -> Arrays:
        for port in self.outputs:
            if outputs[port.name].shape[port.axis :][:1] != (count,):
                raise _MisfitError
        return outputs

    def _expect_room(self, x: np.ndarray, axis: int, size: int) -> Shape:
        """Returns the shape of a batch of that size."""
        return expect_room((*x.shape[:axis], size, *x.shape[axis + 1 :]), self._limit)

    def _part(self, x: np.ndarray, axis: int, start: int, length: int, size: int) -> np.ndarray:
        part = _along(x, axis, start, length)
        if length == size:
            return part
        shape = self._expect_room(x, axis, size)
        if not length:
            return np.zeros(shape, x.dtype)
        return part.take(range(size), axis, mode="clip")  # zeros might be no valid example


def _at_once(arrays: Arrays, run: Run) -> Arrays:
    (outputs,) = run([arrays])
    return {name: y.copy() for name, y in outputs.items()}  # it may be a view, or a constant


def _along(x: np.ndarray, axis: int, start: int, length: int) -> np.ndarray:
    return x[(*[slice(None)] * axis, slice(start, start + length))]


def _ports(model: Model, direction: str, names: Sequence[str], nodes: Sequence[Node]) -> list[Port]:
    model.graph.expect(names)
    given = {node.key: node for node in nodes}
    return [Port(model.graph, direction, given.get(name) or Node(name)) for name in names]


def _fixed_reshapes(model: Model) -> Iterator[Step]:
    """Yields the Reshapes of the inputs' data that have no -1 for the batch.

    One like (4, -1) raises no error for another batch size. It mixes the examples.
    """
    graph, reached = model.graph, set(model.inputs)
    for step in graph.part(model.outputs, model.inputs)[0]:
        if reached.isdisjoint(step.inputs):
            continue
        reached.update(step.outputs)
        if step.type == "Reshape" and (shape := step.fields["shape"]) and shape[0] != -1:
            declared = graph.variables[step.outputs[0]].shape
            if (-1, -1) not in zip(shape, declared, strict=False):
                yield step
