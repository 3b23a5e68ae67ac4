"""Runs functions and the rows of the table, and compares their results."""

import inspect

import numpy as np
import pytest

import chainerlite
from chainerlite import Variable, functions as F
from tests.functions.table import ROWS
from tests.functions.table.row import beside

each_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
each_dtype = pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
TOLERANCE = {"float16": 1e-2, "float32": 2e-5, "float64": 1e-11}
NAMED = [row for row in ROWS if row.name != "operator"]
SIGNATURES = {row.name: inspect.signature(getattr(F, row.name)) for row in NAMED}


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def is_float(x):
    return x.dtype.kind == "f"


def assert_close(actual, expected, dtype):
    assert actual.shape == np.shape(expected)
    scale = max(1, np.abs(expected).max(initial=0))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE[dtype] * scale)


def random_like(arrays):
    rng = np.random.default_rng(1)
    return [
        beside(x, rng.uniform(-1, 1, x.shape).astype("float16").astype(x.dtype)) for x in arrays
    ]


def run(row, arrays, recording=False):
    """Returns the outputs, and the gradients of the float inputs."""
    xs = [Variable(x) if is_float(x) else x for x in arrays]
    ys = as_tuple(row.call(F, *xs))
    floats, leaves = list(filter(is_float, ys)), list(filter(is_float, xs))
    gxs = chainerlite.grad(floats, leaves, random_like(floats), enable_double_backprop=recording)
    return [y.array for y in ys], [
        beside(x, np.zeros(x.shape, x.dtype)) if gx is None else gx.array
        for x, gx in zip(leaves, gxs, strict=True)
    ]


def gradient(function, *values):
    x = Variable(np.array(values, np.float32))
    F.sum(function(x)).backward()
    return x.grad.tolist()
