"""A check of each CUDA kernel against the host, for any device and dtype."""

import functools
import itertools
import math

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings, strategies as st

from chainerlite import Summary
from chainerlite._kernels import fusion, lstm, normalization, updates
from tests.functions.running import assert_close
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
    cases = batches(None if dtype == "float32" else False)
    holds(lambda batch: check_arrays(gpu, batch, dtype), cases)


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
        grad, param, *state = uniform(dtype, *[shape] * count)
        arrays = [grad, param, *(np.asarray(abs(each)) for each in state)]
        check_in_place(gpu, functools.partial(formula, hp), arrays)


def check_updates(gpu, dtype="float32"):
    for formula in FORMULAS:
        check_formula(gpu, formula, dtype)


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
