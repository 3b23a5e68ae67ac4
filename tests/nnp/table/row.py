"""One call of one of nnabla's functions, and how chainerlite computes it."""

import zlib

import numpy as np

import chainerlite
from chainerlite import functions as F
from chainerlite.backend._arrays import to_host
from chainerlite.nnp import _schema
from tests.nnp import building


def uniform(low, high, *shape):
    return lambda random: random.uniform(low, high, shape)


def integers(low, high, *shape):
    return lambda random: random.randint(low, high, shape)


class Row:
    """A function type, its inputs, and its settings. As in a file, one left out is 0 or empty.

    An input is a shape, which gets normal draws, or an array, or a function of a RandomState.

    Args:
        outputs: How many there are.
        stored: The positions of the inputs that are parameters. Their values afterwards count too.
        grads: The positions of the inputs whose gradients count. By default all do.
        tolerance: Relative to the largest element.
    """

    def __init__(self, kind, *inputs, outputs=1, stored=(), grads=None, tolerance=3e-5, **fields):
        self.kind, self.outputs, self.stored, self.tolerance = kind, outputs, stored, tolerance
        self.grads = tuple(range(len(inputs)) if grads is None else grads)
        self.fields = fields
        random = np.random.RandomState(0)
        self.inputs = [np.asarray(_drawn(each, random), np.float32) for each in inputs]
        whole = repr(
            (fields, outputs, stored, self.grads, [(x.shape, x.tobytes()) for x in self.inputs])
        )
        self.name = f"{kind}-{zlib.crc32(whole.encode()):08x}"  # a changed row has no old results

    def __repr__(self):
        return f"Row({self.kind}, {[x.shape for x in self.inputs]}, {self.fields})"

    def all_fields(self):
        message = _schema.new_message().network.add().function.add()
        block = _schema.parameter_fields().get(self.kind)
        return (_schema.as_dict(getattr(message, block)) if block else {}) | self.fields

    def results(self, device=-1):
        """Returns the outputs, the stored inputs afterwards, and the gradients, by their names."""
        xs = {f"x{i}": x for i, x in enumerate(self.inputs)}
        ys = [f"y{i}" for i in range(self.outputs)]
        stored = {f"x{i}": xs.pop(f"x{i}") for i in self.stored}
        step = building.function(
            self.kind, [f"x{i}" for i in range(len(self.inputs))], ys, **self.fields
        )
        text = building.network("net", {name: x.shape for name, x in xs.items()}, stored, step)
        archive, device = building.load(text, stored), chainerlite.get_device(device)
        network = archive.get_network("net").to_device(device)
        given = {name: chainerlite.Variable(device.send(x.copy())) for name, x in xs.items()}
        outputs = network.compute(given, ys)
        assert all(y.dtype == np.float32 and y.device == device for y in outputs.values())
        if self.grads:
            terms = [F.sum(y * device.send(seed(y.shape))) for y in outputs.values()]
            sum(terms[1:], terms[0]).backward()
        inputs = given | archive.get_parameters()
        found = {name: y.array for name, y in outputs.items()}
        found |= {name: inputs[name].array for name in stored}
        for i in self.grads:
            grad = inputs[f"x{i}"].grad
            found[f"gx{i}"] = np.zeros_like(self.inputs[i]) if grad is None else grad
        for name, x in xs.items():
            np.testing.assert_array_equal(to_host(given[name].array), x, f"it changed {name}")
        return {name: to_host(array) for name, array in found.items()}

    def compare(self, got, expected):
        assert got.keys() == expected.keys(), f"{self} needs recording; see tests/nnp/table"
        for name, want in expected.items():
            largest = np.abs(want[np.isfinite(want)]).max(initial=0.1)
            assert got[name].shape == want.shape, f"{name} of {self}"
            np.testing.assert_allclose(
                got[name], want, 0, self.tolerance * largest, err_msg=f"{name} of {self}"
            )


def seed(shape):
    """Returns the gradient that an output gets."""
    return np.asarray(np.random.RandomState(1).standard_normal(shape), np.float32)


def _drawn(given, random):
    if callable(given):
        return given(random)
    return random.standard_normal(given) if isinstance(given, tuple) else given
