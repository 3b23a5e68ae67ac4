"""Operators, mathematics, activations, reductions and noise against Chainer, on generated calls."""

import itertools
import operator

import chainer
import numpy as np

import chainerlite
from chainerlite.functions._activations import fixed
from chainerlite.functions._mathematics import operators
from tests.functions.running import each_dtype
from tests.oracle.calls import DTYPES, calling, each, inputs, values
from tests.oracle.comparing import same, same_error, same_or_refused

SHAPES = [(), (0,), (3,), (2, 0), (2, 1), (2, 3), (2, 3, 2)]
PAIRS = list(itertools.product([(), (0,), (3,), (2, 1), (2, 3)], repeat=2))
AXES = [None, 0, 1, -1, -3, 3, (), (0,), (1, 0), (0, -1), (2, 0, 1)]
UNARY = """absolute arccos arcsin arctan arctanh ceil clipped_relu cos cosh elu erf exp expm1 floor
    hard_sigmoid leaky_relu log log10 log1p log2 relu relu6 rsqrt selu sigmoid sign sin sinh
    softplus sqrt square tan tanh""".split()
ROUNDING = ["ceil", "floor", "sign"]


@each("name", UNARY)
def test_elementwise_functions(name):
    low = 0.1 if name in ("log", "log2", "log10", "sqrt", "rsqrt") else -0.9
    for dtype in DTYPES:
        same(calling(name), values((2, 3), dtype, low))
        for shape in (), (2, 0):
            same_or_refused(calling(name), values(shape, dtype, low))
    (same if name in ROUNDING else same_error)(calling(name), np.array([-2, 0, 3], "i"))
    same(calling(name), np.array([-np.inf, -30, 0, 30, np.inf, np.nan], "f"), gradients=False)

    def description(library, x):
        return getattr(library.functions, name)(x).requires_grad

    same(description, values((2,), low=0.1))


@each(
    ("name", "args"),
    [
        *[(name, ()) for name in ("absolute", "relu", "relu6", "hard_sigmoid", "selu", "floor")],
        *[("leaky_relu", (slope,)) for slope in (-0.5, 0, 0.2, 1, 2.0)],
        *[("elu", (alpha,)) for alpha in (-1.0, 0, 2)],
        *[("softplus", (beta,)) for beta in (-2, 0.5)],
        *[("clip", limits) for limits in [(-1, 1), (None, 0.0), (np.float64(1), None)]],
        ("clipped_relu", (1.0,)),
        ("selu", (0.5, 2)),
    ],
)
@each_dtype
def test_settings_and_kinks(name, args, dtype):
    same(calling(name, *args), np.array([-7, -2.5, -1, -0.0, 0, 0.5, 1, 2.5, 6, 7], dtype))


OPERATORS = [getattr(operator, name) for name in "add sub mul truediv floordiv pow".split()]
CONSTANTS = [2, -3, 0.7, True, np.float16(2), np.float32(0.3), np.float64(1.5), np.int64(2)]
ARRAYS = [np.array(1.5), np.array([1, 2, 3]), np.array([[0.5], [2]], "f"), np.ones(3, bool)]


@each("op", OPERATORS)
@each_dtype
def test_operators(op, dtype):
    for shapes in PAIRS:
        same_or_refused(lambda _, a, b: op(a, b), *inputs(shapes, dtype, low=0.5, high=2))
    for other, shape in itertools.product(CONSTANTS + ARRAYS, [(), (2, 3)]):
        x = values(shape, dtype, 0.5, 2)
        same(lambda _, x, other=other: op(x, other), x)
        same_or_refused(lambda _, x, other=other: op(other, x), x)


@each("op", [*OPERATORS, operator.matmul, operator.mod])
def test_operators_refuse_the_same(op):
    x = values((2, 3))
    same_error(lambda _, a, b: op(a, b), x, values((2,)))
    for other in [1, 2, 3], None:
        same_error(lambda _, x, other=other: op(x, other), x)
    if op is not operator.matmul:
        same_error(lambda _, a, b: op(a, b), x, x.astype("d"))


@each("op", OPERATORS[:3])
def test_operators_on_integers(op):
    for other in 2, 2.0, np.int64(3), np.array([1, 2]):

        def both_ways(library, x, other=other):
            return (
                op(library.Variable(x), other),
                op(other, library.Variable(x)),
                -library.Variable(x),
            )

        same_or_refused(both_ways, np.array([4, -5], "i"))


def test_constants_too_large_for_float16():
    x = np.array([0.25, 60000], "e")
    same(lambda _, x: ((x * 1e5)[1], x / 1e5, x - 1e9), x, gradients=False)


@each("name", operators.__all__)
def test_operators_as_functions(name):
    def call(library, *xs):
        module = operators if library is chainerlite else chainer.functions.math.basic_math
        return getattr(module, name)(*xs), getattr(module, name)(*[x.array for x in xs])

    same(call, *inputs([(2, 2)] * (1 if name in ("neg", "absolute") else 2), low=0.5))


def test_labels_in_the_graph():
    def labels(library, x):
        names = sorted(set(UNARY) - {*ROUNDING, "rsqrt", "selu", "arctanh"})
        ys = [getattr(library.functions, name)(x) for name in names]
        return [y.creator.label for y in (*ys, -x, x + x, x * 2.0, x * -1, x**2, x / x)]

    same(labels, values((2,), low=0.1))


def test_relu_as_a_class():
    def call(library, x):
        module = fixed if library is chainerlite else chainer.functions.activation.relu
        ys = module.ReLU().apply((x,))
        made_by = library.functions.relu(x).creator
        return ys, isinstance(made_by, module.ReLU), made_by.get_retained_outputs()[0].array

    same(call, values((2, 3)))


@each("name", ["add", "maximum", "minimum", "arctan2", "squared_difference", "prelu", "swish"])
def test_functions_of_two_inputs(name):
    for shapes in [*PAIRS, ((2, 3, 2), (3,)), ((2, 3, 2), (3, 2)), ((2, 3, 2), ())]:
        # Chainer's gradient of arctan2 does not undo broadcasting.
        gradients = name != "arctan2" or shapes[0] == shapes[1]
        same_or_refused(calling(name), *inputs(shapes), gradients=gradients)
    same_error(calling(name), values((2, 3)), np.ones(2, "i"))


def test_ties_and_infinite_gradients_in_a_choice():
    a, b = np.array([-1, 0, 4], "f"), np.zeros(3, "f")
    for name in "maximum", "minimum":
        same(calling(name), a, b)
    same(lambda library, a, b: library.functions.sqrt(library.functions.maximum(a, b)), a, b)
    same(calling("prelu"), a[None], b + 0.5)


def test_add_takes_any_number():
    for n in 1, 3, 4:
        same(calling("add"), *inputs([(3,), (2, 1), (), (2, 3)][:n]))
    same(calling("add", 2), values((3,)))
    same(calling("add", np.ones(3)), values((3,)))


@each("name", ["sum", "mean", "prod", "max", "min", "logsumexp"])
def test_reductions(name):
    options = [{}] if name == "logsumexp" else [{}, {"keepdims": True}]
    for shape, axis, keywords in itertools.product(SHAPES, AXES, options):
        ties = np.asarray(np.round(values(shape) * 2))
        call = calling(name, axis, **keywords)
        same_or_refused(call, values(shape))
        same_or_refused(call, ties, gradients=name not in ("max", "min"))  # ours share it
    for axis in 2, -3, (0, 0), (1, -1), (0, 2), 0.0, "0":
        same_error(calling(name, axis), values((2, 3)))
    same_error(calling(name), np.ones(2, "i"))


@each("name", ["argmax", "argmin", "cumsum", "cumprod", "softmax", "log_softmax", "crelu"])
def test_functions_along_one_axis(name):
    for shape, axis in itertools.product([*SHAPES, (9, 1)], AXES[:6]):
        same_or_refused(calling(name, axis), np.asarray(np.round(values(shape) * 2)))
    same(calling(name), values((3, 7), high=2))
    if "softmax" not in name:  # there, Chainer's check fails while it words its message
        for axis in 2, -3:
            same_error(calling(name, axis), values((2, 3)))
        same_error(calling(name, 0), np.ones(2, "i"))


@each("name", ["max", "min", "argmax", "argmin", "logsumexp", "softmax", "log_softmax"])
def test_an_empty_axis_has_nothing_to_choose_from(name):
    same_error(calling(name, 1), values((2, 0)))


def test_weighted_means():
    for shape, axis, keepdims in itertools.product(SHAPES, [None, 0, -1, (), (1,)], [False, True]):

        def call(library, x, w, axis=axis, keepdims=keepdims):
            if axis is None:  # or Chainer would divide by the sum of too few weights
                x, w = library.functions.broadcast(x, w)
            return library.functions.average(x, axis, w, keepdims)

        same_or_refused(call, values((2, 3)), values(shape, low=0.2))
    for axis, shape in [((0, 1), (2,)), (0, (3,)), (None, (2,))]:
        same_error(lambda c, x, w, a=axis: c.functions.mean(x, a, w), *inputs([(2, 3), shape]))


def test_broadcasting_and_its_inverse():
    for small, large in itertools.product([(), (1,), (3,), (2, 1)], [(2, 3), (0, 2, 3), (1, 2, 3)]):
        same(calling("broadcast_to", large), values(small))
        same(calling("sum_to", small), values(large))


@each("name", ["scale", "bias"])
def test_scale_and_bias(name):
    for shape, axis in itertools.product([*SHAPES, (3, 2), (1, 2)], [-1, 0, 1, 2, 3]):
        same_or_refused(calling(name, axis), *inputs([(2, 3, 2), shape]))
    same(lambda c, y: getattr(c.functions, name)(np.ones((2, 3)), y), values((3,)))
    same_error(calling(name), values((2, 3)), values((2,)))
    same_error(calling(name), values((2, 3)), values((3,), "d"))


def test_maxout():
    for pool_size, axis in itertools.product([1, 2, 4], [0, 1, 2]):
        same_or_refused(calling("maxout", pool_size, axis), values((2, 4, 2)))
    for pool_size in 0, 3:
        same_error(calling("maxout", pool_size), values((2, 4)))


@each_dtype
def test_noise(dtype):
    for shape in SHAPES:
        x = values(shape, dtype)
        for ratio in 0, 0.3:
            same_or_refused(calling("dropout", ratio), x)
        same_or_refused(calling("gaussian"), x, x)
        for axis in 0, 1, -1:
            same_or_refused(calling("gumbel_softmax", 0.7, axis), x)
    x = values((2, 3), dtype)
    same(calling("dropout", return_mask=True), x)
    same(calling("dropout", mask=values((3,), dtype), return_mask=True), x)
    same(calling("gaussian", return_eps=True), x, x)
    same(calling("gaussian", eps=x[0]), x, x)
    same(calling("gumbel_softmax"), x, looseness=3)


def test_dropout_outside_training_and_its_errors():
    def evaluate(library, x):
        with library.using_config("train", False):
            return library.functions.dropout(x, 1.0, return_mask=True)

    same(evaluate, values((3,)))
    for keywords in {"train": False}, {"ratio": 1}, {"ratio": -0.1}, {"p": 0.1}:
        same_error(calling("dropout", **keywords), values((3,)))


def test_other_bad_calls():
    x = values((2, 3))
    for limits in (None, None), (1.0, 1.0), (2, 1):
        same_error(calling("clip", *limits), x)
    for name in "cumsum", "cumprod", "crelu", "argmax":
        same_error(calling(name, (0,)), x)
    for name in "maximum", "minimum", "squared_difference", "gaussian", "prelu", "swish":
        same_error(calling(name), x, values((2,)))
        same_error(calling(name), x, x.astype("d"))
    same_error(calling("broadcast_to", (3, 3)), x)
    same_error(calling("prelu"), values(()), values(()))
