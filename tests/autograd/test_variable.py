"""Variable and Parameter as holders of arrays."""

import copy
import pickle
from collections.abc import Iterable

import numpy as np
import pytest

from chainerlite import Link, Parameter, Variable, backends, initializers, using_config


def test_only_arrays_are_accepted():
    with pytest.raises(TypeError, match=r"Variable: needs an array or None, got list; .*asarray"):
        Variable([1.0])
    with pytest.raises(TypeError, match=r"got Variable; pass its \.array"):
        Variable().array = Variable()


def test_a_gradient_must_match_the_array():
    x = Variable(np.ones(2, np.float32))
    with pytest.raises(TypeError, match="needs dtype float32, got float64"):
        x.grad = np.ones(2)
    with pytest.raises(ValueError, match=r"needs shape \(2,\), got \(3,\)"):
        x.grad = np.ones(3, np.float32)


def test_comparison_and_truth_are_refused():
    x = Variable(np.ones(1))
    for attempt in (lambda: x == x, lambda: x < 1, lambda: bool(x)):
        with pytest.raises(TypeError, match=r"use its \.array"):
            attempt()


def test_text():
    assert repr(Variable(np.ones((2, 1)), name="a")) == "variable a([[1.],\n            [1.]])"
    assert str(Variable(np.arange(2))) == "variable([0 1])"
    assert repr(Variable()) == "variable(None)"


def test_a_new_array_of_another_shape_gets_its_own_gradient():
    x = Variable(np.ones(1))
    (x * 2).backward()
    x.data, x.grad = np.ones((1, 1), np.float32), None
    (x * 2).backward()
    assert (x.grad.shape, x.grad.dtype) == ((1, 1), np.float32)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_values_and_attributes_and_drop_the_graph(duplicate):
    y = Variable(np.ones(1)) * 2
    y.grad, y.note = np.ones(1), "mine"
    twin = duplicate(y)
    assert (twin.array, twin.grad, twin.note, twin.creator) == (2, 1, "mine", None)


def test_a_parameter_may_get_its_shape_late():
    param = Parameter(initializers.Constant(3, np.float16))
    assert (param.is_initialized, param.array, param.dtype) == (False, None, np.float16)
    param.initialize((2,))
    assert (param.array.tolist(), param.dtype) == ([3, 3], np.float16)


def test_a_parameter_takes_the_configured_dtype_or_its_arrays():
    with using_config("dtype", np.float64):
        assert Parameter(0, 2).dtype == np.float64
    array = np.ones(2)
    assert Parameter(array).array is array
    assert Parameter(array, (2,)).dtype == np.float32


def test_a_gradient_that_was_never_cleared_is_nan():
    eager, cleared = Parameter(1, 1), Parameter(1)
    cleared.cleargrad()
    cleared.initialize(1)
    (eager * cleared).backward()
    assert np.isnan(eager.grad)
    assert cleared.grad == 1


def test_addgrad_copies_and_then_adds():
    source, target = Variable(np.ones(()), grad=np.full((), 2.0)), Variable(np.ones(()))
    target.addgrad(source)
    assert target.grad is not source.grad
    target.addgrad(source)
    assert (target.grad, source.grad) == (4, 2)


def test_zerograd_fills_the_gradient_that_is_there():
    x = Variable(np.ones(2), grad=(grad := np.ones(2)))
    x.zerograd()
    assert x.grad is grad
    assert not grad.any()


def test_volatile_is_refused_with_its_replacement():
    x = Variable(np.ones(1))
    for attempt in lambda: Variable(np.ones(1), volatile=True), lambda: x.volatile:
        with pytest.raises(ValueError, match=r"removed volatile=; .*no_backprop_mode"):
            attempt()
    assert not hasattr(x, "volatile")


def test_there_is_no_ideep():
    assert not backends.intel64.is_ideep_available()
    for owner in Variable(), Parameter(), Link():
        with pytest.raises(RuntimeError, match="to_intel64: iDeep is not available"):
            owner.to_intel64()


def test_debug_print_and_label():
    x = Variable(np.array([1, 3], np.float32), name="x")
    x.zerograd()
    assert x.label == "(2), float32"
    assert x.debug_print().splitlines() == [
        "<variable x>",
        "- device: CPU",
        "- backend: <class 'numpy.ndarray'>",
        "- shape: (2,)",
        "- dtype: float32",
        "- statistics: mean=2.00000000, std=1.00000000",
        "- grad: 0",
    ]


def test_a_node_keeps_the_array_only_on_request():
    kept, dropped = Variable(np.ones(1)), Variable(np.ones(1))
    kept.retain_data()
    kept.array = np.zeros(1)
    kept, dropped = kept.node, dropped.node
    assert (kept.data, dropped.data, kept.get_variable().node) == (0, None, kept)


def test_arithmetic_on_a_scalar_parameter_may_be_assigned_back():
    param = Parameter(3, ())
    param.data = param.data * np.float32(2)
    assert (type(param.array), param.array) == (np.ndarray, 6)


def test_zeroing_and_copying_reach_a_parameter_with_no_shape():
    late = Parameter(initializers.Normal(dtype="float16"))
    late.zerograd()
    late.copydata(Variable(np.ones(2)))
    assert (late.dtype, late.array.tolist(), late.grad.tolist()) == ("float16", [1, 1], [0, 0])


def test_a_variable_can_be_looped_over_but_is_no_container():
    x = Variable(np.ones((2, 3), np.float32))
    first, _ = x
    assert (first.shape, first.creator is not None, isinstance(x, Iterable)) == ((3,), True, False)
