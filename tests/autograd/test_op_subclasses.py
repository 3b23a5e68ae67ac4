"""A user's subclass of a built-in op is run as it was written."""

import numpy as np
import pytest

from chainerlite import Variable, functions as F, gradient_check, no_backprop_mode, using_config
from chainerlite._autograd.arithmetic import Mul
from chainerlite.functions._activations.fixed import ReLU, Tanh
from chainerlite.utils import type_check

X = np.array([-1.0, 2.0, 3.0])


class Guided(ReLU):
    def backward(self, indexes, gys):
        (y,), (gy,) = self.get_retained_outputs(), gys
        return (gy * (y.array > 0) * (gy.array > 0),)


class Shifted(Tanh):
    def forward(self, inputs):
        return super().forward((inputs[0] - 1,))


class Reversed(Mul):
    def backward(self, indexes, gys):
        return [-gx for gx in super().backward(indexes, gys)]


@pytest.mark.parametrize("kind", [Guided, type("Grandchild", (Guided,), {})])
def test_its_backward_is_called(kind):
    (y,) = kind().apply((x := Variable(X),))
    F.sum(y * np.array([1, -1, 5])).backward()
    assert (y.array.tolist(), x.grad.tolist()) == ([0, 2, 3], [0, 0, 5])


def test_its_forward_is_called_and_the_gradient_is_inherited():
    with no_backprop_mode():
        np.testing.assert_allclose(Shifted()(X).array, np.tanh(X - 1))
    gradient_check.check_backward(lambda x: Shifted()(x), X, X)
    gradient_check.check_double_backward(lambda x: Shifted()(x), X, X, X)


def test_it_can_build_on_the_inherited_backward():
    F.sum(Reversed()(X * 2, x := Variable(X))).backward()
    assert x.grad.tolist() == [2, -4, -6]


def test_its_type_check_runs_beside_the_ops():
    class OfMatrices(ReLU):
        def check_type_forward(self, types):
            type_check.expect(types[0].ndim == 2)

    for x, needs in (X, r"in_types\[0\].ndim == 2"), (np.ones((1, 1), "i"), "floating-point"):
        with pytest.raises(type_check.InvalidType, match=f"needs {needs}"):
            OfMatrices().apply((x,))


def test_in_debug_mode_a_failing_gradient_points_to_its_forward_call():
    with using_config("debug", True):
        y = F.sqrt(Variable(np.zeros(1)))
        with np.errstate(divide="raise"), pytest.raises(FloatingPointError) as error:
            y.backward()
    assert "y = F.sqrt(Variable(np.zeros(1)))" in error.value.__notes__[0]
