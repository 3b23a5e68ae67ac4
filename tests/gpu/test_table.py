"""The whole op table on a GPU, against the host."""

import contextlib
import re
import types

import numpy as np
import pytest

import chainerlite
from chainerlite import Variable, functions as F
from chainerlite.backend import get_device_from_array
from tests.functions.running import as_tuple, assert_close, each_dtype, each_row, is_float, run
from tests.functions.table import ROWS


@pytest.fixture(autouse=True)
def _with_the_hosts_draws(monkeypatch):
    """A device has a stream of its own, which `check_draws` tests."""

    def generator(xp, random):
        def dropout_mask(x, ratio):
            return xp.asarray(((random.rand(*x.shape) >= ratio) / (1 - ratio)).astype(x.dtype))

        def gumbel(size):
            return xp.asarray(random.gumbel(size=size))

        def uniform(low, high, size):
            return xp.asarray(random.uniform(low, high, size))

        return types.SimpleNamespace(dropout_mask=dropout_mask, gumbel=gumbel, uniform=uniform)

    monkeypatch.setattr("chainerlite.utils._replay.Generator", generator)


def assert_same_on(gpu, actual, expected, dtype):
    for a, b in zip(actual, expected, strict=True):
        assert (get_device_from_array(a), a.dtype) == (gpu, b.dtype)
        assert_close(a.get(), b, dtype)


@each_row
@each_dtype
def test_values_and_both_gradient_paths_equal_the_hosts(gpu, no_waiting, row, dtype):
    arrays = row.arrays(dtype)
    expected = run(row, arrays)
    for recording in False, True:
        with contextlib.nullcontext() if row.waits else no_waiting():
            actual = run(row, gpu.send(arrays), recording)
        for found, wanted in zip(actual, expected, strict=True):
            assert_same_on(gpu, found, wanted, dtype)


@each_row
def test_strided_input_gives_the_same(gpu, row):
    arrays = row.arrays("float32")
    strided = [gpu.send(np.stack([x, x], -1))[..., 0] for x in arrays]
    for actual, expected in zip(run(row, strided), run(row, arrays), strict=True):
        assert_same_on(gpu, actual, expected, "float32")


def second_gradients(row, arrays):
    xs = [Variable(x) if is_float(x) else x for x in arrays]
    leaves = list(filter(is_float, xs))
    outputs = [y for y in as_tuple(row.call(F, *xs)) if is_float(y)]
    for _ in range(2):
        curved = [y * y for y in outputs if y is not None]
        outputs = chainerlite.grad(curved, leaves, enable_double_backprop=True)
    return [y.array for y in outputs if y is not None]


@each_row
def test_second_gradients_equal_the_hosts(gpu, row):
    arrays = row.arrays("float64")
    actual = second_gradients(row, gpu.send(arrays))
    assert_same_on(gpu, actual, second_gradients(row, arrays), "float64")


MIXABLE = [row for row in ROWS if len(row.inputs) > 1]


@pytest.mark.parametrize("row", MIXABLE, ids=lambda row: row.name)
def test_mixing_devices_is_an_error_that_names_the_op(gpu, row):
    name = r"a \S+ b|matmul" if row.name in ("operator", "add") else row.name
    name = {"average": "mean"}.get(name, name)
    for stray in range(len(row.inputs)):
        arrays = [x if i == stray else gpu.send(x) for i, x in enumerate(row.arrays("float32"))]
        with pytest.raises(TypeError) as error:
            row.call(F, *[Variable(x) if is_float(x) else x for x in arrays])
        assert re.match(f"({name}): needs all inputs on one device, got .*@cupy", str(error.value))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int32])
def test_what_cupy_lacks_for_integers_works_all_the_same(gpu, dtype):
    x, places = np.arange(4).astype(dtype), np.array([1, 1, 3])
    for call in lambda x: F.scatter_add(x, places, x[1:]), lambda x: F.pad(x, 2, "median"):
        np.testing.assert_array_equal(call(gpu.send(x)).array.get(), call(x).array, strict=True)
