"""Operators, elementwise mathematics, activations and noise."""

import operator

import numpy as np

from chainerlite import Variable, functions as F
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, beside, log_softmax, ones

UNARY = {
    "absolute": np.abs,
    "clipped_relu": lambda x: np.clip(x, 0, 20),
    "cos": np.cos,
    "elu": lambda x: np.where(x > 0, x, np.exp(x) - 1),
    "exp": np.exp,
    "floor": np.floor,
    "leaky_relu": lambda x: np.where(x > 0, x, 0.2 * x),
    "relu": lambda x: x * (x > 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "sin": np.sin,
    "softplus": lambda x: np.log(1 + np.exp(x)),
    "square": np.square,
    "tanh": np.tanh,
}
SHAPES = [(2, 3), (), (0, 2)]
PAIRS = [[(2, 3), (2, 3)], [(2, 1, 3), (4, 1)], [(), (3,)], [(), ()]]
BINARY = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
MASK = np.array([[0.0, 2.0, 2.0], [2.0, 0.0, 0.0]])
TWO_AXES = {"axis": (0, 2), "unlike_chainer": "it takes only one axis"}


def noise(x):
    return beside(x, MASK.astype(x.dtype))


def operation(function, inputs, **options):
    return Row("operator", inputs, function, call=lambda F, *xs: function(*xs), **options)


def with_constant(op, constant):
    def near(x):
        return beside(x, constant) if isinstance(constant, np.ndarray) else constant

    return [
        operation(function, [shape], positive=True)
        for function in (lambda x: op(x, near(x)), lambda x: op(near(x), x))
        for shape in [(2, 3), ()]
    ]


ROWS = [
    *[Row(name, [shape], reference) for name, reference in UNARY.items() for shape in SHAPES],
    *[Row("log", [shape], np.log, positive=True) for shape in SHAPES],
    *[Row("sqrt", [shape], np.sqrt, positive=True) for shape in SHAPES],
    Row("relu", [(2, 3, 14, 13)], lambda x: x * (x > 0)),
    Row("relu6", [np.array([-1.0, 3.0, 7.0])], lambda x: np.clip(x, 0, 6)),
    Row("clipped_relu", [(2, 3)], lambda x: np.clip(x, 0, 1), z=1.0),
    Row("leaky_relu", [(2, 3)], lambda x: np.where(x > 0, x, -0.5 * x), slope=-0.5),
    Row("elu", [(2, 3)], lambda x: np.where(x > 0, x, 2 * np.exp(x) - 2), alpha=2.0),
    Row("elu", [(2, 3)], lambda x: np.where(x > 0, x, 1 - np.exp(x)), alpha=-1.0),
    Row("leaky_relu", [(2, 3)], lambda x: np.where(x > 0, x, 2 * x), slope=2.0),
    Row("softplus", [(2, 3)], lambda x: np.log(1 + np.exp(-2 * x)) / -2, beta=-2.0),
    Row("softplus", [(2, 3)], lambda x: np.log(1 + np.exp(3 * x)) / 3, beta=3.0),
    Row("clip", [(2, 3)], lambda x: np.clip(x, -1, 0.7), x_min=-1.0, x_max=0.7),
    Row("clip", [()], lambda x: np.minimum(x, 0.7), x_min=None, x_max=0.7),
    Row("softmax", [(2, 3, 2)], lambda x: np.exp(log_softmax(x))),
    Row("softmax", [(3,)], lambda x: np.exp(log_softmax(x, 0)), axis=-1),
    Row("softmax", [(2, 3, 2)], lambda x: np.exp(log_softmax(x, (0, 2))), **TWO_AXES),
    Row("log_softmax", [(2, 3)], log_softmax),
    Row("log_softmax", [(2, 3, 2)], lambda x: log_softmax(x, (0, 2)), **TWO_AXES),
    Row("log_softmax", [(2, 3, 2)], lambda x: log_softmax(x, 0), axis=0),
    *[Row("maximum", pair, np.maximum) for pair in PAIRS],
    *[Row("minimum", pair, np.minimum) for pair in PAIRS],
    Row("add", [(2, 3), (3,), (2, 1)], lambda a, b, c: a + b + c),
    *[operation(op, pair, positive=True) for op in BINARY for pair in PAIRS],
    *[
        row
        for op in BINARY
        for constant in (2, 1.5, np.float64(0.5), np.array([1.0, 2.0, 3.0]))
        for row in with_constant(op, constant)
    ],
    *[operation(op, [shape]) for op in (operator.neg, operator.pos, abs) for shape in SHAPES],
    operation(lambda x: x**3, [(2, 3)]),
    operation(lambda x: x**0, [np.array([0.0, -2.0])], unlike_chainer="its gradient at 0 is NaN"),
    operation(lambda x: x * x + x, [(2, 3)]),
    operation(lambda x: x // 0.5, [(2, 3)]),
    operation(lambda x: 3 // x, [(2, 3)]),
    Row(
        "dropout",
        [(2, 3)],
        lambda x: x * MASK - MASK,
        call=lambda F, x: operator.sub(*F.dropout(x, mask=noise(x), return_mask=True)),
    ),
    Row(
        "gaussian",
        [(2, 3), (2, 3)],
        lambda mean, ln_var: mean + np.exp(ln_var / 2) * MASK - MASK,
        call=lambda F, *xs: operator.sub(*F.gaussian(*xs, eps=noise(xs[0]), return_eps=True)),
    ),
]

X = Variable(ones(2, 3))
ERRORS = [
    *[
        Error(lambda name=name: getattr(F, name)(ones(2, 2, dtype="int32")), InvalidType, "int32")
        for name in [*UNARY, "log", "sqrt", "softmax", "log_softmax", "dropout"]
        if name != "floor"
    ],
    Error(lambda: F.relu([1.0]), TypeError, "relu: input 0 must be .* got list"),
    Error(lambda: F.tanh(Variable()), TypeError, "tanh: .* Variable with no array"),
    Error(lambda: X + Variable(ones(2)), InvalidType, r"a \+ b: .*broadcast.* \(2, 3\) .* \(2,\)"),
    Error(lambda: X * Variable(ones(3, dtype="d")), InvalidType, "one dtype.*float32.*float64"),
    Error(lambda: X - [1, 2, 3], TypeError, "-: needs a Variable, an array or a number, got list"),
    Error(lambda: Variable(ones(2, dtype="i")) * 0.5, InvalidType, "fraction, got x int32"),
    Error(lambda: Variable(ones(2, dtype="i")) / 2, InvalidType, "a / b: needs floating"),
    Error(lambda: F.add(), TypeError, "add: needs at least one"),
    Error(lambda: F.maximum(ones(2), ones(3)), InvalidType, "maximum: .*broadcast"),
    Error(lambda: F.minimum(ones(2), ones(2, dtype="d")), InvalidType, "minimum: .*one dtype"),
    Error(lambda: F.clip(X, 1.0, 0.0), ValueError, "clip: needs x_min below x_max, got 1.0 and 0"),
    Error(lambda: F.clipped_relu(X, -1.0), ValueError, "clipped_relu: z must be positive, got -1"),
    Error(lambda: F.softmax(ones(3)), InvalidType, "softmax: .* 1-dimensional array, got axis 1"),
    Error(lambda: F.log_softmax(ones(3, 0)), InvalidType, "log_softmax: needs at least one class"),
    Error(lambda: F.dropout(X, 1.0), ValueError, "dropout: ratio .* got 1.0"),
    Error(lambda: F.dropout(X, mask=ones(2)), InvalidType, "dropout: needs a mask that broadcasts"),
    Error(lambda: F.dropout(X, train=False), ValueError, "dropout: Chainer 2 removed train="),
    Error(lambda: F.softplus(X, 0), ValueError, "softplus: beta must not be 0"),
    Error(lambda: F.gaussian(X, ones(3)), InvalidType, "gaussian: needs inputs of one shape"),
]
