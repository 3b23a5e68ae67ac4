"""Runs one of nnabla's functions on Variables, for what the table cannot show."""

import numpy as np

import chainerlite
from tests.nnp import building


def as_function(kind, outputs=1, device=-1, batch_size=2, **fields):
    """Returns a Python function. Its calls share one network, so a seed draws anew for each."""
    networks, device = [], chainerlite.get_device(device)

    def function(*xs):
        xs = {f"x{i}": x for i, x in enumerate(xs)}
        ys = [f"y{i}" for i in range(outputs)]
        if not networks:
            step = building.function(kind, list(xs), ys, **fields)
            shapes = {name: x.shape for name, x in xs.items()}
            text = building.network("net", shapes, {}, step, batch_size=batch_size)
            networks.append(building.load(text).get_network("net").to_device(device))
        results = tuple(networks[0].compute(xs, ys).values())
        return results[0] if outputs == 1 else results

    return function


def variable(values, device=-1):
    return chainerlite.Variable(chainerlite.get_device(device).send(np.array(values, np.float32)))


def run(kind, *inputs, device=-1, **settings):
    return as_function(kind, device=device, **settings)(*[variable(x, device) for x in inputs])
