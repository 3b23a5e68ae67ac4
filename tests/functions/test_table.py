"""The tests that every row of the op table goes through."""

import numpy as np
import pytest

import chainerlite
from chainerlite import Variable, functions as F, gradient_check
from tests.functions.running import (
    as_tuple,
    assert_close,
    each_dtype,
    each_row,
    is_float,
    random_like,
    run,
)
from tests.functions.table import ERRORS, ROWS


def test_every_public_function_has_a_row():
    assert set(F.__all__) == {row.name for row in ROWS} - {"operator"} | {"PackedSequence"}


@each_row
@each_dtype
def test_values_match_the_reference_and_keep_the_dtype(row, dtype):
    arrays = row.arrays(dtype)
    expected = as_tuple(row.reference(*[x.astype("d") if is_float(x) else x for x in arrays]))
    ys, _ = run(row, arrays)
    for y, reference in zip(ys, expected, strict=True):
        assert type(y) is np.ndarray
        assert y.dtype == (dtype if is_float(np.asarray(reference)) else "int32")
        assert_close(y, reference, dtype)
    for x, original in zip(arrays, row.arrays(dtype), strict=True):
        np.testing.assert_array_equal(x, original, "an input was changed")


@each_row
def test_values_are_the_same_with_no_graph_and_under_a_hook(row):
    expected, _ = run(row, row.arrays("float32"))
    for scope in chainerlite.no_backprop_mode(), chainerlite.FunctionHook():
        with scope:
            ys = as_tuple(row.call(F, *map(Variable, row.arrays("float32"))))
        for y, reference in zip(ys, expected, strict=True):
            np.testing.assert_array_equal(y.array, reference)


@each_row
@each_dtype
@pytest.mark.parametrize(
    "recording", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["arrays", "variables"]
)
def test_both_gradient_paths_match_float64_in_every_dtype(row, dtype, recording):
    arrays = row.arrays(dtype)
    _, expected = run(row, [x.astype("d") if is_float(x) else x for x in arrays])
    for gx, reference in zip(run(row, arrays, recording)[1], expected, strict=True):
        assert gx.dtype == dtype
        assert_close(gx, reference, dtype)


def gradients_of_two_orders(row, wanted):
    """Returns the gradients of the inputs at those positions, with the others as bare arrays."""
    xs = [Variable(x) if i in wanted else x for i, x in enumerate(row.arrays("float64"))]
    leaves = [xs[i] for i in wanted]
    ys = [y * y for y in as_tuple(row.call(F, *xs)) if is_float(y)]
    fused = gradients(ys, leaves)
    recorded = gradients(ys, leaves, enable_double_backprop=True)
    return (
        fused,
        recorded,
        [gradients([gx], [x])[0] for gx, x in zip(recorded, leaves, strict=True)],
    )


def gradients(ys, xs, gys=None, **options):
    gxs = chainerlite.grad(ys, xs, gys or random_like(ys), **options)
    return [
        Variable(np.zeros_like(x.array)) if gx is None else gx
        for x, gx in zip(xs, gxs, strict=True)
    ]


def float_positions(row):
    return [i for i, x in enumerate(row.arrays("float64")) if is_float(x)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "row", [row for row in ROWS if len(float_positions(row)) > 1], ids=lambda row: row.name
)
def test_an_input_gets_the_same_gradients_when_no_other_needs_one(row):
    positions = float_positions(row)
    together = gradients_of_two_orders(row, positions)
    for k, position in enumerate(positions):
        for (alone,), each in zip(gradients_of_two_orders(row, [position]), together, strict=True):
            assert_close(alone.array, each[k].array, "float64")


@pytest.mark.slow
@each_row
def test_the_outputs_go_backward_one_at_a_time_and_leave_their_gradients_alone(row):
    xs = [Variable(x) if is_float(x) else x for x in row.arrays("float32")]
    ys, leaves = list(filter(is_float, as_tuple(row.call(F, *xs)))), list(filter(is_float, xs))
    gys = random_like(ys)
    together = gradients(ys, leaves, gys)
    for recording in False, True:
        shares = [
            gradients([y], leaves, [gy], enable_double_backprop=recording)
            for y, gy in zip(ys, gys, strict=True)
        ]
        for k, gx in enumerate(together):
            total = sum([share[k].array for share in shares], np.zeros(gx.shape))
            assert_close(total, gx.array, "float32")
    for gy, original in zip(gys, random_like(ys), strict=True):
        np.testing.assert_array_equal(gy, original, "a gradient was changed in place")


def spaced(x):
    wide = np.zeros((*x.shape, 2), x.dtype)
    wide[..., 0] = x
    return wide[..., 0]


def reversed_in_memory(x):
    return np.flip(np.flip(x).copy()) if x.ndim else x


@pytest.mark.slow
@each_row
@pytest.mark.parametrize("layout", [spaced, reversed_in_memory, lambda x: x.copy("F")])
def test_strided_read_only_input_gives_the_same(row, layout):
    arrays = row.arrays("float32")
    strided = [layout(x) for x in arrays]
    for x in strided:
        x.flags.writeable = False
    for actual, expected in zip(run(row, strided), run(row, arrays), strict=True):
        for a, b in zip(actual, expected, strict=True):
            assert_close(a, b, "float32")


def differentiable(row):
    """Returns a function of the float inputs alone, those inputs, and gradients of its outputs."""
    arrays = row.arrays("float64")

    def function(*floats):
        given = iter(floats)
        ys = row.call(F, *[next(given) if is_float(x) else x for x in arrays])
        return tuple(F.cast(y, "float64") for y in as_tuple(ys))

    floats = list(filter(is_float, arrays))
    return function, floats, random_like(function(*map(Variable, floats)))


@each_row
def test_first_gradient_matches_finite_differences(row):
    gradient_check.check_backward(*differentiable(row), eps=1e-5, atol=1e-8, rtol=1e-6)


@each_row
def test_second_gradient_matches_finite_differences(row):
    function, xs, gys = differentiable(row)

    def curved(*xs):  # so that the gradient of a linear op is differentiated too
        return tuple(y * y for y in function(*xs))

    ggxs = random_like(xs)
    gradient_check.check_double_backward(curved, xs, gys, ggxs, eps=1e-5, atol=1e-7, rtol=1e-5)


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: error.message[:30])
def test_a_bad_call_says_what_it_needed_and_what_it_got(error):
    with pytest.raises(error.kind, match=error.message):
        error.call()
