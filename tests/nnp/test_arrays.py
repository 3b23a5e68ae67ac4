"""The array functions where nnabla is no guide: its faults, the batch size, and bad settings."""

import numpy as np
import pytest
from numpy import ones
from numpy.testing import assert_allclose, assert_array_equal

import chainerlite
from chainerlite import functions as F, gradient_check, nnp
from tests.nnp import building
from tests.nnp.calling import as_function, run, variable

HUGE = 2**40
WINDOW = {"window_type": "hanning", "window_size": 8, "fft_size": 8, "stride": 2, "center": True}


def normal(*shape):
    return np.random.RandomState(0).standard_normal(shape)


def check_both_orders(f, *xs):
    def cubes(*xs):
        ys = f(*xs)
        return sum(F.sum((y + 0.5) ** 3) for y in (ys if isinstance(ys, tuple) else [ys]))

    close = {"atol": 1e-3, "rtol": 1e-3, "eps": 1e-5}
    gradient_check.check_backward(cubes, xs, np.ones(()), **close)
    gradient_check.check_double_backward(cubes, xs, np.ones(()), [x[::-1] for x in xs], **close)


@pytest.mark.parametrize(
    ("kind", "inputs", "fields", "shape"),
    [
        ("Reshape", [ones((5, 6))], {"shape": (-1, 2, -1)}, (5, 2, 3)),
        ("Reshape", [ones((5, 6))], {"shape": (-1, 2)}, (15, 2)),
        ("Broadcast", [ones((1, 3))], {"shape": (-1, 3)}, (5, 3)),
        ("Constant", [], {"shape": (-1, 3)}, (5, 3)),
        ("ScatterNd", [ones(1), [[4]]], {"shape": (-1,)}, (5,)),
        ("Randn", [], {"shape": (-1, 3)}, (5, 3)),
    ],
)
def test_a_leading_minus_one_is_the_batch_size(kind, inputs, fields, shape):
    assert run(kind, *inputs, batch_size=5, **fields).shape == shape


@pytest.mark.parametrize(
    ("kind", "inputs", "fields", "expected"),
    [
        ("Transpose", [[[1, 2]]], {"axes": (-1, 0)}, [[1], [2]]),
        ("Slice", [[1, 2, 3]], {"start": (8,), "stop": (-9,), "step": (-2,)}, [3, 1]),
        ("Shape", [ones((2, 3))], {"start": -5, "end": -1}, [2]),
        ("Shape", [ones((2, 3))], {"start": 2, "end": 1}, []),
        ("Shift", [[1, 2, 3]], {"shifts": (8,), "border_mode": "reflect"}, [2, 1, 1]),
        ("Gather", [[1, 2, 3], [-1, 0]], {}, [3, 1]),
        ("Gather", [[[1, 2], [3, 4]], [[1], [0]]], {"axis": 1, "batch_dims": -1}, [[2], [3]]),
        ("BoolGather", [[1, 2, 3], [0, 0.5, -2]], {}, [2, 3]),
        ("BoolGather", [[1, 2], [0, 0]], {}, []),
        ("BoolScatter", [[], [0, 0]], {}, [0, 0]),
        ("TopKData", [[1, 3, 3, 3]], {"k": 2, "largest": True}, [0, 3, 3, 0]),
        ("PadPackedSequence", [[1, 2, 3], [2, 1]], {"padding_value": 9}, [[1, 2], [3, 9]]),
        ("Einsum", [[2], [3], [[1, 2]]], {"equation": "b,b,ac->a"}, [18]),
        ("BatchLogdet", [[np.eye(50) * 100]], {}, [50 * np.log(100)]),
    ],
)
def test_it_gives_the_plain_answer_where_nnabla_does_not(kind, inputs, fields, expected):
    y = run(kind, *inputs, **fields)
    assert y.shape == np.shape(expected)
    assert_allclose(y.array, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "shapes", "fields"),
    [
        ("Sort", [(5, 2)], {"reverse": True}),
        ("BroadcastTo", [(2, 3, 2), (3,)], {"axis": 1}),
        ("FFT", [(2, 3, 4, 2)], {"signal_ndim": 2}),
        ("FFT", [(5, 2)], {"signal_ndim": 1, "normalized": True}),
        ("IFFT", [(2, 3, 2)], {"signal_ndim": 2}),
        ("STFT", [(2, 11)], {**WINDOW, "pad_mode": "reflect", "outputs": 2}),
        ("ISTFT", [(1, 5, 4)] * 2, WINDOW),
        ("BatchLogdet", [(2, 3, 3)], {}),
    ],
)
def test_gradients_of_both_orders_are_derivatives(kind, shapes, fields):
    check_both_orders(as_function(kind, **fields), *[normal(*shape) for shape in shapes])


def test_cholesky_has_a_second_derivative():
    f = as_function("BatchCholesky", upper=True)
    check_both_orders(lambda a: f(a @ F.swapaxes(a, 1, 2) + np.eye(3)), normal(2, 3, 3))


@pytest.mark.parametrize("add", [False, True])
def test_the_destination_of_a_scatter_gets_its_gradient(add):
    f = as_function("ScatterNd", shape=(4,), add=add)
    check_both_orders(lambda x, out: f(x, np.array([[2.0, 0]]), out), normal(2), normal(4))


@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        ("Gather", [[1, 2], [1, 0]]),
        ("GatherNd", [[1, 2], [[1, 0]]]),
        ("ScatterNd", [[1, 2], [[1, 0]], [3, 4]]),
        ("ScatterAdd", [[1, 2], [1, 0], [3, 4]]),
        ("BoolGather", [[1, 2], [1, 0]]),
        ("BoolScatter", [[1, 2], [1, 0]]),
        ("BoolFill", [[1, 2], [1, 0]]),
    ],
)
def test_indexes_and_masks_get_no_gradient(kind, inputs):
    xs = [variable(x) for x in inputs]
    F.sum(as_function(kind)(*xs)).backward()
    assert xs[0].grad.any()
    assert xs[1].grad is None


@pytest.mark.parametrize("signal_ndim", [1, 2, 3])
@pytest.mark.parametrize("normalized", [False, True])
def test_fft_follows_its_formula_and_ifft_undoes_it(signal_ndim, normalized):
    x, fields = normal(2, 3, 4, 5, 2), {"signal_ndim": signal_ndim, "normalized": normalized}
    z = x @ [1, 1j]
    for axis in range(-signal_ndim, 0):
        n = z.shape[axis]
        waves = np.exp(-2j * np.pi / n * np.outer(range(n), range(n))) / n ** (normalized / 2)
        z = np.moveaxis(np.moveaxis(z, axis, -1) @ waves, -1, axis)
    y = run("FFT", x, **fields)
    assert y.dtype == np.float32
    assert_allclose(y.array @ [1, 1j], z, atol=1e-4)
    assert_allclose(run("IFFT", y.array, **fields).array, x, atol=1e-5)


@pytest.mark.parametrize(("size", "stride"), [(8, 2), (8, 3), (9, 3)])
def test_istft_undoes_stft_for_odd_sizes_and_strides_too(size, stride):
    fields = WINDOW | {"fft_size": size, "stride": stride, "pad_mode": "reflect"}
    x = normal(2, 24 + size % 2)
    parts = run("STFT", x, outputs=2, **fields)
    assert_allclose(run("ISTFT", *[y.array for y in parts], **fields).array, x, atol=1e-5)


@pytest.mark.parametrize("setting", [("train", False), ("in_recomputing", True)])
@pytest.mark.parametrize(
    ("kind", "inputs", "after"),
    [("Assign", "p x", [1, 0]), ("BoolScatter", "x x p", [1, 6])],
)
def test_parameters_are_written_only_in_training(kind, inputs, after, setting):
    parameters = {"p": np.array([5, 6], np.float32)}
    text = building.network("net", {"x": (2,)}, parameters, building.function(kind, inputs, "y"))
    archive, x = building.load(text, parameters), np.array([1, 0], np.float32)
    net = archive.get_network("net")
    with chainerlite.using_config(*setting):
        assert_array_equal(net(x).array, after)
    assert_array_equal(archive.get_parameters()["p"].array, [5, 6])
    net(x)
    assert_array_equal(archive.get_parameters()["p"].array, after)


@pytest.mark.parametrize(
    ("kind", "inputs", "fields", "words"),
    [
        ("Slice", [ones(3)], {"start": (0,), "stop": (1,)}, "start, stop and step"),
        ("Flip", [ones(3)], {"axes": (1,)}, "axes.*axis 1"),
        ("BroadcastTo", [ones((2, 3)), ones(3)], {"axis": 2}, "axis 2"),
        ("Meshgrid", [ones((2, 2))], {}, "one axis"),
        ("Pad", [ones(3)], {"mode": "wrap"}, "mode.*'wrap'"),
        ("Pad", [ones(3)], {"mode": "repeat", "pad_width": (1,)}, "pad_width"),
        ("Pad", [ones(3)], {"mode": "repeat", "pad_width": (1, -1)}, "pad_width"),
        ("Shift", [ones(3)], {"border_mode": "constant"}, "border_mode.*'constant'"),
        ("Shift", [ones(3)], {"shifts": (1, 1)}, "shifts"),
        ("Arange", [], {"stop": 1}, "step"),
        ("Arange", [], {"start": 2**25, "stop": 2**25 + 8, "step": 1}, "step 1.0 is lost"),
        ("Linspace", [], {"num": -1}, "num"),
        ("OneHot", [ones(3)], {"shape": (4,)}, "coordinate for each size"),
        ("Gather", [ones(3), [3]], {}, "from -3 to 2.*got 3"),
        ("Gather", [ones(3), [np.nan]], {}, "from -3 to 2"),
        ("Gather", [ones((2, 3)), ones((3, 1))], {"axis": 1, "batch_dims": 1}, "batch_dims 1"),
        ("GatherNd", [ones((2, 3)), [[0], [-4]]], {}, "from -3 to 2.*got -4"),
        ("GatherNd", [ones(3), [[0], [0]]], {}, "1 to 1 coordinates"),
        ("ScatterNd", [ones(1), [[0, 1]]], {"shape": (3,)}, r"data of shape \(2,\)"),
        ("ScatterAdd", [ones(3), [0, 1], ones(1)], {}, "indices that fit"),
        ("BoolScatter", [ones(1), [1, 1]], {}, "2 places"),
        ("BoolFill", [ones(2), ones((2, 2))], {}, "broadcasts"),
        ("Where", [ones(3), ones((2, 3)), ones((2, 3))], {}, "leading sizes"),
        ("Assign", [ones(2), ones(1)], {}, "one shape"),
        ("TopKData", [ones(3)], {"k": 4}, "k from 1 to the 3"),
        ("SearchSorted", [ones((2, 3)), ones((1, 3))], {}, "only in the last size"),
        ("PackPaddedSequence", [ones((3, 2)), [1, 2]], {}, "longest first, got 2 after 1"),
        ("MatrixDiagPart", [ones((2, 3))], {}, "square"),
        ("BatchCholesky", [-ones((1, 1, 1))], {}, "positive definite"),
        ("FFT", [ones((3, 2))], {"signal_ndim": 2}, "signal_ndim"),
        ("IFFT", [ones((2, 3))], {"signal_ndim": 1}, "last axis of size 2"),
        ("STFT", [ones((1, 9))], WINDOW | {"window_type": "kaiser"}, "window_type.*'kaiser'"),
        ("STFT", [ones((1, 9))], WINDOW | {"pad_mode": "repeat"}, "pad_mode.*'repeat'"),
        ("STFT", [ones((1, 9))], WINDOW | {"stride": 0}, "stride"),
        ("STFT", [ones((1, 7))], WINDOW | {"center": False}, "fft_size of 8"),
        ("ISTFT", [ones((1, 4, 3))] * 2, WINDOW, r"\(batch, 5, frames\)"),
        ("ISTFT", [ones((1, 5, 3))] * 2, WINDOW | {"center": False}, "all 0 at sample 0"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(kind, inputs, fields, words):
    with pytest.raises(nnp.NnpError, match=words):
        run(kind, *inputs, **fields)


@pytest.mark.parametrize(
    ("kind", "inputs", "fields"),
    [
        ("Broadcast", [ones(1)], {"shape": (HUGE,)}),
        ("Tile", [ones(1)], {"reps": (HUGE, 0)}),
        ("Pad", [ones((0, 2))], {"pad_width": (0, HUGE), "mode": "reflect"}),
        ("Meshgrid", [ones(1000)] * 4, {}),
        ("Constant", [], {"shape": (HUGE,)}),
        ("Arange", [], {"stop": 1, "step": 1e-12}),
        ("Linspace", [], {"num": HUGE}),
        ("OneHot", [ones((4096, 1))], {"shape": (2**28,)}),
        ("ScatterNd", [ones(1), [[0]]], {"shape": (HUGE,)}),
        ("PadPackedSequence", [ones(1), [1]], {"total_length": HUGE}),
        ("STFT", [ones((1, 9))], WINDOW | {"fft_size": HUGE}),
        ("ISTFT", [ones((1, 5, 3))] * 2, WINDOW | {"stride": HUGE}),
    ],
)
def test_a_setting_cannot_ask_for_more_than_the_size_limit(kind, inputs, fields):
    with pytest.raises(nnp.NnpError, match="size_limit"):
        run(kind, *inputs, **fields)
