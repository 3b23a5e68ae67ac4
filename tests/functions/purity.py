"""A hook that records ops, and fails for one that is not pure."""

import copy
import types

import numpy as np

import chainerlite
from chainerlite import Variable, as_array
from chainerlite._autograd import Op
from chainerlite._autograd.results import as_result, as_tuple, value_of
from chainerlite._kernels.packing import Layout


def holds_an_array(value):
    """A Layout is the shape of packed sequences, and its tables follow from their lengths."""
    if isinstance(value, np.ndarray | Variable):
        return True
    if isinstance(value, dict):
        return holds_an_array(list(value.values()))
    if isinstance(value, list | tuple):
        return any(map(holds_an_array, value))
    if isinstance(value, types.FunctionType) and value.__module__.startswith("chainerlite."):
        return holds_an_array([cell.cell_contents for cell in value.__closure__ or ()])
    is_plain = isinstance(value, Layout) or callable(value) or not hasattr(value, "__dict__")
    return not is_plain and holds_an_array(vars(value))


class Recording(chainerlite.FunctionHook):
    """Knows a value by its array. It fails for an op that holds one, or that changes itself."""

    def __init__(self):
        self.calls, self._unused = [], {}

    def forward_preprocess(self, op, arrays):
        if isinstance(op, Op):
            assert not holds_an_array(vars(op)), f"{op.label} holds an array"
            self._unused[op] = copy.copy(op)

    def forward_postprocess(self, op, arrays):
        if isinstance(op, Op):
            assert vars(op) == vars(self._unused[op]), f"{op.label} has changed itself"

    def _applied(self, op, inputs, outputs):
        arrays = ([as_array(x) for x in each] for each in (inputs, outputs))
        self.calls.append((self._unused.pop(op), *arrays))

    def replay(self, old_inputs, new_inputs, old_outputs):
        now = dict(zip(map(id, old_inputs), new_inputs, strict=True))
        for op, inputs, outputs in self.calls:
            arrays = [now.get(id(x), x) for x in inputs]
            ys = as_tuple(as_result(value_of(op.compute(np, *arrays)), arrays[0]))
            now.update(zip(map(id, outputs), ys, strict=True))
        return [now.get(id(y), y) for y in old_outputs]
