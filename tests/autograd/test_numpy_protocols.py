"""A Variable gives NumPy its numbers when it is asked to, and otherwise never loses its graph."""

import operator

import numpy as np
import pytest

import chainerlite as C
from chainerlite import Variable, functions as F, links as L
from chainerlite._autograd import numpy_protocols

X = np.array([[1, 2], [3, 4]], np.float32)


def test_asking_for_an_array_gives_the_numbers():
    x = Variable(X.copy())
    assert np.asarray(x) is x.array
    assert np.shares_memory(np.from_dlpack(x), x.array)
    assert not np.shares_memory(np.array(x), x.array)
    assert np.asarray(x, "d").dtype == "d"
    np.testing.assert_array_equal(np.array([x, x * 2]), np.stack([X, X * 2]), strict=True)
    np.testing.assert_allclose(x, X)
    with pytest.raises(ValueError, match="has no array yet"):
        np.asarray(C.Parameter())


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_list_of_scalars_gives_their_numbers_and_float_is_still_refused(dtype):
    a, b = (Variable(np.array(n, dtype)) for n in (1, 2))
    np.testing.assert_array_equal(np.array([a, b]), np.array([1, 2], dtype), strict=True)
    with pytest.raises(TypeError, match=r"use its \.item"):
        float(a)


def add_in_place(x):
    total = np.zeros_like(X)
    total += x
    return total


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: np.sum([F.sum(x), F.sum(x) * 3]), 4),
        (lambda x: np.sum([x, x]), 2),
        (lambda x: np.array([F.sum(x), F.sum(x)], object).sum(), 2),
        (np.sum, 1),
        (np.square, 2 * X),
        (np.abs, 1),
        (lambda x: np.subtract(x, X), 1),
        (lambda x: np.float64(3) * x, 3),
        (add_in_place, 1),
    ],
)
def test_what_numpy_computes_keeps_the_graph(function, slope):
    F.sum(y := function(x := Variable(X))).backward()
    assert y.dtype == "f"
    np.testing.assert_allclose(x.grad, slope * np.ones_like(X))


@pytest.mark.parametrize("name", "add sub mul truediv floordiv pow matmul".split())
def test_an_array_on_the_left_of_an_operator_gives_a_variable(name):
    function = getattr(operator, name)
    np.testing.assert_allclose(function(X + 1, Variable(X)).array, function(X + 1, X), rtol=1e-6)


@pytest.mark.parametrize("name", numpy_protocols._ALSO_OURS)
def test_a_function_of_numpys_names_ours(name):
    assert name in F.__all__
    with pytest.raises(TypeError, match=rf"numpy\.{name}: .* use F\.{name}, which keeps"):
        getattr(np, name)(*[Variable(X)] * getattr(np, name).nin)


@pytest.mark.parametrize(
    "call",
    [
        np.mean,
        lambda x: np.mean([F.sum(x)] * 2),
        np.isnan,
        lambda x: x > X,
        lambda x: np.add(x, 1, out=X.copy()),
    ],
)
def test_any_other_says_to_take_the_array(call):
    with pytest.raises(TypeError, match=r"its \.array"):
        call(Variable(X))


@pytest.mark.parametrize("convert", [np.asarray, np.from_dlpack])
def test_a_trace_notices_the_conversion(convert):
    model = C.Sequential(L.Linear(2, 2), lambda y: y * convert(y).max())
    predictor = C.Predictor(model)
    for x in X, X, X, X * 5:
        np.testing.assert_allclose(predictor(x), model(x).array, rtol=1e-5)
