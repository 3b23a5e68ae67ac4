"""Losses and measures, and the links over them, against Chainer."""

from itertools import product

import numpy as np
import pytest

from tests.functions.running import each_dtype
from tests.oracle.calls import calling as function, with_link
from tests.oracle.comparing import same, same_error, same_or_refused

SHAPES = [(), (3,), (2, 3), (2, 3, 2), (0, 3)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def floats(rng, dtype):
    return lambda *shape: np.asarray(rng.normal(size=shape), dtype)


@pytest.fixture
def integers(rng):
    return lambda low, high, *shape: np.asarray(rng.integers(low, high, shape), np.int32)


@each_dtype
def test_errors_between_two_arrays(floats):
    for shape, kind, mean in product(SHAPES[:4], ["squared", "absolute"], ["", "mean_"]):
        x = floats(*shape)
        for other in floats(*shape), x:
            same(function(f"{mean}{kind}_error"), x, other)
    same(function("squared_error"), floats(0, 3), floats(0, 3))
    for shape, delta in product(SHAPES, [0.5, 2.0]):
        same(function("huber_loss", delta, "no"), floats(*shape), floats(*shape))
        same_or_refused(function("huber_loss", delta), floats(*shape), floats(*shape))


@each_dtype
def test_softmax_cross_entropy(floats, integers, dtype):
    weights = [None, abs(floats(3))]
    for shape, normalize, weight, ignored, reduce, double in product(
        [(4, 3), (2, 3, 2, 2)], [True, False], weights, [-1, 1, 255], ["mean", "no"], [False, True]
    ):
        t = integers(0, 3, shape[0], *shape[2:])
        t.flat[0] = ignored
        options = normalize, not double, weight, ignored, reduce, double
        same(function("softmax_cross_entropy", *options), floats(*shape), t)
    for kind in "int8", "int64":
        same(function("softmax_cross_entropy"), floats(2, 3) * 100, np.array([2, -1], kind))
    same(function("softmax_cross_entropy"), floats(2, 3), np.array([-1, -1]))
    for shape, kind, reduce in product(
        [(4, 3), (2, 3, 2)], ["cross-entropy", "kl-divergence"], ["mean", "no"]
    ):
        t = np.zeros(shape, dtype)
        t[:, 0], t[:, 2] = 0.25, 0.75
        call = function("softmax_cross_entropy", reduce=reduce, soft_target_loss=kind)
        same(call, floats(*shape), t, looseness=1e3 if dtype == "float64" else 1)  # its 1e-7


@each_dtype
def test_sigmoid_cross_entropy(floats, integers):
    for shape, normalize, reduce in product(SHAPES, [True, False], ["mean", "no"]):
        check = same if shape else same_or_refused
        call = function("sigmoid_cross_entropy", normalize, reduce)
        for t in integers(-1, 2, *shape), np.full(shape, -1):
            check(call, np.asarray(floats(*shape) * 10, floats().dtype), t)


@each_dtype
def test_likelihoods(floats, integers):
    for shape, reduce in product(SHAPES[1:], [(), ("mean",), ("no",)]):
        xs = floats(*shape), floats(*shape[1:]), floats(*shape)
        check = same_or_refused if 0 in shape else same
        check(function("gaussian_kl_divergence", *reduce), *xs[:2])
        check(function("bernoulli_nll", *reduce), *xs[1:])
        check(function("gaussian_nll", *reduce), *xs)
    x, wide = floats(2, 3), np.linspace(0, 1, 6).reshape(2, 3)
    for data in integers(0, 2, 2, 3), wide, wide > 0.5, 1:
        same(lambda c, y, data=data: c.functions.bernoulli_nll(data, y), x)
        same(lambda c, y, data=data: c.functions.gaussian_nll(data, y, y), x)
    same(lambda c, y: c.functions.gaussian_kl_divergence(x, y), x)
    same(lambda c, y: c.functions.gaussian_nll(y, 0.5, x), x)


@each_dtype
def test_margins(floats, integers):
    for shape, options in product([(1, 1), (5, 3)], [(), (3,), (0.5, "no")]):
        a, b, c = floats(*shape), floats(*shape), floats(*shape)
        for second in b, a:
            same(function("contrastive", *options), a, second, integers(0, 2, shape[0]))
            same(function("triplet", *options), a, second, c)
    same(function("triplet"), floats(2, 3, 2), floats(2, 3, 2), floats(2, 3, 2), gradients=False)
    for norm, reduce in product(["L1", "L2"], ["mean", "no"]):
        for x in floats(6, 3), floats(6, 3).round():  # the second lies on the kinks
            same(function("hinge", norm, reduce), x, integers(0, 3, 6))
    same(function("hinge", reduce="no"), floats(0, 3), integers(0, 3, 0))


def with_zero_for_nan(call):
    """Chainer's F-score of a class with no right answer is NaN."""
    return lambda *args: [np.nan_to_num(y.array) for y in call(*args)]


@each_dtype
def test_measures(floats, integers):
    shapes = [((9, 4), (9,)), ((3, 4, 2), (3, 2)), ((5, 4, 1, 1), (5,))]
    for (scores, shape), ignored in product(shapes, [None, -1, 2]):
        y, t = floats(*scores).round(), integers(-1 if ignored == -1 else 0, 4, *shape)
        same(function("accuracy", ignored), y, t)
        for label_num in None, 2, 4, 6:
            for name in "precision", "recall":
                same(function(name, label_num, ignored), y, t, gradients=False)
            for call in (
                function("classification_summary", label_num, 0.5, ignored),
                function("f1_score", label_num, ignored),
            ):
                same(with_zero_for_nan(call), y, t, gradients=False)
    for name in "accuracy", "classification_summary":
        same(function(name, ignore_label=-1), floats(2, 3), np.array([-1, -1]), gradients=False)
    for shape in SHAPES:
        same(
            function("binary_accuracy"), np.asarray(floats(*shape).round()), integers(-1, 2, *shape)
        )
    for shape, kind in product([(6,), (6, 3), (6, 2, 2)], ["uniform_average", "raw_values"]):
        for true in floats(*shape), np.ones(shape):
            same(function("r2_score", None, kind), floats(*shape), true)


@each_dtype
@pytest.mark.parametrize("sizes", [[2], [3, 3], [4, 3, 3, 1], [2, 1, 1]])
def test_crf(floats, integers, sizes):
    cost, xs, ys = floats(3, 3), [floats(n, 3) for n in sizes], [integers(0, 3, n) for n in sizes]
    same(lambda c, cost, *xs: c.functions.crf1d(cost, xs, ys), cost, *xs)
    same(lambda c, cost, *xs: c.functions.crf1d(cost, xs, ys, "no"), cost, *xs)

    def best(c, cost, *xs):
        return c.functions.argmax_crf1d(cost, xs)

    same(best, cost, *xs)
    same(best, *map(np.round, [cost, *xs]), gradients=False)  # Chainer adds up those of tied paths


@pytest.mark.parametrize("dtype", ["float32"])
@pytest.mark.parametrize(("lengths", "transpose"), [([3, 2, 2], False), ([2, 4, 1, 4, 2], True)])
def test_the_crf_link(floats, integers, lengths, transpose):
    xs, ys = [floats(n, 3) for n in lengths], [integers(0, 3, n) for n in lengths]
    uses = [
        lambda link, *xs: link(xs, ys, transpose=transpose),
        lambda link, *xs: link(xs, ys, "no", transpose),
        lambda link, *xs: link.argmax(xs, transpose),
    ]
    for use, cost in product(uses, [None, floats(3, 3)]):
        same(with_link(lambda L, cost=cost: L.CRF1d(3, cost), use), *xs)


@each_dtype
def test_negative_sampling(floats, integers):
    def sampler(shape):
        return np.random.randint(0, 5, shape).astype(np.int32)

    for batch, size, reduce, both in product([0, 6], [0, 3], ["sum", "no"], [False, True]):
        call = function("negative_sampling", sampler, size, reduce, return_samples=both)
        same(call, floats(batch, 4), integers(-1, 5, batch), floats(5, 4))


@pytest.mark.parametrize("dtype", ["float32"])
def test_the_negative_sampling_link_draws_the_same_words(floats, integers, rng):
    def use(link, x, t):
        link.W.array[:3] = np.arange(6).reshape(3, 2) / 5
        tables = link.sampler.threshold, link.sampler.values
        return *link(x, t, return_samples=True), link(x, t, "no"), link.sampler.sample(999), tables

    for counts, options in product(
        [[1, 1, 1], [10, 0, 5, 2, 5, 2], rng.zipf(1.5, 2000).clip(0, 9999)],
        [(), (1,), (0.5, "float64"), (0.75, "float16")],
    ):
        call = with_link(lambda L, c=counts, o=options: L.NegativeSampling(2, c, 5, *o), use)
        same(call, floats(7, 2), integers(-1, 3, 7))


@pytest.mark.parametrize("dtype", ["float32"])
@pytest.mark.parametrize("key", [-1, 1, 0, -2, "t"])
@pytest.mark.parametrize(("measured", "lossfun"), [(True, None), (False, "hinge")])
def test_classifier(floats, integers, key, measured, lossfun):
    def call(library, x, t):
        F, reporter = library.functions, library.Reporter()
        given = [getattr(F, lossfun)] if lossfun else []
        model = library.links.Classifier(library.links.Linear(3), *given, label_key=key)
        model.compute_accuracy = measured
        reporter.add_observer("main", model)
        before = model.y, model.loss, model.accuracy
        with reporter:
            loss = model(x, t=t) if key == "t" else model(*((t, x) if key in (0, -2) else (x, t)))
        names = sorted(name for name, _ in model.namedparams())
        return (
            loss,
            before,
            model.y,
            model.loss is loss,
            model.accuracy,
            reporter.observation,
            names,
        )

    same(call, floats(4, 2), integers(0, 3, 4))


X, T = np.ones((2, 3), "f"), np.array([0, 1], np.int32)
BITS, WIDE = np.ones((2, 3), np.int32), X.astype("d")
BAD_CALLS = [
    *[
        (function(f"{kind}_error"), *xs)
        for kind in ("squared", "absolute", "mean_squared", "mean_absolute")
        for xs in [(X, WIDE), (X, X[0]), (BITS, BITS)]
    ],
    (function("huber_loss", 1, "mean"), X, X),
    (function("huber_loss", 1), X, WIDE),
    (function("softmax_cross_entropy", reduce="sum"), X, T),
    (function("softmax_cross_entropy", soft_target_loss="kl"), X, T),
    (function("softmax_cross_entropy", class_weight=X), X, T),
    (function("sigmoid_cross_entropy"), X, T),
    (function("sigmoid_cross_entropy", reduce="sum"), X, BITS),
    (function("gaussian_kl_divergence", "max"), X, X),
    (function("gaussian_kl_divergence"), X, WIDE),
    (function("bernoulli_nll"), X, BITS),
    (function("gaussian_nll"), X, X.T, X),
    (function("contrastive", 0), X, X, T),
    (function("contrastive", 1, "sum"), X, X, T),
    (function("contrastive"), X, X, X[:, 0]),
    (function("contrastive"), X[:0], X[:0], T[:0]),
    (function("contrastive"), X[..., None], X[..., None], T),
    (function("triplet", -1), X, X, X),
    (function("triplet", 1, "sum"), X, X, X),
    (function("triplet"), X, X, WIDE),
    (function("hinge", "L3"), X, T),
    (function("hinge", "L1", "sum"), X, T),
    (function("hinge"), X, BITS),
    (function("accuracy"), X, X[:, 0]),
    (function("accuracy"), X, T[:, None]),
    (function("binary_accuracy"), X, T),
    (function("classification_summary"), X, T[:1]),
    (function("precision"), X, np.array([1, -2])),
    (function("r2_score"), X, BITS),
    (function("r2_score", X[:, 0]), X, X),
    (function("r2_score", None, "variance_weighted"), X, X),
    (function("crf1d", [X], [T], "sum"), X.T @ X),
    (function("crf1d", [X, X], [T, T]), WIDE.T @ X),
    (function("argmax_crf1d", [X, X.T @ X]), X.T @ X),
    (function("negative_sampling", np.ones, 2, "mean"), X, T, X),
    (function("negative_sampling", np.ones, 2), X, T, WIDE),
    (function("negative_sampling", np.ones, 2, samples=True), X, T, X),
    (lambda c: c.links.Classifier(c.functions.identity, label_key=None),),
    (lambda c: c.links.Classifier(c.functions.identity, label_key=2)(X, T),),
    (lambda c: c.links.Classifier(c.functions.identity, label_key="t")(X, T),),
]


@pytest.mark.parametrize("case", BAD_CALLS)
def test_a_bad_call_raises_what_chainer_raises(case):
    same_error(*case)
