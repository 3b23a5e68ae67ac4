"""Cuts the inputs into batches that the network can take, and joins the results."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np

from chainerlite._errors import listed
from chainerlite.backend._arrays import Shape
from chainerlite.inference._batch_independence import Arrays, Mixing, probe, two_examples
from chainerlite.inference._ports import Port
from chainerlite.inference._values import Node

Run = Callable[[Iterable[Arrays]], Iterator[Arrays]]
Trial = Callable[[Arrays], Arrays]  # runs a batch, and leaves no mark
Ways = list[tuple[int, bool]]  # each a batch size, and whether to pad to it


class MisfitError(Exception):
    """The model cannot be run in such batches, as if an output has no entry for each example."""


class _Outputs(dict[str, Port]):
    def __missing__(self, name: str) -> Port:
        return Port("output", Node(name))


class Batcher:
    """Tries the user's batch size, then any that the file fixes, and last all examples at once.

    Only the last is right for a network that mixes its examples, as a mean over the batch does.

    Attributes:
        trial: By which it finds out whether the network does, or None if no trial could tell.
        order: That in memory of the results of a single batch.
    """

    trial: Trial | None = None
    order: Literal["C", "K"] = "C"

    def __init__(
        self, inputs: list[Port], outputs: Iterable[Port], ways: Ways, size: int, limit: float
    ) -> None:
        self.inputs, self.outputs = inputs, _Outputs({port.name: port for port in outputs})
        self.names = [port.name for port in inputs]
        self._ways, self._size, self._limit = ways, size, limit
        # For each size of batch that was tried: with real examples, and with one that was made up.
        self._mixing: dict[int, Mixing] = {}
        self._guesses: dict[int, Mixing] = {}

    @property
    def _lead(self) -> Port:
        return lead_of(self.inputs)

    def results(self, given: Mapping[str, Any], run: Run) -> Arrays:
        arrays = {port.name: port.take(given[port.name]) for port in self.inputs}
        if (results := self._in_batches(arrays, run)) is None:
            results = self._at_once(arrays, run)
        for name, port in self.outputs.items():
            if name not in results:
                raise port.error(f"the model has no {port}; it has {listed(results)}")
            port.check(results[name])
        return results

    def _at_once(self, arrays: Arrays, run: Run) -> Arrays:
        (outputs,) = run([arrays])
        return {name: y.copy(self.order) for name, y in outputs.items()}  # of a view, or a constant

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
            except MisfitError:
                continue
            except self._lead.error as error:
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
        except MisfitError:
            return False

    def _mixes(self, arrays: Arrays, axes: dict[str, int], size: int) -> Mixing:
        if (trial := self.trial) is None or size < 2 or not axes:
            return Mixing()
        if size in self._mixing:
            return self._mixing[size]

        def run(batch: Arrays) -> list[np.ndarray]:
            outputs = self._expect_examples(trial(batch), size)
            return [self.outputs[name].by_example(y) for name, y in outputs.items()]

        pairs, is_made_up = two_examples(arrays, axes)
        found = self._guesses if is_made_up else self._mixing
        if size not in found:
            # Either the inputs are bad, as the real run will say, or an example that was made up.
            with contextlib.suppress(self._lead.error):
                for name, axis in axes.items():
                    self._expect_room(arrays[name], axis, size)
                found[size] = probe(run, pairs, axes, size)
        return found.get(size, Mixing())

    def _expect_padding_to_be_safe(
        self, arrays: Arrays, axes: dict[str, int], count: int, size: int
    ) -> None:
        if self._mixes(arrays, axes, size).by_neighbours:
            raise self._lead.error(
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
                    if not self._size:  # a link's other argument, which goes whole into each batch
                        continue
                    raise self._lead.error(
                        f"{port} needs {count} examples on axis {axis}, as {lead} has, "
                        f"got shape {shape}"
                    )
                axes[port.name] = axis
        return axes

    def _joined(
        self, arrays: Arrays, axes: dict[str, int], count: int, size: int, pads: bool, run: Run
    ) -> Arrays:
        if count == size or (0 < count < size and not pads):  # where a short call's time counts
            return self._expect_examples(self._at_once(arrays, run), count)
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
            for name, y in outputs.items():
                axis = (port := self.outputs[name]).axis or 0
                shape = (*y.shape[:axis], count, *y.shape[axis + 1 :])
                if not start:
                    joined[port.name] = np.empty(shape, y.dtype)
                elif joined[port.name].shape != shape:
                    raise MisfitError
                _along(joined[port.name], axis, start, length)[...] = _along(y, axis, 0, length)
        return joined

    def _expect_examples(self, outputs: Arrays, count: int) -> Arrays:
        for name, y in outputs.items():
            if y.shape[self.outputs[name].axis :][:1] != (count,):
                raise MisfitError
        return outputs

    def _expect_room(self, x: np.ndarray, axis: int, size: int) -> Shape:
        """Returns the shape of a batch of that size."""
        shape = *x.shape[:axis], size, *x.shape[axis + 1 :]
        if 4 * math.prod(shape) > self._limit:
            limit = f"Options(size_limit={self._limit})"
            raise self._lead.error(f"shape {shape} takes more than {limit}")
        return shape

    def _part(self, x: np.ndarray, axis: int, start: int, length: int, size: int) -> np.ndarray:
        part = _along(x, axis, start, length)
        if length == size:
            return part
        shape = self._expect_room(x, axis, size)
        if not length:
            return np.zeros(shape, x.dtype)
        return part.take(range(size), axis, mode="clip")  # zeros might be no valid example


def _along(x: np.ndarray, axis: int, start: int, length: int) -> np.ndarray:
    return x[(*[slice(None)] * axis, slice(start, start + length))]


def lead_of(inputs: list[Port]) -> Port:
    """Returns the input that tells the number of examples."""
    return next((port for port in inputs if port.axis is not None), inputs[0])
