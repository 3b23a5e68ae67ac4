"""Every row of the op table gives the same by the ways through C that small arrays do not take."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import chainerlite
from chainerlite import Predictor, Variable, functions as F
from chainerlite._autograd import formula
from chainerlite._autograd.results import as_tuple
from chainerlite._kernels import native
from tests.functions.table import ROWS

pytestmark = [
    pytest.mark.skipif(native.library is None, reason="the C kernels are not in use"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name),
]
ODD = np.float32([0, np.inf, -np.inf, np.nan, -200, 1e30])


def samples(row):
    """Yields the row's own inputs, and the same with each odd value first in the free ones."""
    yield row.arrays("float32")
    for odd in ODD:
        arrays = row.arrays("float32")
        for spec, x in zip(row.inputs, arrays, strict=True):
            if isinstance(spec, tuple):
                x.flat[:1] = odd
        yield arrays


def outcome(call, *arguments):
    np.random.seed(0)
    try:
        return [chainerlite.as_array(y) for y in as_tuple(call(*arguments))]
    except (ValueError, np.linalg.LinAlgError):
        return []


def assert_alike(ys, expected):
    for y, reference in zip(ys, expected, strict=True):
        assert (y is None) == (reference is None)
        if y is not None:
            assert (y.shape, y.dtype) == (reference.shape, reference.dtype)
            assert_allclose(y, reference, 1e-4, 2e-5)


def test_as_formulas(row, monkeypatch):
    def values_and_gradients(arrays):
        xs = [Variable(x.copy()) if x.dtype.kind == "f" else x for x in arrays]
        ys = [y for y in as_tuple(row.call(F, *xs)) if y.dtype.kind == "f"]
        seeds = [(np.arange(y.size) % 3).astype(y.dtype).reshape(y.shape) for y in ys]
        leaves = [x for x in xs if isinstance(x, Variable)]
        return *ys, *chainerlite.grad(ys, leaves, seeds)

    values_and_gradients(row.arrays("float32"))  # which must not raise
    for arrays in samples(row):
        expected = outcome(values_and_gradients, arrays)
        with monkeypatch.context() as patch:
            patch.setattr(formula, "_WORTH_C", 2)
            assert_alike(outcome(values_and_gradients, arrays), expected)


def test_as_a_plan(row):
    if row.name == "dropout":
        pytest.skip("the row needs config.train")

    class Model(chainerlite.Link):
        def forward(self, *xs):
            return row.call(F, *xs)

    predictor = Predictor(Model())
    for _ in range(3):
        predictor(*row.arrays("float32"))
    for arrays in samples(row):
        with chainerlite.using_config("train", False):
            expected = outcome(Model(), *[Variable(x.copy()) for x in arrays])
        assert_alike(outcome(predictor, *arrays), expected)
