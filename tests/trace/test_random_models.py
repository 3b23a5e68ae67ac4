"""Models that are drawn from the op table compute the same however they are shipped."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import chainerlite
from chainerlite import Predictor, functions as F, links as L, static_graph, why_not_traced
from chainerlite._autograd.results import as_tuple
from tests.functions import table
from tests.onnx.running import assert_agrees

WIDTH = 4
# The rows that draw set the seed or need training. Each stage has a dropout of its own.
ROWS = [row for row in table.ROWS if not row.draws and row.name not in ("dropout", "rrelu")]


class Stage(chainerlite.Chain):
    """Moves a row's inputs a little by what comes in, and sums its results up in a vector."""

    def __init__(self, row):
        super().__init__(before=L.Linear(WIDTH, 1), after=L.Linear(WIDTH))
        self.row, self.arrays = row, row.arrays("float32")

    def forward(self, h):
        factor = 1 + 0.1 * F.tanh(F.sum(self.before(h)))
        pairs = zip(self.row.inputs, self.arrays, strict=True)
        xs = [factor * x if isinstance(spec, tuple) else x for spec, x in pairs]
        ys = [F.cast(y, np.float32).reshape(1, y.size) for y in as_tuple(self.row.call(F, *xs))]
        return F.dropout(h) + F.tanh(self.after(F.tanh(F.concat([h, *ys]))))


class Static(chainerlite.Sequential):
    forward = static_graph(chainerlite.Sequential.forward)


def fresh():
    return np.random.randn(1, WIDTH).astype(np.float32)


def step(model, x):
    np.random.seed(1)
    model.cleargrads()
    F.sum((y := model(x)) * y).backward()
    return [y.array, *(parameter.grad for parameter in model.params())]


def check(rows):
    np.random.seed(0)
    model = chainerlite.Sequential(*map(Stage, rows))
    xs = [fresh() for _ in range(5)]
    model(xs[0])
    predictor, static = Predictor(model), Static(*model.copy("copy"))
    for x in xs:
        for got, plain in zip(step(static, x), step(model, x), strict=True):
            assert_array_equal(got, plain)
        with chainerlite.using_config("train", False):
            assert_allclose(predictor(x), model(x).array, atol=1e-4)
    if not any(row.no_onnx for row in rows):
        assert why_not_traced(predictor) == []
        exported = chainerlite.onnx.export(model, xs[0], free_batch=False)
        assert_agrees(exported, model, xs[-1], tolerance=1e-4)


ROW_LISTS = st.lists(st.sampled_from(ROWS), min_size=1, max_size=4)


@pytest.mark.slow
@settings(max_examples=40)
@given(ROW_LISTS)
def test_the_predictor_the_file_and_the_static_graph_give_the_plain_result(rows):
    check(rows)


@pytest.mark.slow
@pytest.mark.parametrize("start", range(0, len(ROWS), 8))
def test_so_they_do_with_every_row(start):
    for first in range(start, min(start + 8, len(ROWS)), 2):
        check(ROWS[first : first + 2])
