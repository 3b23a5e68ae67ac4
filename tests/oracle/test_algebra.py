"""Matrix functions, contractions and the small links against Chainer, on generated calls."""

import functools
import itertools
import operator
import random

import numpy as np

import chainerlite.gradient_check
from tests.functions.running import each_dtype
from tests.oracle.calls import DTYPES, calling, each, inputs, values
from tests.oracle.comparing import same, same_error, same_or_refused

FACTORS = [(2,), (3,), (2, 3), (3, 2), (2, 0), (0, 2), (2, 2, 3), (1, 3, 2), (2, 1, 3, 3)]


@each("name", ["matmul", "batch_matmul"])
@each("flags", list(itertools.product([False, True], repeat=2)))
def test_matrix_products(name, flags):
    for shapes in itertools.product(FACTORS, repeat=2):
        same_or_refused(calling(name, *flags), *inputs(shapes))
    same_error(calling(name, *flags), *inputs([(2, 2, 3), (2, 4, 5)]))
    same_error(calling(name, *flags), values(()), values((2, 2)))
    same_error(calling(name, *flags), values((2, 2)), np.ones((2, 2), "i"))


@each("dtypes", list(itertools.permutations(DTYPES, 2)))
def test_mixed_dtypes_give_the_wider(dtypes):
    xs = [values((2, 2), dtype, seed=i) for i, dtype in enumerate(dtypes)]
    same(calling("matmul"), *xs)
    same(calling("tensordot", 1), *xs)
    same(lambda _, a: (a @ xs[1], operator.matmul(xs[1], a)), xs[0])
    same(calling("arctan2"), *xs, gradients=False)
    same(lambda library, *xs: library.functions.einsum("ij,jk", *xs), *xs, gradients=False)
    same(calling("linear"), *xs)


def test_linear():
    for shape, n, m in itertools.product([*FACTORS, (2, 3, 2)], [1, 2, 3], [1, 2, 3, 6]):
        if n <= len(shape):
            same_or_refused(calling("linear", n_batch_axes=n), *inputs([shape, (2, m), (2,)]))
    for shapes in [(2, 3), (3, 2)], [(2, 3), (2, 3), (3,)]:
        same_error(calling("linear"), *inputs(shapes))
    same_error(calling("linear", n_batch_axes=0), *inputs([(2, 3), (2, 3)]))


@each("name", ["det", "inv", "batch_det", "batch_inv"])
def test_determinants_and_inverses(name):
    batch = (2,) if name.startswith("batch") else ()
    for n, dtype in itertools.product([1, 2, 5], DTYPES):
        same(calling(name), values((*batch, n, n), dtype) / 4 + np.eye(n, dtype=dtype))
    same_or_refused(calling(name), values((*batch, 0, 0)))
    same_error(calling(name), values((*batch, 2, 3)))
    same_error(calling(name), np.ones((*batch, 2, 2), "i"))
    if name.endswith("inv"):
        same_error(calling(name), np.ones((*batch, 2, 2), "f"))


def test_batch_l2_norm_squared():
    for shape in FACTORS[2:]:
        same_or_refused(calling("batch_l2_norm_squared"), values(shape))
    same_error(calling("batch_l2_norm_squared"), values((3,)))


def einsum(subscripts):
    return lambda library, *xs: library.functions.einsum(subscripts, *xs)


def test_einsum():
    rng, sizes = random.Random(0), {"i": [2], "j": [3], "k": [1], "L": [2], "...": [3, 2]}
    for _ in range(100):
        terms = [rng.choices("ijkL", k=rng.randrange(4)) for _ in range(rng.randrange(1, 5))]
        for term in terms:
            if rng.random() < 0.2:
                term.insert(rng.randint(0, len(term)), "...")
        used = sorted({each for term in terms for each in term})
        output = [
            each for each in rng.sample(used, len(used)) if each == "..." or rng.random() < 0.5
        ]
        text = ",".join(map("".join, terms)) + rng.choice(["", " -> " + "".join(output)])
        shapes = [tuple(n for each in term for n in sizes[each]) for term in terms]
        xs = inputs(shapes, "float64")
        same(einsum(text), *xs, gradients="..." not in text)
        if "..." in text:  # where some of Chainer's gradients fail, or are wrong
            function = functools.partial(chainerlite.functions.einsum, text)
            gy = values(function(*xs).shape, "float64")
            chainerlite.gradient_check.check_backward(function, xs, gy)
    same(einsum("ij,jk"), *inputs([(2, 0), (0, 3)]))
    same(einsum("...i->i"), values((2,)))
    same(lambda c, a, b: c.functions.einsum(a, [..., 27], b, [27, 0]), *inputs(FACTORS[2:4]))
    same(lambda c, a, b: c.functions.einsum(a, [0, 1], b, [1, 2], [2]), *inputs(FACTORS[2:4]))


@each(
    ("subscripts", "shapes"),
    [
        ("i,i", [(2,), (3,)]),
        ("i,i", [(1,), (3,)]),
        ("ii", [(2, 3)]),
        ("...i,...i", [(2, 2), (1, 2)]),
        ("...i,...i", [(2,), (1, 2)]),
        ("...i->i", [(2, 2)]),
        ("i", [(2, 2)]),
        *[(text, [(2,)]) for text in "i,i i->j i->ii i->... i->i->i i- i> .i i.. 1 i->i,".split()],
        ("...i...", [(2,)]),
        ("i", []),
    ],
)
def test_einsum_refuses_the_same(subscripts, shapes):
    same_error(einsum(subscripts), *inputs(shapes))


def test_tensordot():
    pairs = [(0, 0), (1, 0), [[0, 1], [1, 0]], ((2, 0), (1, 2)), ((), ()), (range(1), [1])]
    for shapes in itertools.product([(), *FACTORS[1:5], FACTORS[6]], repeat=2):
        for axes in 0, 1, 2, *pairs:
            same_or_refused(calling("tensordot", axes), *inputs(shapes))
    same(calling("tensordot", (-1, -2)), *inputs(FACTORS[2:4]), gradients=False)
    for axes in 1, 3, (0, 1), (0, 0, 0), ((0,), (0, 1)), ((0, 0), (0, 0)), 1.0, None:
        same_error(calling("tensordot", axes), *inputs([(2, 3), (2, 3)]))


def counting(array):
    array[...] = np.arange(array.size).reshape(array.shape) / (1 + array.shape[1])


W = values((2, 2, 3))
LINKS = [
    (lambda c: c.links.Linear(3, 2), [(4, 3)]),
    (lambda c: c.links.Linear(2, nobias=True), [(4, 3, 2)]),
    (lambda c: c.links.Linear(None, 2, False, c.initializers.HeNormal(), 0.5), [(4, 3)]),
    (lambda c: c.links.Linear(3, 2, initialW=W[0], initial_bias=W[0, :, 0]), [(0, 3)]),
    (lambda c: c.links.Linear.from_params(c.Variable(W[0]), W[0, :, 0]), [(4, 3)]),
    (lambda c: c.links.Linear.from_params(W[0]), [(4, 3)]),
    (lambda c: c.links.Linear.from_params(W[0], nobias=True), [(4, 3)]),
    (lambda c: c.links.PReLU(), [(4, 3)]),
    (lambda c: c.links.PReLU(3, c.initializers.Normal()), [(4, 3, 2)]),
    (lambda c: c.links.PReLU((2, 3), W[0]), [(4, 2, 3)]),
    (lambda c: c.links.Swish(None), [(4, 3, 2)]),
    (lambda c: c.links.Swish(None, W[0]), [(4, 2, 3)]),
    (lambda c: c.links.Swish((), 0.5), [(4,)]),
    (lambda c: c.links.Swish((3,), c.initializers.Uniform()), [(4, 3, 2)]),
    (lambda c: c.links.Maxout(3, 2, 2), [(4, 3)]),
    (lambda c: c.links.Maxout(None, 2, 3, c.initializers.GlorotUniform(), None), [(4, 3, 2)]),
    (lambda c: c.links.Maxout(3, 2, 2, W, W[..., 0]), [(4, 3)]),
    (lambda c: c.links.Maxout(3, 2, 4, counting, counting), [(4, 3)]),
    (lambda c: c.links.Highway(3), [(4, 3)]),
    (lambda c: c.links.Highway(3, True, c.functions.tanh, 0.5), [(4, 3)]),
    (lambda c: c.links.Highway(3, init_Wt=0.1, init_bh=1, init_bt=None), [(4, 3)]),
    (lambda c: c.links.Bias(shape=3), [(4, 3, 2)]),
    (lambda c: c.links.Bias(0), [(4, 3), (4,)]),
    (lambda c: c.links.Scale(W_shape=(3,)), [(4, 3, 2)]),
    (lambda c: c.links.Scale(2, (2,), True, (5,)), [(4, 3, 2)]),
    (lambda c: c.links.Scale(bias_term=True, bias_shape=(3, 2)), [(4, 3, 2), (3,)]),
    (lambda c: c.links.Scale(), [(4, 3), (3,)]),
    (lambda c: c.links.Parameter(W.astype("d")), []),
]


@each_dtype
@each(("make", "shapes"), LINKS)
def test_links(make, shapes, dtype):
    def call(library, *xs):
        with library.using_config("dtype", np.dtype(dtype)):
            link = make(library)
            y = link(*xs)
        params = dict(link.namedparams())
        start = {path: (param.array, param.grad) for path, param in params.items()}
        loss = library.functions.sum(y * y)
        grads = library.grad([loss], list(params.values())) if params else []
        return y, start, [g.array for g in grads], sorted(path for path, _ in link.namedlinks())

    same(call, *inputs(shapes, dtype))


@each(
    "call",
    [
        lambda L, x: L.Linear(2, 2)(x),
        lambda L, x: L.Linear(3, 2, wscale=1),
        lambda L, x: L.Linear.from_params(W[0], W[0, 0]),
        lambda L, x: L.PReLU(2)(x),
        lambda L, x: L.Swish(2)(x),
        lambda L, x: L.Maxout(3, 2, 2, W[0]),
        lambda L, x: L.Maxout(3, 2, 2, W, W),
        lambda L, x: L.Highway(2)(x),
        lambda L, x: L.Bias()(x),
        lambda L, x: L.Bias(shape=3)(x, x),
        lambda L, x: L.Scale()(x),
        lambda L, x: L.Scale(bias_term=True),
    ],
)
def test_links_refuse_the_same(call):
    same_error(lambda library, x: call(library.links, x), values((4, 3)))
