"""A check of each CUDA kernel against the host, for any device and dtype."""

import functools
import itertools
import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings, strategies as st

from chainerlite import Summary, Variable, functions as F, grad
from chainerlite._kernels import fusion, lstm, normalization, updates
from chainerlite._kernels.gpu import batches as gpu_batches, convolution as gpu_convolution, draws
from chainerlite.backend._devices import CPU
from chainerlite.backends.cuda import to_cpu
from chainerlite.functions._connections.convolution_ops import Convolution, Deconvolution
from chainerlite.functions._poolings import windows as pooling
from tests.functions.running import assert_close
from tests.kernels import cases
from tests.utils.packing_cases import batches, check_arrays


def holds(check, *strategies):
    """Tries ``check`` on generated cases, and stops at the first that fails."""
    quick = settings(
        max_examples=100,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    quick(given(st.tuples(*strategies))(lambda case: check(*case)))()


def check_packing(gpu, dtype="float32"):
    # Each combination of axes and strides is a kernel of its own to compile.
    holds(
        lambda batch: check_arrays(gpu, batch, dtype),
        batches(None if dtype == "float32" else False),
    )


def check_in_place(gpu, function, arrays):
    """Runs a kernel on the GPU and on the host in float64, and compares every array."""
    sent, expected = gpu.send(arrays), [x.astype("d") for x in arrays]
    with gpu.create_context():
        function(*sent)
    function(*expected)
    for actual, wanted in zip(sent, expected, strict=True):
        assert_close(actual.get(), wanted, actual.dtype.name)


def uniform(dtype, *shapes):
    return [np.random.uniform(-1, 1, shape).astype(dtype) for shape in shapes]


def check_lstm(gpu, dtype="float32"):
    def forward(gates, lateral, *states):
        lstm.forward(gates, lateral, *states)
        lstm.forward(lateral, None, *states[::-1])

    for rows, width in (1, 1), (3, 5), (6, 2):
        wide, narrow = [(rows, 4 * width)], [(rows, width)]
        check_in_place(gpu, forward, uniform(dtype, *wide * 2, *narrow * 3))
        check_in_place(gpu, lstm.backward, uniform(dtype, *wide, *narrow * 5, *wide))


def check_affine(gpu, dtype="float32"):
    def in_place(x, *rest):
        x[...] = normalization.affine(x, *rest)

    for more in [], [(5, 3), (3,)]:
        check_in_place(gpu, in_place, uniform(dtype, (5, 3), (3,), (3,), (3,), *more))


FORMULAS = [each for each in vars(updates).values() if isinstance(each, fusion.Fused)]


def check_formula(gpu, formula, dtype="float32", shape=(7, 5)):
    """Tries each combination of its switches."""
    numbers = dict(zip(formula.numbers, np.linspace(0.3, 0.8, len(formula.numbers)), strict=True))
    for switches in itertools.product([False, True], repeat=len(formula.switches)):
        hp = numbers | dict(zip(formula.switches, switches, strict=True))
        count = 2 + len(formula.state) + hp.get("amsgrad", 0)
        slope, param, *state = uniform(dtype, *[shape] * count)
        arrays = [slope, param, *(np.asarray(abs(each)) for each in state)]
        check_in_place(gpu, functools.partial(formula, hp), arrays)


def check_updates(gpu, dtype="float32"):
    for formula in FORMULAS:
        check_formula(gpu, formula, dtype)


def check_batches(gpu, dtype="float32"):
    shapes = [(3, 4), (), (0,), (700,), (1, 1), (5,)]

    def steps(*arrays):
        grads, params, velocities = (arrays[i::3] for i in range(3))
        with fusion.together():
            for i, group in enumerate(zip(grads, params, velocities, strict=True)):
                updates.momentum_sgd({"lr": 0.5 + i // 4, "momentum": 0.9}, *group)
        if gpu_batches.takes(grads):
            gpu_batches.scale(grads, 5 / gpu_batches.norm(grads))
        else:
            total = sum((each * each).sum() for each in grads) ** 0.5
            for each in grads:
                each *= 5 / total

    check_in_place(gpu, steps, uniform(dtype, *[shape for shape in shapes for _ in range(3)]))


def check_function(gpu, function, arrays, order=None):
    """Compares the result and the gradients with the host's in float64. Images may be reordered."""

    def computed(device, arrays):
        xs = [device.send(x) for x in arrays]
        if order:
            xs[0] = device.send(arrays[0].transpose(order).copy()).transpose(
                *np.argsort(order).tolist()
            )
        xs = [Variable(x) if x.dtype.kind == "f" else x for x in xs]
        y = function(*xs)
        gy = device.send(np.cos(np.arange(y.size)).astype("e").astype(y.dtype).reshape(y.shape))
        gxs = grad([y], [x for x in xs if isinstance(x, Variable)], [gy])
        return [to_cpu(each.array) for each in (y, *gxs)]

    wide = [x.astype("d") if x.dtype.kind == "f" else x for x in arrays]
    tolerance = {"float16": 5e-3, "float32": 2e-5, "float64": 1e-12}[arrays[0].dtype.name]
    with np.errstate(all="ignore"):
        for actual, expected in zip(computed(gpu, arrays), computed(CPU, wide), strict=True):
            assert actual.dtype == arrays[0].dtype
            scale = abs(expected[np.isfinite(expected)]).max(initial=1e-30)
            np.testing.assert_allclose(actual, expected, 0, tolerance * scale)


def check_elementwise(gpu, dtype="float32"):
    """Between them, these have every operation of a formula."""
    x, y = uniform(dtype, (2, 17, 31, 33), (17, 1, 1))
    slopes = [F.relu, F.leaky_relu, F.elu, F.softplus, F.sigmoid, F.tanh, F.erf, F.gelu, F.sin]
    slopes += [lambda x: F.clipped_relu(x, 0.3), lambda x: F.log(abs(x) + 1) + F.sqrt(F.exp(-x))]
    for function in slopes if dtype == "float32" else slopes[::5]:
        check_function(gpu, function, [x], (0, 2, 3, 1))
    if dtype == "float32":
        check_function(gpu, lambda x, y: F.maximum(x, y) / (x * y + 2) ** 1.5, [x, y], (0, 2, 3, 1))


def check_windows(gpu, dtype="float32"):
    def check(window, batch, grouping, block):
        (inputs, outputs, groups), (size, out_size, ksize, *_) = grouping, window
        x, W, b, c = uniform(
            dtype,
            *((batch, inputs * groups, *size), (outputs * groups, inputs, *ksize)),
            *((outputs * groups,), (inputs * groups,)),
        )
        (gy,) = uniform(dtype, (batch, outputs * groups, *out_size))
        with mock.patch.object(gpu_convolution, "_BLOCK", block):
            check_function(gpu, Convolution(window, groups), [x, W, b])
            check_function(gpu, Deconvolution(window, groups), [gy, W, c])
        check_function(gpu, pooling.MaxPoolingND(window), [(x * 3).round()])
        check_function(gpu, pooling.AveragePooling(window), [x])
        picks = np.random.randint(math.prod(ksize), size=(*x.shape[:2], *out_size), dtype="i")
        check_function(gpu, pooling.TakePicks(window), [x, picks])
        if max(window.dilate) == 1 and pooling.pooling.coverage(window).min() > 0:
            check_function(gpu, pooling.AveragePooling(window, counts_padding=False), [x])

    few = st.integers(1, 3)
    groupings = st.tuples(few, few, few) | st.just((1, 1, 5))
    check(cases.window_of((150,), (3,), (1,), (1,), (1,)), 2, (1, 1, 2), 1 << 20)
    check(cases.window_of((4, 3), *[(n, n) for n in (1, 1, 0, 1)]), 2, (3, 2, 1), 1 << 20)
    check(cases.window_of((5, 6), *[(n, n) for n in (3, 2, 1, 1)]), 2, (3, 2, 2), 200)
    if dtype == "float32":
        holds(check, cases.windows(), few, groupings, st.sampled_from([1 << 20, 2000]))


def check_normalizations(gpu, dtype="float32"):
    for shape, offset in ((5, 6, 9, 11), 0), ((3, 6, 1, 1), 0), ((70, 4, 9, 9), 1000):
        x, gamma, beta = uniform(dtype, shape, shape[1:2], shape[1:2])
        arrays = [x + x.dtype.type(offset), gamma, beta]
        check_function(gpu, F.batch_normalization, arrays)
        check_function(gpu, lambda x, *w: F.group_normalization(x, 2, *w), arrays, (0, 2, 3, 1))
    for rows, width in (3, 7), (37, 70), (2, 8200):
        x, gamma, beta = uniform(dtype, (rows, width), (width,), (width,))
        check_function(gpu, F.layer_normalization, [x + 3, gamma, beta])

    def moving(x, gamma, mean, var):
        F.batch_normalization(x, gamma, gamma, running_mean=mean, running_var=var, decay=0.7)

    check_in_place(gpu, moving, uniform(dtype, (5, 3), (3,), (3,), (3,)))


def check_sums(gpu, dtype="float32"):
    (x,) = uniform(dtype, (3, 1100, 5))
    for axis in None, 1, (0, 1), (1, 2):
        check_function(gpu, functools.partial(F.mean, axis=axis), [x + 1])


def check_softmax(gpu, dtype="float32"):
    for rows, width in (4, 3), (7, 45), (3, 8200):
        x, factors = uniform(dtype, (rows, width), (width,))
        x, t = x * 9, np.random.randint(width, size=rows, dtype="i")
        x[0, 1], t[:2] = -np.inf, (0, -1)
        check_function(gpu, F.softmax, [x])
        check_function(gpu, lambda x: F.log_softmax(x[1:]), [x])
        x[1, 0] = np.nan
        for options in {}, {"normalize": False}, {"reduce": "no"}:
            check_function(gpu, functools.partial(F.softmax_cross_entropy, **options), [x, t])

        def weighted(x, t, factors=factors):
            return F.softmax_cross_entropy(
                x, t, class_weight=x.device.send(factors.astype(x.dtype))
            )

        check_function(gpu, weighted, [x, t])


def check_draws(gpu, dtype="float32"):
    class Keys:
        @staticmethod
        def randint(high, size, dtype):
            return np.zeros(size, dtype)

    with gpu.create_context():
        first = draws.Generator(gpu.xp, Keys).uniform(0, 1, 1).get()
        random, size = draws.Generator(gpu.xp, np.random), 40_000
        found = random.uniform(2, 5, size), random.normal(1, 3, size), random.gumbel(size)
        found += (random.dropout_mask(gpu.xp.empty(size, dtype), 0.2),)
    assert int(first[0] * 2**32) == 0x6627E8D5  # the authors' answer for a key and counter of 0
    expected = (3.5, 0.75**0.5), (1, 3), (np.euler_gamma, np.pi / 6**0.5), (1, 0.5)
    for x, (mean, deviation) in zip(map(to_cpu, found), expected, strict=True):
        assert (x.mean(dtype="d"), x.std(dtype="d")) == pytest.approx(
            (mean, deviation), abs=0.03 * deviation
        )
        assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 0.03


OF_FLOATS = [
    *(check_lstm, check_affine, check_updates, check_batches, check_elementwise, check_windows),
    *(check_normalizations, check_sums, check_softmax, check_draws),
]


def statistics(summary):
    moments = summary._moments()
    return [getattr(moments, name) for name in moments._fields if name != "residue"]


def check_moments(gpu, dtype="float64"):
    special = [math.nan, math.inf, -math.inf, 0.5] if dtype.startswith("float") else [1]
    values = st.one_of(st.integers(0, 100), st.integers(0, 100), st.sampled_from(special))
    weights = st.sampled_from([1, 1, 0, 0.25, 1000.0])

    def check(pairs, skip):
        on_host, on_gpu = (Summary(skip_nonfinite=skip) for _ in range(2))
        for value, weight in pairs:
            on_host.add(np.array(value, dtype), weight)
            on_gpu.add(gpu.send(np.array(value, dtype)), weight)
        assert statistics(on_gpu) == pytest.approx(statistics(on_host), 1e-12, nan_ok=True)

    holds(check, st.lists(st.tuples(values, weights), min_size=1, max_size=6), st.booleans())
