"""The normalizations and their links, against Chainer."""

from itertools import product

import chainer
import numpy as np
import pytest

from tests.functions.running import each_dtype
from tests.oracle.calls import calling as function, with_link
from tests.oracle.comparing import same, same_error


def floats(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [np.asarray(rng.normal(size=shape), dtype) for shape in shapes]


@each_dtype
def test_normalize(dtype):
    (x,) = floats(dtype, (2, 3, 4))
    for axis, eps in product([0, 1, -1, (1, 2), (0, -1), None], [1e-5, 0.1]):
        same(function("normalize", eps, axis), x)
    same(function("normalize"), x[:0])
    x[0] = 0
    same(function("normalize", 0.1), x)


@each_dtype
def test_local_response_normalization(dtype):
    for x in floats(dtype, (2, 1), (2, 3, 2), (2, 8, 2, 2), (0, 3)):
        same(function("local_response_normalization"), x * 10)
        for n in 1, 2, 5, 9:
            same(function("local_response_normalization", n, 1.5, 0.3, 0.5), x)


@each_dtype
def test_group_and_layer_normalization(dtype):
    for shape, groups in product([(2, 12), (1, 12, 3), (2, 12, 2, 1, 2)], [1, 3]):
        xs = floats(dtype, shape, 12, 12)
        same(lambda c, x, *ps, n=groups: c.functions.group_normalization(x, n, *ps), *xs)
        same(lambda c, x, *ps, n=groups: c.functions.group_normalization(x, n, *ps, 0.5), *xs)
    for shape, options in product([(3, 5), (1, 5), (0, 5)], [(), (0.5,)]):
        same(function("layer_normalization", *options), *floats(dtype, shape, 5, 5))


LAYOUTS = [
    ((5, 3), (3,), None),
    ((1, 3), (3,), None),
    ((2, 3, 2, 2), (3,), None),
    ((4, 3, 2, 2), (3, 2), None),
    ((2, 4, 3), (3,), (0, 1)),
    ((2, 5, 3), (2, 3), 1),
]


@each_dtype
@pytest.mark.parametrize(("shape", "size", "axis"), LAYOUTS)
def test_batch_normalization(dtype, shape, size, axis):
    x, gamma, beta, mean, var = floats(dtype, shape, *[size] * 4)

    def running(library, *xs):
        kept = {"running_mean": mean.copy(), "running_var": var.copy()}
        return library.functions.batch_normalization(
            *xs, eps=0.1, decay=0.7, axis=axis, **kept
        ), kept

    same(running, x, gamma, beta)
    same(function("batch_normalization", axis=axis), x, gamma, beta)
    var = np.asarray(abs(var) + 0.5, dtype)
    same(function("fixed_batch_normalization", axis=axis), x, gamma, beta, mean, var)


@pytest.mark.parametrize(("x_dtype", "dtype"), [("e", "f"), ("d", "f"), ("f", "d"), ("f", "e")])
def test_parameters_may_have_another_dtype(x_dtype, dtype):
    (x,), params = floats(x_dtype, (3, 4, 2)), floats(dtype, 4, 4, 4)
    # float64 results pass through float32, and Chainer gives narrow parameters wider gradients.
    looseness = 1000 if "d" in (x_dtype, dtype) else 10
    loose = {"looseness": looseness, "gradients": np.can_cast(x_dtype, dtype)}
    same(function("batch_normalization"), x, *params[:2], **loose)
    same(function("fixed_batch_normalization"), x, *params, np.ones(4, dtype), **loose)
    same(lambda c, x, *ps: c.functions.group_normalization(x, 2, *ps), x, *params[:2], **loose)


def state(link):
    return link.avg_mean.copy(), link.avg_var.copy(), link.N


@pytest.mark.parametrize(
    "options",
    [
        lambda c: {"size": 3},
        lambda c: {"size": (3, 2), "decay": 0.5, "eps": 0.1},
        lambda c: {"axis": 0},
        lambda c: {"axis": (0, 1), "use_gamma": False, "initial_beta": np.array([1.0, 2.0])},
        lambda c: {"size": 3, "use_beta": False, "initial_gamma": np.arange(3)},
        lambda c: {"size": 3, "dtype": "float64", "initial_avg_var": 4},
        lambda c: {
            "axis": (0, 2),
            **{f"initial_{n}": c.initializers.Normal(1) for n in ("gamma", "beta", "avg_mean")},
        },
    ],
)
def test_the_batch_normalization_link(options):
    def call(library, *xs):
        link = library.links.BatchNormalization(**options(library))
        seen = [link.avg_mean is None, link.axis, link.decay, link.eps, link._highprec_dtype]
        for finetune in False, True, True:
            seen += [(link(x, finetune=finetune), state(link)) for x in xs]
            with library.using_config("in_recomputing", True):
                seen += [link(xs[0], finetune=finetune), state(link)]
            with library.using_config("train", False):
                seen += [link(xs[1], finetune=finetune), state(link)]
            link.start_finetuning()
        saver = library.serializers.DictionarySerializer()
        link.serialize(saver)
        return seen, {key: saver.target[key] for key in link._params | link._persistent}

    dtype = options(chainer).get("dtype", "f")
    same(call, *floats(dtype, (5, 3, 2), (4, 3, 2)))


@pytest.mark.parametrize("size", [None, 6])
def test_the_group_and_layer_links(size):
    x, images, gamma = floats("f", (3, 6), (2, 6, 2), 6)

    def drawn(array):
        array[...] = np.random.rand(*array.shape)

    def use(link, x):
        return link(x), link.gamma.array, link.beta.array, link.eps

    for options in [(), (0.1, 2, drawn), (0.1, drawn, drawn)]:
        same(with_link(lambda L, o=options: L.LayerNormalization(size, *o), use), x)
        same(with_link(lambda L, o=options: L.GroupNormalization(2, size, *o), use), images)
    same(with_link(lambda L: L.LayerNormalization(None, 0.1, gamma, gamma), use), x)
    same(with_link(lambda L: L.GroupNormalization(2, size, 0.1, gamma.astype("d")), use), images)


X, ROW = floats("f", (2, 3), 3)
BAD_CALLS = [
    (function("normalize"), X.astype("i")),
    (function("local_response_normalization"), ROW),
    (function("local_response_normalization", 2.5), X),
    (function("group_normalization", 2, ROW, ROW), X),
    (function("group_normalization", 1.0, ROW, ROW), X),
    (function("group_normalization", 1, ROW, ROW), X.T),
    (function("group_normalization", 1, ROW, ROW.astype("d")), X),
    (function("layer_normalization"), X[..., None], ROW, ROW),
    (function("layer_normalization"), X.astype("d"), ROW, ROW),
    (function("batch_normalization"), X.T, ROW, ROW),
    (function("batch_normalization"), X, ROW, ROW.astype("d")),
    (function("batch_normalization"), X.astype("i"), ROW, ROW),
    (function("batch_normalization", axis=1), X, ROW, ROW),
    (function("batch_normalization", train=True), X, ROW, ROW),
    (function("batch_normalization", momentum=0.9), X, ROW, ROW),
    (function("fixed_batch_normalization"), X, ROW, ROW, ROW, ROW.astype("d")),
    (function("fixed_batch_normalization"), X, ROW, ROW, ROW[:2], ROW),
    (lambda c: c.links.BatchNormalization(),),
    (lambda c: c.links.BatchNormalization(3)(X, test=True),),
    (lambda c: c.links.BatchNormalization(3)(X, fine_tune=True),),
    (lambda c: c.links.BatchNormalization(2)(X),),
    (lambda c: c.links.GroupNormalization(1)(ROW),),
    (lambda c: c.links.GroupNormalization(2)(X),),
    (lambda c: c.links.LayerNormalization(3)(X[..., None]),),
]


@pytest.mark.parametrize("case", BAD_CALLS)
def test_a_bad_call_raises_what_chainer_raises(case):
    same_error(*case)
