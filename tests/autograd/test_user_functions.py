"""Users' own FunctionNodes and old-style Functions, their type checks, and hooks."""

import copy
import pickle

import numpy as np
import pytest

import chainerlite
from chainerlite import (
    Function,
    FunctionHook,
    FunctionNode,
    Variable,
    functions as F,
    gradient_check,
)
from chainerlite.utils import type_check


class ExpAndProduct(FunctionNode):
    def __init__(self):  # without super().__init__(), as is usual
        self.asked = []

    def forward_cpu(self, inputs):
        self.retain_inputs((1, 0))
        self.retain_outputs((0,))
        return np.exp(inputs[0]), inputs[0] * inputs[1]

    def backward(self, indexes, grad_outputs):
        self.asked.append(indexes)
        (b, a), (e,) = self.get_retained_inputs(), self.get_retained_outputs()
        ge, gp = (0 if g is None else g for g in grad_outputs)
        return [(ge * e + gp * b, gp * a)[i] for i in indexes]


class OldSquare(Function):
    def forward(self, inputs):
        return (inputs[0] ** 2,)

    def backward(self, inputs, grad_outputs):
        return (2 * inputs[0] * grad_outputs[0],)


def node_with(**methods):
    return type("Mine", (FunctionNode,), {"forward": lambda self, xs: (xs[0] * 1,), **methods})()


def test_a_function_node_is_twice_differentiable_even_if_a_kept_output_was_dropped():
    a, b, g = np.random.randn(3, 4)
    gradient_check.check_backward(lambda *xs: ExpAndProduct().apply(xs), (a, b), (g, g))
    gradient_check.check_double_backward(
        lambda *xs: ExpAndProduct().apply(xs), (a, b), (g, g), (g, g)
    )
    gradient_check.check_double_backward(
        lambda *xs: ExpAndProduct().apply(xs)[1], (a, b), g, (g, g)
    )


def test_a_function_node_is_asked_only_for_the_gradients_that_are_needed():
    a, b, node = Variable(np.ones(1)), Variable(np.ones(1)), ExpAndProduct()
    y = node.apply((a, b))[1]
    chainerlite.grad([y], [b])
    y.backward()
    assert node.asked == [(1,), (0, 1)]


def test_an_old_function_may_be_called_again_and_is_its_outputs_creator():
    x, square = Variable(np.array([3.0])), OldSquare()
    y = square(square(x))
    y.backward()
    assert x.grad == 108
    assert y.creator is square
    assert y.creator_node.function is square


def test_an_old_function_refuses_a_second_derivative():
    x = Variable(np.array([3.0]))
    (gx,) = chainerlite.grad([OldSquare()(x)], [x], enable_double_backprop=True)
    with pytest.raises(RuntimeError, match=r"OldSquare: .* cannot be differentiated twice"):
        gx.backward()


def test_an_old_function_may_keep_its_output_in_place_of_its_input():
    class Exp(Function):
        def forward_cpu(self, inputs):
            self.retain_inputs(())
            self.retain_outputs((0,))
            return (np.exp(inputs[0]),)

        def backward_cpu(self, inputs, grad_outputs):
            assert inputs == (None,)
            return (self.output_data[0] * grad_outputs[0],)

    gradient_check.check_backward(lambda x: Exp()(x), np.array(0.5), None)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"forward": lambda self, xs: xs[0]}, "forward must return a tuple of arrays"),
        ({"backward": lambda self, i, gys: gys[0]}, "backward must return a tuple"),
        ({"backward": lambda self, i, gys: gys * 2}, "a gradient for each of the 1 inputs"),
        ({"backward": lambda self, i, gys: (gys[0].array,)}, "Variables or None, got ndarray"),
        ({"backward": lambda self, i, gys: (gys[0][None],)}, r"shape \(1,\), got \(1, 1\)"),
    ],
)
def test_mistakes_in_a_function_are_named(methods, message):
    with pytest.raises((TypeError, ValueError), match=f"Mine: .*{message}"):
        node_with(**methods).apply((Variable(np.ones(1)),))[0].backward()


def test_a_node_applied_again_leaves_its_first_graph_right():
    node, a, b = ExpAndProduct(), Variable(np.array([2.0])), Variable(np.array([3.0]))
    node.apply((node.apply((a, b))[1], b))[1].backward()
    assert (a.grad, b.grad) == (9, 12)


def test_an_optional_input_may_be_none_and_its_gradient_left_out():
    x = Variable(np.array([3.0]))
    OldSquare()(x, None).backward()
    assert x.grad == 6


def test_a_function_gets_images_c_contiguous():
    class Contiguous(Function):
        def forward(self, inputs):
            seen.append(inputs[0].flags.c_contiguous)
            return inputs

        def backward(self, inputs, grad_outputs):
            seen.append(grad_outputs[0].flags.c_contiguous)
            return grad_outputs

    seen, x = [], Variable(np.ones((1, 2, 4, 4)))
    F.sum(F.max_pooling_2d(Contiguous()(F.max_pooling_2d(x, 2)), 2)).backward()
    assert seen == [True, True]


def test_built_in_nodes_answer_the_same_interface():
    a, b = Variable(np.array([2.0, 3.0])), Variable(np.array(5.0))
    y = F.exp(product := a * b)
    (gb,) = product.creator.backward((1,), (Variable(np.ones(2)),))
    assert gb.array == 5
    assert [x.node for x in product.creator.get_retained_inputs()] == [a.node, b.node]
    assert y.creator.get_retained_outputs()[0].array is y.array


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda t: type_check.expect(t.size() == 2), r"in_types.size == 2, got 1 != 2"),
        (lambda t: type_check._argname(t, "xy"), r"2 inputs \(x, y\), got 1"),
        (lambda t: type_check.expect(t[0].dtype == np.float32), "got float64 != float32"),
        (lambda t: type_check.expect(t[0].ndim == 3, t[0].shape[2] == 1), "ndim == 3, got 2 != 3"),
        (lambda t: type_check.expect(t[0].ndim > 2), "got 2 <= 2"),
        (
            lambda t: type_check.expect(type_check.prod(t[0].shape[1:]) == 2 * t[0].shape[0]),
            r"prod\(in_types\[0\].shape\[1:\]\) == 2 \* in_types\[0\].shape\[0\], got 3 != 4",
        ),
        (lambda t: type_check.expect(t[0].dtype in {np.dtype("f")}), "condition 1"),
    ],
)
def test_a_failed_type_check_explains_itself(check, message):
    node = node_with(check_type_forward=lambda self, in_types: check(in_types))
    with pytest.raises(type_check.InvalidType, match=f"Mine: needs .*{message}"):
        node.apply((np.ones((2, 3)),))
    with chainerlite.using_config("type_check", False):
        node.apply((np.ones((2, 3)),))


def test_a_type_check_may_call_eval_as_a_method():
    node = node_with(check_type_forward=lambda self, t: type_check.expect(t.size().eval() == 1))
    assert node.apply((np.ones(1),))[0].array == 1


class Recorder(FunctionHook):
    def __init__(self):
        self.events = []

    def forward_preprocess(self, function, in_data):
        self.events.append(("forward", function.label, len(in_data)))

    def backward_postprocess(self, function, in_data, out_grad):
        self.events.append(("backward", function.label, out_grad[0].item()))


def test_a_hook_sees_every_op_inside_its_block():
    x = Variable(np.array([3.0]))
    with Recorder() as hook:
        OldSquare()(x + x).backward()
    F.tanh(x)
    assert hook.events == [
        ("forward", "_ + _", 2),
        ("forward", "OldSquare", 1),
        ("backward", "OldSquare", 1),
        ("backward", "_ + _", 12),
    ]


def test_a_hook_on_one_function_sees_that_alone():
    hook, h = Recorder(), F.relu(Variable(np.ones(1)))
    h.creator.add_hook(hook)
    with pytest.raises(KeyError, match="already has a hook"):
        h.creator.add_hook(hook)
    (h * 2).backward()
    h.creator.delete_hook(hook.name)
    h.backward()
    assert hook.events == [("backward", "ReLU", 2)]


@pytest.mark.parametrize("base", [Function, FunctionNode])
def test_a_function_with_no_gradient_of_its_own_gives_none(base):
    function = type("Opaque", (base,), {"forward": lambda self, xs: (xs[0] * 2,)})()
    x = Variable(np.ones(1))
    y = function(x) if base is Function else function.apply((x,))[0]
    (y + x).backward()
    assert x.grad == 1


def test_an_old_function_takes_hooks_and_can_be_unchained_and_copied():
    x, square, hook = Variable(np.array([3.0])), OldSquare(), Recorder()
    square.add_hook(hook)
    y = square(x)
    square.delete_hook(hook.name)
    y.backward()
    assert hook.events == [("forward", "OldSquare", 1)]
    twin = copy.deepcopy(square)
    assert (twin.inputs, twin(x).array, y.creator) == (None, 9, square)
    square.unchain()
    assert y.creator is None


@pytest.mark.parametrize(
    ("result", "got"), [(np.ones(1), "ndarray"), ((), "0"), ((None,) * 2, "2")]
)
def test_an_old_function_that_returns_the_wrong_gradients_is_named(result, got):
    function = type("Mine", (OldSquare,), {"backward": lambda *_: result})()
    with pytest.raises(ValueError, match=f"Mine: .* a tuple of 1 gradients, got {got}"):
        function(Variable(np.ones(1))).backward()


def test_a_hook_that_fails_to_start_is_not_left_active():
    hook = Recorder()
    hook.added = lambda function: 1 / 0
    with pytest.raises(ZeroDivisionError), hook:
        pass
    F.relu(np.ones(1))
    assert not hook.events


def test_built_in_nodes_give_the_outputs_that_they_keep():
    x = Variable(np.ones(2))
    kept, dropped = F.exp(x), -x
    assert kept.creator.output_data[0] is kept.array
    assert (dropped.creator.output_data, dropped.creator.get_retained_outputs()) == ((None,), ())


def test_a_type_checks_shape_behaves_as_a_tuple():
    def check(self, in_types):
        shape = in_types[0].shape
        type_check.expect(type_check.eval([shape[1], (shape[0],)]) == [3, (2,)])
        type_check.expect(shape == (len(shape), *range(9)[shape[1] :][:1]))
        type_check.expect(shape == tuple(shape)[::-1])

    with pytest.raises(type_check.InvalidType, match=r"got \(2, 3\) != \(3, 2\)") as caught:
        node_with(check_type_forward=check).apply((np.ones((2, 3)),))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_ranks_rise_by_one_through_every_kind_of_function():
    x = Variable(np.ones(2))
    e, product = ExpAndProduct().apply((x, F.tanh(x)))
    square = OldSquare()(product)
    parts = F.split_axis(square, 2, 0)
    assert [each.rank for each in (x, e, product, square, *parts)] == [0, 2, 2, 3, 4, 4]
    assert [each.creator_node.rank for each in (e, square, parts[0])] == [1, 2, 3]


def test_an_old_function_may_give_one_input_no_gradient():
    class Gate(Function):
        def forward(self, inputs):
            return (inputs[0] * inputs[1],)

        def backward(self, inputs, grad_outputs):
            return None, inputs[0] * grad_outputs[0]

    a, b = Variable(np.array([2.0])), Variable(np.array([3.0]))
    Gate()(a, b).backward()
    assert (a.grad, b.grad) == (None, 2)


@pytest.mark.parametrize("x", [np.ones((2, 3)).T, np.ones((2, 3, 4)).T, np.ones((2, 3, 4))])
def test_any_other_array_reaches_a_function_uncopied(x):
    seen = []
    node_with(forward=lambda self, xs: seen.extend(xs) or xs).apply((x,))
    assert seen[0] is x
