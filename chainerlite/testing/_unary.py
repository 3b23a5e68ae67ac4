"""The usual tests of an elementwise function of one input."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite import gradient_check
from chainerlite._autograd import FunctionNode, Variable
from chainerlite.testing._parameterized import parameterize, product

_HALF = {"atol": 3e-2, "rtol": 3e-1}


def _uniform(shape: Any, dtype: Any) -> Any:
    return [np.array(np.random.uniform(-1, 1, shape), dtype) for _ in range(3)]


def unary_math_function_unittest(
    func: Any,
    func_expected: Callable[..., Any] | None = None,
    *,
    make_data: Callable[..., Any] = _uniform,
    is_linear: bool = False,
    forward_options: dict[str, Any] | None = None,
    backward_options: dict[str, Any] | None = None,
    double_backward_options: dict[str, Any] | None = None,
) -> Callable[[Any], Any]:
    """Returns a decorator that fills a ``TestCase`` with the tests of an elementwise function.

    They check its values and its first and second derivatives on the host, in every float dtype.

    Args:
        func: A function of one Variable, or a `FunctionNode`.
        func_expected: The reference, called as ``func_expected(x, dtype=dtype)``. With None it is
            NumPy's function of the same name.
        make_data: Takes a shape and a dtype, and returns the input, the gradient of the output and
            the gradient of the input's gradient. By default they are uniform from -1 to 1.
        is_linear: Leave out the test of the second derivative.
        forward_options: Keywords for `assert_allclose`, such as the tolerances.
        backward_options: Keywords for `check_backward`.
        double_backward_options: Keywords for `check_double_backward`.
    """
    name = getattr(func, "__name__", type(func).__name__).lower()
    expected = func_expected or getattr(np, name)
    function = (lambda x: func.apply((x,))[0]) if isinstance(func, FunctionNode) else func

    def options(test: Any, given: dict[str, Any] | None) -> dict[str, Any]:
        return (_HALF if test.dtype == np.float16 else {"atol": 1e-3, "rtol": 1e-3}) | (given or {})

    def test_forward_cpu(self: Any) -> None:
        y = function(Variable(x := make_data(self.shape, self.dtype)[0]))
        self.assertEqual(y.dtype, x.dtype)
        wanted = expected(x, dtype=x.dtype)
        gradient_check.assert_allclose(y, wanted, **options(self, forward_options))

    def test_backward_cpu(self: Any) -> None:
        x, gy, *_ = make_data(self.shape, self.dtype)
        gradient_check.check_backward(function, x, gy, dtype="d", **options(self, backward_options))

    def test_double_backward_cpu(self: Any) -> None:
        (x, gy, ggx), given = make_data(self.shape, self.dtype), double_backward_options
        gradient_check.check_double_backward(
            function, x, gy, ggx, dtype="d", **options(self, given)
        )

    def decorate(kind: type) -> Any:
        second_order = [] if is_linear else [test_double_backward_cpu]
        for test in test_forward_cpu, test_backward_cpu, *second_order:
            setattr(kind, test.__name__, test)
        dtypes = [np.float16, np.float32, np.float64]
        return parameterize(*product({"shape": [(3, 2), ()], "dtype": dtypes}))(kind)

    return decorate
