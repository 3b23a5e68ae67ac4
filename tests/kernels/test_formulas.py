"""A formula gives in C what it does in NumPy, on arrays of any shapes and strides."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numpy.testing import assert_array_equal

from chainerlite._kernels import arithmetic, formulas, layout, native
from tests.kernels.cases import layouts, random, using

pytestmark = pytest.mark.parametrize("kind", native.available()[1:])

TINY, HUGE = np.finfo(np.float32).tiny, np.finfo(np.float32).max
EDGES = np.float32([0, 1e-45, TINY / 3, TINY, 0.5, 1, 2, 88.7, 89, 104, 1e9, HUGE, np.inf, np.nan])
EDGES = np.concatenate([EDGES, -EDGES])


def in_c(kind, function, *operands):
    with using(kind):
        return formulas.in_c(function, len(operands))(*operands)


def exact(a, b, keep):
    """Only operations that round one way. It uses a value twice, and more than a few registers."""
    parts = [a * b, a / b, np.sqrt(abs(a)) - b, np.minimum(a, b), np.sign(-a), np.clip(b, -1, 0.5)]
    total = sum(np.where(~keep | (each >= a) & (each != b), each, parts[0]) for each in parts)
    return np.maximum(total, 2) + (a < b) + (a == 0)


@given(
    mutually_broadcastable_shapes(num_shapes=3, min_dims=1, max_dims=5, max_side=23),
    st.tuples(layouts, layouts, layouts),
)
def test_operands_broadcast_and_may_lie_in_any_order(kind, shapes, orders):
    a, b, c = map(random, shapes.input_shapes, orders, [True] * 3)
    with np.errstate(all="ignore"):
        assert_array_equal(in_c(kind, exact, a, b, c > 0), exact(a, b, c > 0), strict=True)


@pytest.mark.parametrize("shape", [(70_001,), (3, 9001), (9001, 3), (5, 67, 33, 9)])
@given(orders=st.tuples(layouts, layouts))
def test_copies_and_sums_into_parts_of_large_arrays(kind, shape, orders):
    x, whole = random(shape, orders[0]), random((2, *shape), orders[1])
    expected = whole.copy()
    expected[0], expected[1] = x, expected[1] + x
    with using(kind):
        formulas.copy_into(whole[0], x)
        formulas.add_into(whole[1], x)
        joined = layout.concatenate(np, [x, whole[1], x[..., :1]], x.ndim - 1)
    assert_array_equal(whole, expected)
    assert_array_equal(joined, np.concatenate([x, whole[1], x[..., :1]], -1))


def units_off(y, reference):
    """In the last place of a float32. What is not finite must be the same."""
    rounded = reference.astype(np.float32)
    is_finite = np.isfinite(rounded)
    assert_array_equal(y[~is_finite], rounded[~is_finite])
    unit = np.spacing(abs(rounded[is_finite]).clip(0, HUGE / 2))
    return (abs(y[is_finite] - reference[is_finite]) / unit).max()


def over_the_range():
    sizes = np.concatenate([np.geomspace(1e-45, HUGE, 30_000), np.linspace(0, 110, 30_000)])
    near_zeros = np.arange(3000) * np.pi / 2
    return np.concatenate([sizes, -sizes, near_zeros, EDGES]).astype(np.float32)


@pytest.mark.parametrize("function", [np.exp, np.log, np.sin, np.cos])
def test_functions_are_right_to_rounding_over_the_whole_range(kind, function):
    x = over_the_range()
    with np.errstate(all="ignore"):
        assert units_off(in_c(kind, function, x), function(x.astype("d"))) < 2.5


@pytest.mark.parametrize("exponent", [*range(-9, 10), 0.5, 0.75, -0.25, -1.5, 3.875, 40.5, np.inf])
def test_so_are_powers(kind, exponent):
    x = over_the_range()
    with using(kind):
        expected = np.sqrt(x.astype("d")) if exponent == 0.5 else x.astype("d") ** exponent
        y = arithmetic.power(x, float(exponent))
        assert units_off(y, expected) < max(4, min(exponent, 8))
