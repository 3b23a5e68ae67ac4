"""Every row of the op table is exported and agrees in ONNX Runtime, or says why it is refused."""

import numpy as np
import pytest

import chainerlite
from chainerlite import functions as F
from tests.functions.table import ROWS
from tests.onnx.running import Calling, assert_agrees, onnxruntime

# test_export.py checks the distributions of the rows that draw.
EXPORTED = [row for row in ROWS if not row.no_onnx and not row.draws]
each_exported = pytest.mark.parametrize("row", EXPORTED, ids=lambda row: row.name)
IS_OLD = tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 32)
in_a_new_runtime = pytest.mark.skipif(IS_OLD, reason="it has fewer operators in float64")
OTHER_DTYPES = [
    pytest.param("float16", marks=pytest.mark.slow),
    pytest.param("float64", marks=[pytest.mark.slow, in_a_new_runtime]),
]


def model_of(row):
    def call(*xs):
        with chainerlite.using_config("train", True):  # which the rows are written for
            return row.call(F, *xs)

    return Calling(call)


def other_arrays(row, dtype):
    """Returns other values in each input's domain. Those that a row spells out only move."""
    return [
        np.array(np.flip(x) * 0.9, dtype) if isinstance(spec, tuple) else np.array(np.flip(x))
        for x, spec in zip(row.arrays(dtype), row.inputs, strict=True)
    ]


@each_exported
@pytest.mark.parametrize("dtype", ["float32", *OTHER_DTYPES])
def test_a_row_agrees_on_other_inputs(row, dtype):
    exported = chainerlite.onnx.export(model_of(row), row.arrays(dtype), free_batch=False)
    tolerance = 2e-2 if dtype == "float16" else 2e-5
    assert_agrees(exported, model_of(row), *other_arrays(row, dtype), tolerance=tolerance)


@pytest.mark.slow
def test_a_row_with_a_free_batch_is_right_at_another_size_or_is_refused():
    agreed = 0
    for row in EXPORTED:
        arrays = other_arrays(row, "float32")
        try:
            exported = chainerlite.onnx.export(model_of(row), arrays, opset_version=18)
        except ValueError as error:
            assert "free_batch=False" in str(error)
            continue
        batch = arrays[0].shape[:1]
        grown = [
            x.take(np.arange(11) % len(x), 0) if batch and x.shape[:1] == batch else x
            for x in arrays
        ]
        assert_agrees(exported, model_of(row), *grown)
        agreed += 1
    assert agreed > 0.8 * len(EXPORTED)


@pytest.mark.parametrize("row", [row for row in ROWS if row.no_onnx], ids=lambda row: row.name)
def test_a_row_that_says_why_not_is_refused(row):
    with pytest.raises(ValueError, match=r"onnx.export: Calling, at \w+.py, line \d+: "):
        chainerlite.onnx.export(model_of(row), row.arrays("float32"), free_batch=False)
