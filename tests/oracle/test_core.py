"""Variables, the graph, users' functions, initializers and the checks, against Chainer's."""

import copy
import itertools
import operator
import pickle

import chainer.gradient_check  # noqa: F401
import numpy as np
import pytest

from tests.oracle.comparing import same, same_error, same_or_refused
from tests.oracle.core_cases import X, each

SHAPES = [(), (0,), (3,), (2, 0), (2, 3), (2, 2, 40)]


def var(c, array=X, **options):
    return c.Variable(np.array(array), **options)


def doing(*steps):
    """Returns a call that takes steps on one Variable, and gives all that can be seen of it."""

    def call(c):
        x = var(c)
        for step in steps:
            step(c, x)
        return x.array, x.grad, x.name, x.rank, x.label, x.creator is None, x.requires_grad

    return call


# Variable and Parameter


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", [None, "W"])
@pytest.mark.parametrize("dtype", ["e", "f", "i"])
def test_printed_forms(shape, name, dtype):
    def call(c):
        x = var(c, np.arange(np.prod(shape)).reshape(shape).astype(dtype), name=name)
        texts = [repr(x), str(x), x.label, x.summary().replace(hex(id(x)), "")]
        for grad in None, np.zeros(shape, dtype), np.ones(shape, dtype):
            x.grad = grad
            texts.append(x.debug_print().replace(hex(id(x)), ""))
        return texts

    same(call)


@each(
    lambda c: [f(c.Variable(name="a")) for f in (repr, str, c.Variable.debug_print)],
    lambda c: (hasattr(var(c), "volatile"), c.backends.intel64.is_ideep_available()),
    lambda c: (len(var(c)), var(c).size, var(c).ndim, var(c, 2.0).item(), list(var(c))),
    lambda c: (var(c).T, var(c).reshape(3, 2), var(c).reshape([6]), var(c).transpose(None)),
    lambda c: (var(c).mean(), var(c).mean(1, keepdims=True), var(c).transpose([1, 0])),
    lambda c: (c.as_variable(X).requires_grad, (c.as_variable(X) * 2).requires_grad),
    lambda c: [(y.array, y.grad, y.name) for y in [copy.copy(var(c, name="a", grad=X))]],
    lambda c: pickle.loads(pickle.dumps(var(c, requires_grad=False))).requires_grad,
    lambda c: ((var(c) * 2 + var(c)).rank, (var(c) * 2).creator.rank, var(c).node.grad_var),
    doing(lambda c, x: x.zerograd()),
    doing(lambda c, x: x.zerograd(), lambda c, x: x.cleargrad()),
    doing(*[lambda c, x: x.addgrad(var(c, grad=X * 2))] * 2),
    doing(lambda c, x: x.addgrad(var(c))),
    doing(lambda c, x: x.copydata(var(c, X * 2))),
    doing(lambda c, x: x.copydata(c.Parameter(3))),
    doing(lambda c, x: x.to_cpu(), lambda c, x: x.to_device("@numpy")),
    doing(lambda c, x: setattr(x, "data", X[0].astype("d"))),
    doing(lambda c, x: setattr(x, "volatile", True)),
    doing(lambda c, x: setattr(x, "grad_var", var(c))),
    doing(lambda c, x: x.set_creator_node(c.FunctionNode())),
    doing(lambda c, x: x.set_creator(c.Function()), lambda c, x: x.unchain()),
    doing(lambda c, x: x.node.set_creator(c.FunctionNode())),
    doing(*[lambda c, x: c.functions.sum(x * x).backward()] * 2),
    doing(lambda c, x: c.functions.sum(x).backward(loss_scale=4)),
    doing(
        lambda c, x: setattr(x.node, "_requires_grad", False),
        lambda c, x: c.functions.sum(x * var(c)).backward(),
    ),
)
def test_a_variable(case):
    same(case)


OPERATORS = "add sub mul truediv floordiv pow".split()


@pytest.mark.parametrize("scalar", [np.float16(2), np.float64(2), np.int64(2), np.array(2.0), 2])
def test_numpy_scalars_go_wherever_chainer_takes_them(scalar):
    for name in OPERATORS:
        same(lambda c, x, name=name: getattr(operator, name)(x, scalar), X + 2)
        same(lambda c, x, name=name: getattr(operator, name)(scalar, x), X + 2)
    for name in "add maximum minimum matmul squared_error bias scale".split():
        for x in X, X[0, :1].reshape(()):
            same_or_refused(lambda c, x, name=name: getattr(c.functions, name)(x, scalar), x)
    for name in "exp sum identity relu flatten dropout".split():
        same_or_refused(lambda c, name=name: getattr(c.functions, name)(scalar))


@each(
    lambda c: c.Variable([1.0]),
    lambda c: c.Variable(np.float32(1)),
    lambda c: c.Variable(X, volatile=True),
    lambda c: c.Variable(X, wrong=True),
    lambda c: var(c).volatile,
    lambda c: var(c).to_intel64(),
    lambda c: c.Parameter(X).to_intel64(),
    lambda c: c.Link().to_intel64(),
    lambda c: var(c).to_gpu(),
    lambda c: var(c) == var(c),
    lambda c: var(c) < 1,
    lambda c: bool(var(c)),
    lambda c: hash(var(c)),
    lambda c: len(var(c, 1.0)),
    lambda c: var(c).item(),
    lambda c: setattr(var(c), "grad", X[0]),
    lambda c: setattr(var(c), "grad", X.astype("d")),
    lambda c: setattr(var(c), "grad", [1.0]),
    lambda c: setattr(var(c), "grad_var", var(c, X[0])),
    lambda c: setattr(var(c), "requires_grad", False),
    lambda c: var(c).copydata(var(c, X.T)),
    lambda c: var(c).addgrad(var(c, X.T, grad=X.T)),
    lambda c: var(c).node.retain_data(),
)
def test_a_variable_refuses(case):
    same_error(case)


def test_a_node_outlives_its_variable():
    def call(c):
        x, y = var(c, name="x"), var(c)
        x.retain_data()
        x.array = X * 2
        kept, dropped = x.node, y.node
        del x, y
        again = kept.get_variable()
        return kept.data, dropped.data, kept.get_variable_or_none(), again, again.name

    same(call)


@pytest.mark.parametrize(
    "before", list(itertools.product(["cleargrad", "zerograd", "to_cpu"], repeat=2))
)
@pytest.mark.parametrize("initializer", [None, 2, X[0], "random"], ids=repr)
def test_a_parameter_that_gets_its_shape_late(before, initializer):
    def call(c):
        given = c.initializers.HeNormal(dtype="d") if type(initializer) is str else initializer
        early, late = (
            c.Parameter(given, (2, 3)),
            c.Parameter(c.initializers._get_initializer(given)),
        )
        for step in before:
            getattr(late, step)()
        late = pickle.loads(pickle.dumps(late)) if set(before) == {"to_cpu"} else late
        was = late.is_initialized
        late.initialize((2, 3))
        return early, early.grad, was, late, late.grad

    same(call)


@pytest.mark.parametrize("method", ["copydata", "addgrad"])
@pytest.mark.parametrize("lazy", list(itertools.product([False, True], repeat=2)))
def test_parameters_with_and_without_shapes_are_copied(method, lazy):
    def call(c):
        a, b = (c.Parameter(c.initializers.Normal(), None if late else (2, 3)) for late in lazy)
        a.cleargrad(), b.zerograd()
        getattr(a, method)(b)
        return a, a.grad, b

    same(call)


# The backward pass


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=2)))
def test_backward(flags):
    def call(c):
        x = var(c)
        h = c.functions.tanh(x)
        y = h * h + x
        y.grad_var, h.grad = (seed := var(c, X + 1)), X * 9
        y.backward(*flags)
        return x.grad, h.grad, y.grad, y.grad_var is seed, x.grad_var.creator is None

    same(call)


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=5)))
def test_grad(flags):
    def call(c):
        x, unused = var(c), var(c)
        h = c.functions.exp(x)
        g = h * 2
        ys = [g * x, c.functions.sum(h)]
        gys = [var(c, X * 3), None] if flags[0] else None
        addends = [var(c), None, None] if flags[1] else None
        gxs = c.grad(ys, [x, h, unused], gys, addends, *flags[2:], loss_scale=2)
        return gxs, x.grad, g.grad, gxs[0].creator is None

    same(call)


def test_backward_from_several_outputs_and_unchaining():
    def call(c):
        x = var(c)
        a, b = c.functions.split_axis(x * x, 2, 0)
        c.backward([a, b], [var(c, X[:1]), var(c, X[1:])])
        a.grad, b.grad = X[1:], X[:1]
        c.backward([a])
        first = x.grad.copy(), a.grad, b.grad
        y = c.functions.sum(a * 2)
        creator = y.creator
        a.unchain_backward()
        y.backward()
        y.unchain_backward()
        return first, x.grad, a.grad, b.creator, creator.inputs, creator.outputs

    same(call)


@each(
    lambda c: c.grad(var(c), [var(c)]),
    lambda c: c.grad([var(c)], var(c)),
    lambda c: c.grad([var(c)], [var(c)], var(c)),
    lambda c: c.grad([var(c)], [var(c)], []),
    lambda c: c.grad([var(c)], [var(c)], None, []),
    lambda c: c.backward(var(c)),
    lambda c: c.backward([X]),
    lambda c: c.backward([var(c)], []),
)
def test_the_backward_pass_refuses(case):
    same_error(case)


# Users' functions


def node(c, forward=lambda self, xs: xs, base=None, **methods):
    return type("Mine", (base or c.FunctionNode,), {"forward": forward, **methods})()


@pytest.mark.parametrize("kept", list(itertools.product([(), (1,), (1, 0)], repeat=2)))
@pytest.mark.parametrize("wanted", [(True, True), (False, True)])
def test_what_a_function_node_sees(kept, wanted):
    def call(c):
        seen = []

        def forward(self, xs):
            self.retain_inputs(kept[0]), self.retain_outputs(kept[1])
            return xs[0] + xs[1], xs[0] * xs[1]

        def backward(self, indexes, gys):
            seen.extend([indexes, gys, self.get_retained_inputs(), self.get_retained_outputs()])
            seen.extend([self.output_data, [self.inputs[i].data for i in kept[0]]])
            return [gys[1] * (i + 2) for i in indexes]

        xs = [var(c, X + i, requires_grad=flag) for i, flag in enumerate(wanted)]
        function = node(c, forward, backward=backward)
        y = function.apply([xs[0], xs[1] * 2])[1]
        c.functions.sum(y).backward()
        return seen, [x.grad for x in xs], function.rank, function.label, function.stack

    same(call)


@pytest.mark.parametrize("kept", [None, (), (1,)])
def test_what_an_old_style_function_sees(kept):
    def call(c):
        seen = []

        def forward(self, xs):
            if kept is not None:
                self.retain_inputs(kept)
            self.retain_outputs((0,))
            return (xs[0] * xs[1],)

        def backward(self, xs, gys):
            seen.extend([xs, gys, self.output_data])
            return gys[0] * 2, None

        x, function = var(c), node(c, forward, c.Function, backward=backward)
        with c.using_config("debug", True):
            y = function(x, X)
        c.functions.sum(y).backward()
        own = y.creator is function, y.creator_node.function is function
        return seen, x.grad, own, y.creator_node.label, len(function.stack) > 0

    same(call)


def twice(c):
    x = var(c)
    y = node(c, base=c.Function, backward=lambda self, xs, gys: gys)(x)
    c.grad(c.grad([y], [x], enable_double_backprop=True), [x])


def debugging(c, function):
    with c.using_config("debug", True):
        y = function(var(c)) if isinstance(function, c.Function) else function.apply((var(c),))[0]
        c.functions.sum(y).backward()


def old_style(c, gxs):
    return node(c, base=c.Function, backward=lambda self, xs, gys: gxs)


@each(
    lambda c: node(c)(X),
    lambda c: c.FunctionNode().apply((X,)),
    lambda c: c.Function()(X),
    lambda c: node(c).apply(([1.0],)),
    lambda c: node(c, lambda self, xs: xs[0]).apply((X,)),
    lambda c: node(c, lambda self, xs: (1.0,)).apply((X,)),
    lambda c: node(c).add_hook(print),
    lambda c: node(c).delete_hook("absent"),
    lambda c: debugging(c, node(c, lambda self, xs: (xs[0] * np.nan,))),
    lambda c: debugging(c, node(c, backward=lambda self, i, gys: (gys[0] * np.nan,))),
    lambda c: debugging(c, node(c, backward=lambda self, i, gys: (gys[0].T,))),
    lambda c: debugging(c, old_style(c, [1.0])),
    lambda c: debugging(c, old_style(c, [X.astype("i")])),
    lambda c: debugging(c, old_style(c, [X.T])),
    twice,
)
def test_a_users_function_is_refused(case):
    same_error(case)


def _relu_class(c):
    return type(c.functions.relu(var(c)).creator)


def _guided(self, indexes, gys):
    (y,), (gy,) = self.get_retained_outputs(), gys
    return (gy * (y.array > 0) * (gy.array > 0),)


def _shifted(self, xs):
    return super(type(self), self).forward((xs[0] - 1,))


def _own_forward(self, xs):
    self.retain_outputs((0,))
    return (np.maximum(xs[0] - 0.5, 0),)


def _doubled(self, indexes, gys):
    return [gx * 2 for gx in super(type(self), self).backward(indexes, gys)]


@pytest.mark.parametrize("forward", [{}, {"forward": _shifted}, {"forward_cpu": _own_forward}])
@pytest.mark.parametrize("backward", [{}, {"backward": _guided}, {"backward": _doubled}])
def test_a_subclass_of_a_built_in_function(forward, backward):
    same(lambda c, x: type("Mine", (_relu_class(c),), forward | backward)().apply((x,)), X)


CONDITIONS = [
    lambda t, x: x.dtype == np.float32,
    lambda t, x: x.dtype.char == "d",
    lambda t, x: x.shape[1] % 2 == 0,
    lambda t, x: x.shape[1:] == (3,),
    lambda t, x: t.prod(x.shape) // 2 >= x.ndim + 2,
    lambda t, x: 1 << x.ndim == x.size - 1,
    lambda t, x: x.ndim ^ 1 == +x.ndim,
    lambda t, x: ~x.ndim >> 1 == 0,
    lambda t, x: x.shape[t.eval(x.ndim) - 1] != t.make_variable(3, "n"),
    lambda t, x: -x.shape[0] * 2 > x.ndim,
]


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("enabled", [True, False])
def test_type_check(condition, enabled):
    def call(c):
        t = c.utils.type_check

        def check(self, types):
            t._argname(types, ("x",))
            t.expect(types.size() == 1, condition(t, types[0]))

        try:
            with c.using_config("type_check", enabled):
                return node(c, base=c.Function, check_type_forward=check)(X)
        except t.InvalidType as error:
            return [text.replace("(", "").replace(")", "") for text in (error.expect, error.actual)]

    same(call)


# Initializers

RANDOM = "Normal LeCunNormal GlorotNormal HeNormal Uniform LeCunUniform GlorotUniform HeUniform"
INITIALIZERS = [
    *[(name, {}) for name in f"{RANDOM} Orthogonal Identity Zero One NaN".split()],
    *[(name, {"scale": 0.3}) for name in f"{RANDOM} Orthogonal Identity".split()],
    *[("Orthogonal", {"mode": mode}) for mode in ("projection", "embedding", "basis")],
    *[("Constant", {"fill_value": value}) for value in (1.5, np.float64(2), X[0], True)],
    ("HeNormal", {"fan_option": "fan_out"}),
    ("UpsamplingDeconvFilter", {}),
    ("DownsamplingConvFilter", {}),
]


@pytest.mark.parametrize(("name", "options"), INITIALIZERS)
def test_an_initializer(name, options):
    def call(c, shape, dtype, **more):
        initializer = getattr(c.initializers, name)(dtype=dtype, **options, **more)
        return c.initializers.generate_array(initializer, shape, np)

    shapes = [(), (3,), (2, 3), (3, 3), (4, 3), (2, 2, 3, 3), (2, 1, 4, 4)]
    for shape, dtype in itertools.product(shapes, [None, "float16", "float64"]):
        same_or_refused(lambda c, shape=shape, dtype=dtype: call(c, shape, dtype))
    same_or_refused(lambda c: call(c, (3, 3), None, rng=np.random.RandomState(1)))
    if name in ("Constant", "Zero", "One"):
        same(lambda c: call(c, (2, 3), "int32"))


def test_subclasses_of_initializers():
    def call(c):
        class Half(c.initializers.HeNormal):
            def __call__(self, array):
                super().__call__(array)
                array *= 0.5

        class Bare(c.Initializer):
            def __init__(self):
                self.dtype = None

            def __call__(self, array):
                array[...] = c.initializers.Zero.fill_value + c.initializer.get_fans(array.shape)[0]

        return [c.Parameter(each, (2, 3, 2)) for each in (Half(), Bare(), lambda a: a.fill(2))]

    same(call)


@each(
    lambda c: c.Parameter(c.Initializer(), 2),
    lambda c: c.Parameter(c.initializers.Identity(), (2, 3)),
    lambda c: c.Parameter(c.initializers.HeNormal(), 2),
    lambda c: c.Parameter(c.initializers.HeNormal(fan_option="both"), (2, 2)),
    lambda c: c.Parameter(c.initializers.Orthogonal(mode="basis"), (2, 3)),
    lambda c: c.Parameter(c.initializers.Orthogonal(), (0, 3)),
    lambda c: c.Parameter(X, (4,)),
    lambda c: c.initializers.Constant(None),
    lambda c: c.initializers._get_initializer({}),
    lambda c: c.initializers.generate_array(c.initializers.One("f"), (2,), np, "d"),
)
def test_an_initializer_refuses(case):
    same_error(case)


# Gradient checks


@pytest.mark.parametrize("detect", [False, True])
@pytest.mark.parametrize("gy", [X.astype("d"), 2.0, None], ids=["array", "number", "none"])
def test_numerical_grad(detect, gy):
    def call(c):
        x = X.astype("d")
        return c.gradient_check.numerical_grad(lambda: (np.exp(x),), [x], [gy], 0.1, detect)

    same(call)


@pytest.mark.parametrize("distance", [0.0, 0.05, 0.08, 0.09, 0.095, 0.099, 0.2])
def test_how_near_a_kink_is_detected(distance):
    def call(c):
        x, check = np.array([distance]), c.gradient_check
        try:
            return check.numerical_grad(lambda: (abs(x),), [x], [np.ones(1)], 0.1, True)
        except check.NondifferentiableError:
            return "kink"

    same(call)


@each(
    lambda c: c.gradient_check.numerical_grad(tuple, [np.ones(1, "i")], []),
    lambda c: c.gradient_check.check_backward(c.functions.exp, X, None),
    lambda c: c.gradient_check.check_backward(c.functions.exp, X, (X, X)),
    lambda c: c.gradient_check.check_backward(c.functions.exp, X, X.T),
    lambda c: c.gradient_check.check_backward(c.functions.exp, X, X.astype("d")),
    lambda c: c.gradient_check.check_backward(c.functions.exp, X, X, dtype="i"),
    lambda c: c.gradient_check.check_backward(c.functions.exp, X, X, no_grads=[]),
    lambda c: c.gradient_check.check_backward(lambda x: x * x.array, X, X),
    lambda c: c.gradient_check.assert_allclose(X, X + 1e-3),
)
def test_a_gradient_check_refuses(case):
    same_error(case)
