"""A network of one function, for what a single call in the table cannot show."""

import numpy as np

from chainerlite import Variable
from tests.nnp import building


class Single:
    """Its inputs are those of each call, and then the parameters ``stored``."""

    def __init__(self, kind, *shapes, stored=(), **fields):
        self.inputs = {f"x{i}": shape for i, shape in enumerate(shapes)}
        values = {f"w{i}": np.array(a, np.float32) for i, a in enumerate(stored)}
        step = building.function(kind, [*self.inputs, *values], ["y"], **fields)
        archive = building.load(building.network("net", self.inputs, values, step), values)
        self.network = archive.get_network("net")
        self.stored = [archive.get_parameters()[name] for name in values]

    def __call__(self, *xs):
        return self.network.compute(dict(zip(self.inputs, xs, strict=True)), "y")["y"]


def variable(values, dtype=np.float32):
    return Variable(np.array(values, dtype))


def apply(kind, *xs, **fields):
    xs = [x if isinstance(x, Variable) else variable(x) for x in xs]
    return Single(kind, *(x.shape for x in xs), **fields)(*xs)
