"""Each CUDA kernel equals its NumPy reference, and a bug planted in one is noticed."""

import itertools

import numpy as np
import pytest

from chainerlite import get_device
from chainerlite._kernels import fusion, lstm, packing, updates
from chainerlite._kernels.gpu import batches as gpu_batches, columns, draws, formulas, rows, windows
from chainerlite.reporter import _device_moments
from chainerlite.utils import rnn
from tests.functions.running import each_dtype
from tests.gpu import kernel_checks as checks
from tests.gpu.kernel_checks import check_formula, check_lstm, check_moments, check_packing, holds
from tests.utils.packing_cases import DTYPES, batches, check_variables


@pytest.mark.parametrize("dtype", DTYPES)
def test_pack_and_unpack(gpu, dtype):
    check_packing(gpu, dtype)


def test_packing_unsorted_variables(gpu):
    holds(lambda batch: check_variables(gpu, batch), batches())


@each_dtype
@pytest.mark.parametrize("check", checks.OF_FLOATS)
def test_the_kernels_for_floats(gpu, check, dtype):
    check(gpu, dtype)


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
        (windows, "_MAX_POOL", "!(value <= best)", "!(value < best)", checks.check_windows),
        (
            windows,
            "_FOLD",
            "window < start + count",
            "window <= start + count",
            checks.check_windows,
        ),
        (windows, "_UNFOLD", "p2 < size2", "p2 <= size2", checks.check_windows),
        (windows, "_DEPTHWISE_WEIGHT_SUMS", "w < from + 64", "w < from + 63", checks.check_windows),
        (columns, "_STATISTICS", "rows - 1 : 1", "rows : 1", checks.check_normalizations),
        (
            columns,
            "_GRADIENT_FACTORS",
            "gamma[other]",
            "gamma[column]",
            checks.check_normalizations,
        ),
        (columns, "_SUMS", "at < end", "at <= end", checks.check_sums),
        (rows, "_GRADIENT", "(g - first", "(g + first", checks.check_normalizations),
        (rows, "_LABELS", "counts[i] = is_used", "counts[i] = 1", checks.check_softmax),
        (draws, "_UNIFORM", "turn < 10", "turn < 9", checks.check_draws),
        (gpu_batches, "_SCALE", "<= element", "< element", checks.check_batches),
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
    monkeypatch.setitem(formulas.OPERATIONS, "MAXIMUM", formulas.OPERATIONS["MINIMUM"])
    monkeypatch.setattr(fusion.Fused, "kernel", fusion.Fused.kernel.__wrapped__)  # with no cache
    with pytest.raises(AssertionError):
        check_formula(get_device(0), updates.adam)
