"""The backward pass, and the contract of the graph."""

import gc
import weakref

import numpy as np
import pytest

import chainerlite
from chainerlite import Variable, functions as F, grad


def scalar(value):
    return Variable(np.array([value], np.float32))


def test_gradients_add_up_over_branches_and_over_passes():
    x = scalar(3)
    h = x * x
    y = h * x + h
    y.backward()
    assert x.grad == 33
    y.backward()
    assert x.grad == 66


def test_intermediate_gradients_are_kept_only_on_request():
    h = scalar(3) * 2
    y = h * 5
    y.backward()
    assert (h.grad, y.grad) == (None, None)
    y.backward(retain_grad=True)
    assert (h.grad, y.grad) == (5, 1)


def test_a_larger_variable_starts_from_its_grad():
    x = Variable(np.ones(2))
    y = x * 3
    with pytest.raises(ValueError, match=r"backward: .* got shape \(2,\); reduce it"):
        y.backward()
    y.grad = np.array([1.0, 2.0])
    y.backward()
    assert x.grad.tolist() == [3, 6]


def test_gradients_set_on_sibling_outputs_count():
    x = Variable(np.ones(2))
    a, b = F.split_axis(x, 2, 0)
    b.grad = np.array([7.0])
    a.backward()
    assert x.grad.tolist() == [1, 7]


def test_backward_from_several_outputs():
    x = scalar(2)
    chainerlite.backward([x * x, x * 3], [scalar(1), scalar(10)])
    assert x.grad == 34


def test_constants_get_no_gradient():
    x, constant = scalar(2), Variable(np.ones(1, np.float32), requires_grad=False)
    (x * constant).backward()
    assert constant.grad is None
    assert not (constant * 2).requires_grad


def test_leaves_own_their_gradients():
    a, b, c = (Variable(np.ones((2, 3))) for _ in range(3))
    y = a + b + c.T.T
    y.grad = seed = np.ones((2, 3))
    y.backward()
    a.grad *= 5
    assert b.grad.max() == c.grad.max() == seed.max() == 1
    assert c.grad.flags.c_contiguous


def test_a_gradient_that_the_user_holds_is_not_added_to():
    x = scalar(1)
    (x * 2).backward()
    first = x.grad
    (x * 2).backward()
    assert (first, x.grad) == (2, 4)


def test_the_graph_keeps_only_the_arrays_that_gradients_need():
    x = scalar(1)
    doubled = x * 2
    squashed = F.tanh(doubled)
    y = squashed + 1
    unneeded, needed = weakref.ref(doubled.array), weakref.ref(squashed.array)
    del doubled, squashed
    assert unneeded() is None
    assert needed() is not None
    y.unchain_backward()
    assert needed() is None


@pytest.mark.slow
def test_a_long_chain_runs_backward_and_is_freed_without_the_collector():
    x = y = scalar(1)
    gc.disable()
    try:
        first = weakref.ref((y := y + x).creator)
        for _ in range(100_000):
            y = y + x
        y.backward()
        assert (x.grad, y.rank) == (100_002, 100_001)
        assert grad([y], [x])[0].array == 100_002
        del y
        assert first() is None
    finally:
        gc.enable()


def test_unchain_stops_the_gradient_at_a_variable():
    x = scalar(1)
    h = x * 2
    y, creator = h * 3, h.creator
    h.unchain()
    y.backward()
    assert (x.grad, h.grad) == (None, 3)
    h.set_creator(creator)
    y.backward()
    assert x.grad == 6


def test_unchain_backward_truncates_the_history():
    w = scalar(2)
    state = w * w
    (state * 1).unchain_backward()
    assert state.creator is None
    (state * w).backward()
    assert w.grad == 4


def test_the_graph_can_be_inspected():
    x = Variable(np.ones((2, 3), np.float32), name="x")
    y = F.relu(x * 2)
    (node,) = y.creator.inputs
    assert (y.creator.label, node.creator.label, node.label) == ("ReLU", "_ * 2", "(2, 3), float32")
    assert node.creator.inputs[0] is x.node
    assert x.node.name == "x"
    assert y.creator.outputs[0]() is y.node
    assert (x.rank, y.creator.rank, y.rank) == (0, 1, 2)


def test_no_backprop_mode_records_nothing_unless_forced():
    with chainerlite.no_backprop_mode():
        assert (scalar(1) * 2).creator is None
        with chainerlite.force_backprop_mode():
            assert (scalar(1) * 2).creator is not None


def test_derivatives_of_any_order():
    x = scalar(2)
    y, derivatives = x**4, []
    for _ in range(4):
        (y,) = grad([y], [x], enable_double_backprop=True)
        derivatives.append(y.item())
    assert derivatives == [32, 48, 48, 24]


def test_double_backprop_through_grad_var():
    x = scalar(2)
    (x**3).backward(enable_double_backprop=True)
    gx = x.grad_var
    x.cleargrad()
    gx.backward()
    assert (gx.array, x.grad) == (12, 12)


def test_grad_leaves_the_variables_alone_unless_asked():
    x, unused = scalar(2), scalar(0)
    h = x * 3
    y = h * h
    gh, gx, none = grad([y], [h, x, unused])
    assert (gh.array, gx.array, none) == (12, 36, None)
    assert (x.grad, h.grad) == (None, None)
    grad([y], [x], [scalar(2)], [scalar(100)], set_grad=True, retain_grad=True)
    assert (x.grad, h.grad) == (172, 24)


def test_grad_refuses_bad_arguments():
    x = scalar(1)
    with pytest.raises(TypeError, match="grad: outputs must be a tuple or a list"):
        grad(x, [x])
    with pytest.raises(ValueError, match="grad: grad_outputs must have 1 items, got 2"):
        grad([x], [x], [x, x])


def test_debug_mode_names_the_op_that_made_a_nan():
    with chainerlite.using_config("debug", True), np.errstate(all="ignore"):
        with pytest.raises(RuntimeError, match="log: the forward computation gave NaN"):
            F.log(scalar(-1))
        with pytest.raises(RuntimeError, match="square: the backward computation gave NaN"):
            F.sigmoid(F.square(scalar(np.inf))).backward()


def test_grad_reaches_an_input_that_was_given_a_creator_later():
    h = Variable(np.ones(2))
    y = F.sum(h * h)
    h.creator_node = (Variable(np.ones(2)) * 2).creator
    assert chainerlite.grad([y], [h])[0].array.tolist() == [2, 2]


@pytest.mark.parametrize("through_grad", [False, True])
def test_a_gradient_is_no_view_of_another(through_grad):
    a, b = Variable(np.ones(4)), Variable(np.ones((1, 4)))
    y = F.reshape(a, (2, 2)) + F.reshape(b, (2, 2))
    y.grad = seed = np.ones((2, 2))
    if through_grad:
        grad([y], [a, b], [Variable(seed)], set_grad=True)
    else:
        y.backward()
    a.grad *= 5
    assert (a.grad.min(), b.grad.max(), seed.max()) == (5, 1, 1)


def test_grad_adds_to_copies_of_the_gradients_that_it_is_given():
    x, unused, given = scalar(2), scalar(3), [scalar(10), scalar(20)]
    gxs = grad([x * x], [x, unused], grad_inputs=given)
    assert [gx.item() for gx in gxs] == [14, 20]
    for gx in gxs:
        gx.array[...] = 0
    assert [gx.item() for gx in given] == [10, 20]


@pytest.mark.parametrize("debug", [False, True])
def test_a_variable_that_is_unchained_during_the_pass_keeps_its_gradient(debug):
    class Unchaining(chainerlite.FunctionNode):
        def forward(self, inputs):
            return inputs

        def backward(self, indexes, gys):
            h.unchain()
            return gys

    x, other = scalar(1), scalar(1)
    h = x * 2
    with chainerlite.using_config("debug", debug):
        (Unchaining().apply([other])[0] + h).backward()
    assert (x.grad, h.grad) == (None, 1)


@pytest.mark.parametrize("constant_first", [True, False])
def test_either_side_of_an_operator_may_be_a_constant(constant_first):
    x, constant = scalar(2), Variable(np.array([3], np.float32), requires_grad=False)
    y = constant * x if constant_first else x * constant
    assert y.requires_grad
    y.backward()
    assert (x.grad, constant.grad) == (3, None)


def test_a_finished_pass_keeps_no_gradient_alive():
    x = scalar(2)
    (gx,) = grad([x * x], [x])
    alive = weakref.ref(gx.array)
    del gx
    assert alive() is None


def test_a_node_is_labelled_with_its_shape_and_dtype():
    arrays = np.ones((3, 2), "f"), np.ones(3, "d"), np.ones((), "f"), None
    labels = [Variable(array).label for array in arrays]
    assert labels == ["(3, 2), float32", "(3), float64", "float32", "None"]
