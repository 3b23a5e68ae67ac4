"""The converters compute with pure ops, so that a trace of them serves other inputs."""

import numpy as np
import pytest

import chainerlite
from tests.functions.purity import Recording
from tests.nnp.building import function
from tests.nnp.drawn_networks import compared
from tests.nnp.row_models import ROWS, as_model, each_row
from tests.nnp.small_models import model, predictor

# Of these types, at least one row reads the values of an input outside an op.
ESCAPING = """BoolGather BoolScatter ConfusionMatrix MinMaxQuantize NmsDetection2d NonZero
    ONNXNonMaxSuppression PackPaddedSequence PadPackedSequence ScatterNd SpectralNorm Unique"""


class Static(chainerlite.ChainList):
    @chainerlite.static_graph
    def forward(self, *xs):
        return self[0](*xs)


@each_row
def test_no_op_holds_an_array(row):
    with Recording():
        row.results()


@pytest.mark.slow
@each_row
def test_a_recorded_function_keeps_nothing_of_the_first_data(row):
    archive, fed, others = as_model(row)
    with np.errstate(all="ignore"):
        compared(archive, others, fed)


def test_a_static_graph_follows_a_variable_that_is_replaced():
    network = model({"x": (3,), "k": (3,)}, {}, function("Mul2", "x k", "y")).get_network("net")
    wrapper = Static(network)
    for factor in 2, 3:
        network.replace_variable("k", np.full(3, factor, np.float32))
        for _ in range(4):
            assert wrapper(np.ones(3, np.float32)).array.tolist() == [factor] * 3


def test_unlink_lets_go_of_the_graph_before_it():
    network = model({"x": (3,)}, {}, function("Unlink", "x", "y")).get_network("net")
    assert network(chainerlite.Variable(np.ones(3, np.float32)) * 2).creator is None


def escapes(row):
    archive, fed, _ = as_model(row)
    with np.errstate(all="ignore"):
        (run := predictor(archive))(fed)
    return chainerlite.why_not_traced(run)


@pytest.mark.slow
def test_few_types_are_run_plainly():
    assert sorted({row.kind for row in ROWS if escapes(row)}) == ESCAPING.split()
