"""nnabla's array and random functions give the host's results on a GPU, without waiting for it."""

import numpy as np
import pytest

import chainerlite
from chainerlite import functions as F, nnp
from tests.nnp.calling import as_function, run, variable
from tests.nnp.random_cases import ALTERING, DRAWING, IMAGES
from tests.nnp.table import FAMILIES

SIZED_BY_DATA = {"BoolGather", "NonZero", "Unique", "PackPaddedSequence", "PadPackedSequence"}
CALLS = [
    *DRAWING,
    *ALTERING,
    *[(kind, [IMAGES.reshape(4, 5, 6, 2) / 240], {"signal_ndim": 2}) for kind in ("FFT", "IFFT")],
    *[
        (row.kind, row.inputs, row.fields | {"outputs": row.outputs})
        for family in ("shaping", "indexing", "matrices")
        for row in FAMILIES[family]
        if row.kind not in SIZED_BY_DATA
    ],
]


@pytest.mark.parametrize(("kind", "inputs", "fields"), CALLS, ids=[call[0] for call in CALLS])
def test_both_passes_agree_with_the_host_and_do_not_wait(gpu, no_waiting, kind, inputs, fields):
    def results(device):
        xs = [variable(x, device) for x in inputs]
        ys = as_function(kind, device=device, **fields)(*xs)
        y = ys[0] if isinstance(ys, tuple) else ys
        F.sum(y * y).backward()
        return [y.array, *[x.grad for x in xs if x.grad is not None]]

    with no_waiting():
        there = results(gpu)
    for got, expected in zip(there, results(-1), strict=True):
        assert got.dtype == np.float32
        np.testing.assert_allclose(got.get(), expected, 1e-4, 1e-4 * abs(expected).max(initial=1))


@pytest.mark.parametrize(
    ("kind", "inputs", "fields", "expected"),
    [
        ("Gather", [[1, 2], [2, -1]], {}, [np.nan, 2]),
        ("GatherNd", [[[1, 2]], [[0, 0], [0, -3]]], {}, [1, np.nan]),
        ("ScatterNd", [[1, 2], [[3, 1]]], {"shape": (3,)}, [np.nan, 2, 0]),
        ("ScatterNd", [[1, 2], [[3, 0]]], {"shape": (3,)}, [np.nan, 0, 0]),
        ("ScatterAdd", [[1, 2], [2], [5]], {}, [np.nan, 2]),
        ("BoolScatter", [[5], [1, 0, 1]], {}, [5, 0, np.nan]),
        ("RandomChoice", [[[1, 2], [3, 4]], [[0, 1], [0, 0]]], {"replace": True}, [[2], [np.nan]]),
    ],
)
def test_a_bad_index_or_weight_gives_nan_or_in_debug_mode_an_error(
    gpu, kind, inputs, fields, expected
):
    np.testing.assert_array_equal(run(kind, *inputs, device=gpu, **fields).array.get(), expected)
    with chainerlite.using_config("debug", True), pytest.raises(nnp.NnpError, match="needs"):
        run(kind, *inputs, device=gpu, **fields)
