"""The converters compute with pure ops, so that a trace of them serves other inputs."""

import numpy as np

import chainerlite
from tests.functions.purity import Recording
from tests.nnp.drawn_networks import compared
from tests.nnp.row_models import ROWS, as_model, each_row
from tests.nnp.small_models import predictor

# Of these types, at least one row reads the values of an input outside an op.
ESCAPING = """BoolGather BoolScatter ConfusionMatrix MinMaxQuantize NmsDetection2d NonZero
    ONNXNonMaxSuppression PackPaddedSequence PadPackedSequence ScatterNd SpectralNorm Unique"""


@each_row
def test_no_op_holds_an_array(row):
    with Recording():
        row.results()


@each_row
def test_a_recorded_function_keeps_nothing_of_the_first_data(row):
    archive, fed, others = as_model(row)
    with np.errstate(all="ignore"):
        compared(archive, others, fed)


def escapes(row):
    archive, fed, _ = as_model(row)
    with np.errstate(all="ignore"):
        (run := predictor(archive))(fed)
    return chainerlite.why_not_traced(run)


def test_few_types_are_run_plainly():
    assert sorted({row.kind for row in ROWS if escapes(row)}) == ESCAPING.split()
