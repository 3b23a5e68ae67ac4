"""Each CUDA kernel equals its NumPy reference, and a bug planted in one is noticed."""

import functools
import itertools
import math

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings, strategies as st

from chainerlite import Summary, get_device
from chainerlite._kernels import fusion, lstm, packing, updates
from chainerlite.reporter import _device_moments
from chainerlite.utils import rnn
from tests.functions.test_table import assert_close, each_dtype
from tests.utils.test_packing import DTYPES, batches, check_arrays, check_variables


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


@pytest.mark.parametrize("dtype", DTYPES)
def test_pack_and_unpack(gpu, dtype):
    check_packing(gpu, dtype)


def test_packing_unsorted_variables(gpu):
    holds(lambda batch: check_variables(gpu, batch), batches())


@each_dtype
def test_lstm_gates(gpu, dtype):
    check_lstm(gpu, dtype)


@each_dtype
def test_optimizer_steps(gpu, dtype):
    check_updates(gpu, dtype)


@pytest.mark.parametrize("shape", [(), (0,)])
def test_optimizer_steps_on_a_scalar_and_on_nothing(gpu, shape):
    for formula in updates.sgd, updates.momentum_sgd, updates.adam:
        check_formula(gpu, formula, shape=shape)


@pytest.mark.parametrize("ufunc", [np.minimum, np.maximum, np.fmin, np.fmax, np.sign, np.absolute])
def test_a_formula_treats_nan_and_zero_as_numpy_does(gpu, ufunc):
    def formula(hp, grad, param):
        ufunc(*[grad, param][: ufunc.nin], out=param)

    arrays = list(np.float32(list(itertools.product([np.nan, -2, 0, 3], repeat=2))).T.copy())
    grad, param = gpu.send(arrays)
    with gpu.create_context():
        fusion.Fused(formula, "")({}, grad, param)
    np.testing.assert_array_equal(param.get(), ufunc(*arrays[: ufunc.nin]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_moments(gpu, dtype):
    check_moments(gpu, dtype)


def test_offsets_past_32_bits(gpu):
    """On the host, pages that are never touched cost nothing."""
    with gpu.create_context():
        padded = gpu.xp.zeros((3, 2**30 + 5, 1), np.int8)
        padded[:, :2, 0] = gpu.send(np.array([[1, 4], [2, 5], [3, 0]], np.int8))
    assert rnn.pack(padded, [3, 2], batch_first=True).get().ravel().tolist() == [1, 2, 3, 4, 5]


@pytest.mark.cuda
@pytest.mark.parametrize("length", [2, 50])
def test_pack_and_unpack_are_one_launch_each_with_no_wait(stand_in, length):
    padded = stand_in.asarray(np.ones((length, 3, 2), np.float32))
    sizes = rnn.compute_batch_sizes([length, 2, 1])
    out = stand_in.asarray(np.ones((length + 3, 2), np.float32))
    stand_in.counts.clear()
    rnn.pack(padded, sizes, out=out)
    rnn.unpack(out, sizes, out=padded, accumulate=True)
    names = [launch.kernel.name for launch in stand_in.launches]
    assert (names, +stand_in.counts) == (["chainerlite_pack", "chainerlite_unpack"], {"calls": 2})


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("module", "name", "old", "new", "check"),
    [
        (packing, "_PACK", "table[middle] <= row", "table[middle] < row", check_packing),
        (packing, "_PACK", "b * total_length", "b * steps", check_packing),
        (packing, "_UNPACK", "place < table", "place <= table", check_packing),
        (packing, "_UNPACK", "t < steps", "t < steps - 1", check_packing),
        (lstm, "_FORWARD", "* 3 * width + i", "* 3 * width + i + 1", check_lstm),
        (lstm, "_BACKWARD", "slopes[a + 3 * n]", "slopes[a + 3 * n - 1]", check_lstm),
        (_device_moments, "_ADD", "+= 1", "+= w", check_moments),
    ],
)
def test_a_planted_bug_is_noticed(stand_in, monkeypatch, module, name, old, new, check):
    kernel = getattr(module, name)
    assert old in kernel.body
    monkeypatch.setattr(module, name, kernel._replace(body=kernel.body.replace(old, new)))
    with pytest.raises((AssertionError, IndexError)):
        check(get_device(0))


@pytest.mark.cuda
def test_a_bug_planted_in_the_text_of_a_ufunc_is_noticed(stand_in, monkeypatch):
    monkeypatch.setitem(fusion._IN_CUDA, "maximum", fusion._IN_CUDA["minimum"])
    monkeypatch.setattr(fusion.Fused, "kernel", fusion.Fused.kernel.__wrapped__)  # with no cache
    with pytest.raises(AssertionError):
        check_formula(get_device(0), updates.adam)
