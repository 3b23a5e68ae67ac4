"""The gradient checks must fail for wrong gradients, or the op table proves nothing."""

import numpy as np
import pytest

from chainerlite import FunctionNode, Variable, functions as F, gradient_check, links as L


class Square(FunctionNode):
    def __init__(self, slope):
        self.slope = slope

    def forward(self, inputs):
        self.retain_inputs((0,))
        return (inputs[0] ** 2,)

    def backward(self, indexes, gys):
        return (self.slope(self.get_retained_inputs()[0]) * gys[0],)


X = np.array([1.0, 2.0, 3.0])


def test_a_wrong_gradient_is_caught():
    with pytest.raises(AssertionError, match="finite differences give"):
        gradient_check.check_backward(lambda x: Square(lambda x: 2.01 * x).apply((x,)), X, X)


def test_a_wrong_second_gradient_is_caught():
    def detached(x):
        return Square(lambda x: 2 * Variable(x.array)).apply((x,))

    gradient_check.check_backward(detached, X, X)
    with pytest.raises(AssertionError):
        gradient_check.check_double_backward(detached, X, X, X)


def test_parameters_are_checked_in_a_wider_type_and_put_back():
    link, x = L.Linear(3, 2), np.ones((1, 3), np.float32)
    array = link.W.array
    gradient_check.check_backward(link, x, x[:, :2], (link.W, link.b), dtype=np.float64)
    assert link.W.array is array


def test_numerical_grad_restores_its_input():
    x = X.copy()
    (gx,) = gradient_check.numerical_grad(lambda: (x**2,), [x], [np.ones(3)])
    gradient_check.assert_allclose(gx, 2 * X)
    assert (x == X).all()


def test_a_kink_is_detected_on_request():
    gradient_check.check_backward(F.relu, X, X, detect_nondifferentiable=True)
    with pytest.raises(gradient_check.NondifferentiableError):
        gradient_check.check_backward(F.relu, X - 1, X, detect_nondifferentiable=True)
