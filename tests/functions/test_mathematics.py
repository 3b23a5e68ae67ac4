"""What a row of the table cannot say about the mathematics: precision, dtypes and the graph."""

import math

import numpy as np
import pytest

import chainerlite
from chainerlite import Variable, functions as F
from chainerlite.functions._activations.fixed import ReLU
from chainerlite.functions._mathematics import operators
from tests.functions.running import each_dtype, gradient


@each_dtype
def test_erf_is_right_to_the_last_digits(dtype):
    small = np.geomspace(np.finfo(dtype).tiny, 0.1, 1000)
    x = np.concatenate([np.linspace(-7, 7, 20011), small]).astype(dtype)
    expected = [math.erf(value) for value in x.tolist()]
    np.testing.assert_allclose(F.erf(x).array, expected, rtol=2 * np.finfo(dtype).eps)
    extremes = np.array([-np.inf, np.finfo(dtype).max, np.nan], dtype)
    np.testing.assert_array_equal(F.erf(extremes).array, [-1, 1, np.nan])


@pytest.mark.parametrize("function", [F.floor, F.ceil, F.sign, lambda x: x // 2.0])
def test_rounding_gives_a_constant(function):
    x = Variable(np.array([2.5], np.float32))
    y = function(x)
    y.backward()
    assert (y.requires_grad, x.grad) == (False, None)


def test_rounding_keeps_large_integers():
    x = np.array([2**62 + 1])
    assert F.floor(x).item() == F.ceil(x).item() == 2**62 + 1


def test_gradients_at_kinks_and_ties():
    assert gradient(F.hard_sigmoid, -2.5, 2.5) == [0, 0]
    assert gradient(lambda x: F.prelu(x, np.array(0.5, "f")), -1, 0) == [0.5, 1]
    assert gradient(lambda x: F.crelu(x, 0), -1, 0, 1) == [-1, 0, 1]
    assert gradient(lambda x: F.maxout(x, 2, -1), 1, 1, 0, 2) == [0.5, 0.5, 0, 1]


def test_an_infinite_gradient_does_not_reach_what_maximum_left_out():
    with np.errstate(divide="ignore"):
        assert gradient(lambda x: F.sqrt(F.maximum(x, np.zeros(2, "f"))), -1, 4) == [0, 0.25]


def test_the_product_of_nothing_is_one():
    x = Variable(np.ones((2, 0)))
    y = F.prod(x, 1)
    F.sum(y).backward()
    assert (y.array.tolist(), x.grad.shape) == ([1, 1], (2, 0))


def test_float16_is_not_widened_by_a_large_constant_nor_summed_in_float16():
    x = Variable(np.array([2**14], np.float16))
    assert (x / 2**17).array.tolist() == [0.125]
    with np.errstate(over="ignore"):
        assert (x * 1e5).dtype == np.float16
    assert F.cumsum(np.ones(4096, np.float16)).array[-1] == 4096


@pytest.mark.parametrize(
    "function", [F.matmul, F.tensordot, F.arctan2, lambda a, b: F.einsum("ij,jk", a, b)]
)
def test_mixed_dtypes_give_the_wider_and_gradients_of_their_own(function):
    a, b = Variable(np.ones((2, 2), "e")), Variable(np.ones((2, 2), "d"))
    y = function(a, b)
    F.sum(y).backward()
    assert (y.dtype, a.grad.dtype, b.grad.dtype) == ("d", "e", "d")


def test_einsum_takes_lists_of_axes():
    a = np.arange(6.0).reshape(2, 3)
    np.testing.assert_array_equal(F.einsum(a, [..., 30], a.T, [30, 1]).array, a @ a.T)
    np.testing.assert_array_equal(F.einsum(a, [0, 1], [1]).array, a.sum(0))


def test_einsum_does_not_start_with_an_outer_product():
    class Sizes(chainerlite.FunctionHook):
        largest = 0

        def forward_preprocess(self, function, in_data):
            self.largest = max(self.largest, *[x.size for x in in_data])

    a = np.ones((9, 9))
    with Sizes() as sizes:
        assert F.einsum("ij,kl,jk->", a, a, a).item() == 9**4
        assert F.einsum("ij,kl,jk->il", a, a, a).shape == (9, 9)
    assert sizes.largest == a.size


def test_operators_as_functions_take_arrays():
    expected = {"add": 7, "sub": -3, "rsub": 3, "mul": 10, "div": 0.4, "rdiv": 2.5, "floordiv": 0}
    expected |= {"rfloordiv": 2, "pow": 32, "rpow": 25}
    assert {
        name: getattr(operators, name)(np.array(2.0), 5).item() for name in expected
    } == expected
    row = np.array([[1.0, 2.0]])
    assert operators.matmul(row, row.T).item() == 5
    assert operators.rmatmul(row, row.T).shape == (2, 2)
    assert operators.neg(row).array.tolist() == [[-1, -2]]


def test_relu_is_a_class_that_users_apply():
    (y,) = ReLU().apply((np.array([-1.0, 2.0]),))
    assert y.array.tolist() == [0, 2]
    assert isinstance(F.relu(y).creator, ReLU)
