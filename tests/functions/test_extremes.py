"""Every row of the op table at ties, zeros, masks, large offsets and the ends of the range."""

import re

import numpy as np
import pytest

from tests.functions.running import as_tuple, each_row, is_float, random_like, run
from tests.functions.table import ROWS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
TOLERANCE = {"float16": 2e-2, "float32": 5e-4, "float64": 1e-9}
each_path = pytest.mark.parametrize("recording", [False, True], ids=["arrays", "variables"])


def rows_other_than(names):
    rows = [row for row in ROWS if not re.search(names, row.name)]
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def changed(row, change, dtype="float64", only=None):
    """Changes the inputs that the row leaves free, which are those that it gives as shapes."""
    arrays = row.arrays("float64")
    for i, spec in enumerate(row.inputs[:only]):
        if isinstance(spec, tuple):
            arrays[i] = np.array(change(arrays[i]))
    return [x.astype(dtype) if is_float(x) else x for x in arrays]


def every_third(value):
    return lambda x: np.where(np.arange(x.size).reshape(x.shape) % 3 == 1, value, x)


def in_float64(arrays):
    return [x.astype("d") if is_float(x) else x for x in arrays]


def assert_close_where_in_range(actual, expected, dtype):
    limits, expected = np.finfo(dtype), np.asarray(expected, float)
    fits = abs(expected) < limits.max / 2
    scale = max(abs(expected[fits]).max(initial=0), 1)
    np.testing.assert_allclose(actual[fits], expected[fits], rtol=0, atol=TOLERANCE[dtype] * scale)


def tied(x):
    return np.copysign(0.65, x)


@pytest.mark.slow
@each_row
@each_path
def test_tied_elements_that_move_together_move_the_result_as_their_gradients_say(row, recording):
    arrays = changed(row, tied)
    ys, gxs = run(row, arrays, recording)
    gys, step = random_like(list(filter(is_float, ys))), 1e-6

    def total(sign):
        moved = [x * (1 + sign * step) if is_float(x) else x for x in arrays]
        results = filter(is_float, run(row, list(map(np.asarray, moved)))[0])
        return sum((y * gy).sum() for y, gy in zip(results, gys, strict=True))

    slope = sum((x * gx).sum() for x, gx in zip(filter(is_float, arrays), gxs, strict=True))
    assert slope == pytest.approx((total(1) - total(-1)) / (2 * step), abs=1e-6, rel=1e-6)


@pytest.mark.slow
@each_row
@pytest.mark.parametrize("change", [every_third(0), np.zeros_like], ids=["some", "all"])
def test_zeros_give_the_reference(row, change):
    arrays = changed(row, change, only=1 if row.name == "average" else None)  # not its weights
    for y, reference in zip(run(row, arrays)[0], as_tuple(row.reference(*arrays)), strict=True):
        assert_close_where_in_range(y, reference, "float64")


@pytest.mark.slow
@pytest.mark.parametrize("row", [r for r in ROWS if not r.positive], ids=lambda row: row.name)
@pytest.mark.parametrize("change", [every_third(0), np.zeros_like], ids=["some", "all"])
@each_path
def test_zeros_have_finite_gradients(row, change, recording):
    for gx in run(row, changed(row, change), recording)[1]:
        assert np.isfinite(gx).all()


def with_second(value):
    return lambda x: np.where(np.arange(x.size).reshape(x.shape) == 1, value, x)


# Nothing is masked by putting -inf into a norm, a product with weights or a division.
@rows_other_than(
    r"normaliz|conv|^linear|matmul|einsum|tensordot|lstm|gru|rnn|operator|forget|transformer|resize"
    r"|attention|dropconnect|decov|black_out|clustering"
)
@each_path
def test_minus_infinity_gives_whatever_lower_and_lower_scores_settle_on(row, recording):
    low, lower, masked = (
        run(row, changed(row, with_second(value), only=1), recording)
        for value in (-1e30, -1e60, -np.inf)
    )
    for a, b, actual in zip(*[[*ys, *gxs] for ys, gxs in (low, lower, masked)], strict=True):
        settled = np.isclose(a, b, rtol=0, atol=1e-12)
        assert_close_where_in_range(actual[settled], b[settled], "float64")


FAR = {
    "offset": ("float32", lambda x: x + 1e4),
    "half offset": ("float16", lambda x: x + 100),
    "squares overflow": ("float32", lambda x: x * 1e20),
    "half squares overflow": ("float16", lambda x: x * 300),
    "half sums overflow": ("float16", lambda x: x * 3.3e4),
    "squares underflow": ("float32", lambda x: x * 1e-25),
    "half squares underflow": ("float16", lambda x: x * 2e-4),
}


@pytest.mark.slow
@each_row
@each_path
@pytest.mark.parametrize("kind", FAR)
def test_far_from_one_a_result_that_is_in_range_matches_float64(row, kind, recording):
    assert_matches_float64(row, *FAR[kind], recording)


# In these a single term, such as one product or one example's loss, is out of range by itself.
@pytest.mark.slow
@rows_other_than(
    r"conv|^linear|matmul|einsum|tensordot|_grid|n_step|triplet|bernoulli|softmax_cross_entropy"
    r"|attention"
)
@each_path
def test_a_float32_sum_may_leave_the_range_on_its_way(row, recording):
    assert_matches_float64(row, "float32", lambda x: x * 1.7e38, recording)


def assert_matches_float64(row, dtype, change, recording):
    arrays = changed(row, change, dtype, only=1)
    (ys, gxs), (wide_ys, wide_gxs) = run(row, arrays, recording), run(row, in_float64(arrays))
    for y, expected in zip(ys, wide_ys, strict=True):
        assert_close_where_in_range(y, expected, dtype)
    if all((abs(y) < np.finfo(dtype).max / 2).all() for y in wide_ys):
        for gx, expected in zip(gxs, wide_gxs, strict=True):
            assert_close_where_in_range(gx, expected, dtype)
