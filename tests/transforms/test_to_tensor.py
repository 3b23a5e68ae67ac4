"""ToTensor gives the right values, dtype, layout and flag, and never alters its input."""

import copy
import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as hnp
from PIL import Image
from scipy.sparse import coo_array, coo_matrix, csr_array

from chainerlite import Variable, functions as F
from chainerlite.backend import _cupy
from chainerlite.transforms import ImageTransform, ToTensor

X = np.float32([[1, 0, 0], [0, 0, 2.5]])


def assert_is(result, kind, expected):
    assert type(result) is kind
    values = result.array if kind is Variable else result.toarray()
    np.testing.assert_array_equal(values, expected, strict=True)


def with_nonzeros(count, dtype=np.float32):
    return (np.arange(100) < count).reshape(10, 10).astype(dtype)


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(_cupy, "missing", lambda device_id=0: "needs a GPU")


def test_without_a_gpu_the_device_is_the_cpu_by_any_name(no_gpu):
    assert ToTensor() == copy.copy(ToTensor()) == ToTensor("cpu") == ToTensor(-1)
    assert ToTensor("@numpy").settings == {"device": "cpu"}
    assert repr(ToTensor(dtype=np.float16)) == "ToTensor(device='cpu', dtype=dtype('float16'))"
    assert ToTensor(dtype="float32") == ToTensor(dtype=np.float32)
    with pytest.raises(RuntimeError, match="ToTensor: needs a GPU"):
        ToTensor("cuda")


def test_every_setting_counts_and_survives_copies_and_sums():
    options = itertools.product([None, "f8"], [None, True, False, "smallest"], [None, False, True])
    every = [ToTensor(None, *each) for each in options if each[1:] != (True, True)]
    assert len(set(map(repr, every))) == len(every)
    for each in every:
        for twin in copy.copy(each), (each + abs)[0], pickle.loads(pickle.dumps(each)):
            assert (twin, vars(twin)) == (each, vars(each))


def test_a_call_converts_each_item_and_apply_to_the_whole():
    assert isinstance(ToTensor(), ImageTransform)
    for transform in ToTensor(), ToTensor() + ToTensor():
        one, two = transform([1, 2.0])
        assert_is(one, Variable, np.array(1))
        assert_is(two, Variable, np.float32(2))
    assert_is(ToTensor().apply_to([1, 2]), Variable, np.array([1, 2]))


@pytest.mark.parametrize(
    ("x", "dtype", "expected"),
    [
        ([[0.1], [2]], None, np.float32([[0.1], [2]])),
        ([0.1], np.float64, np.float64([0.1])),
        ([], None, np.float32([])),
        ((True, False), None, np.array([True, False])),
        (range(2), None, np.arange(2)),
        ([1j], None, np.complex64([1j])),
        (np.float64(0.1), None, np.float64(0.1)),
        (np.float64([0.1]), None, np.float64([0.1])),
        (np.uint8([255]), None, np.uint8([255])),
        (np.uint8([255]), "float16", np.float16([255])),
        ([np.float64([0.1]), np.float64([0.2])], None, np.float64([[0.1], [0.2]])),
        ([Variable(X[0]), X[1]], None, X),
        (Variable(X), np.int32, X.astype(np.int32)),
    ],
)
def test_python_floats_become_float32_and_arrays_keep_their_dtype(x, dtype, expected):
    assert_is(ToTensor.to_tens(x, dtype=dtype), Variable, expected)


def test_nothing_is_copied_if_nothing_changes():
    transform, variable, sparse = ToTensor("cpu", np.float32), Variable(X), coo_array(X)
    assert transform(X).array is X
    assert transform(variable) is variable
    assert transform(sparse) is sparse


@pytest.mark.parametrize(("mode", "channels"), [("L", 1), ("LA", 2), ("RGB", 3), ("RGBA", 4)])
def test_an_8_bit_image_is_channels_first_and_scaled_unless_integers_are_wanted(mode, channels):
    pixels = np.random.randint(0, 256, (2, 5, channels), np.uint8)
    image, expected = Image.frombytes(mode, (5, 2), pixels.tobytes()), pixels.transpose(2, 0, 1)
    assert_is(result := ToTensor()(image), Variable, expected.astype(np.float32) / 255)
    assert result.array.flags.c_contiguous
    assert result.array.flags.writeable
    for dtype in np.uint8, np.int32:
        assert_is(ToTensor(dtype=dtype)(image), Variable, expected.astype(dtype))


@pytest.mark.parametrize(
    ("mode", "value", "dtype"),
    [("I", -70000, "i4"), ("I;16", 60000, "u2"), ("I;16B", 258, "u2"), ("F", 300.5, "f4")],
)
def test_a_deeper_image_is_not_scaled(mode, value, dtype):
    stored = np.full((2, 3), value, {"I;16": "<u2", "I;16B": ">u2"}.get(mode, dtype))
    image = Image.frombytes(mode, (3, 2), stored.tobytes())
    assert_is(ToTensor()(image), Variable, np.full((1, 2, 3), value, dtype))


@pytest.mark.parametrize("dtype", [None, np.uint8])
def test_a_bilevel_image_is_zeros_and_ones(dtype):
    image = Image.frombytes("1", (2, 1), b"\x80")
    assert_is(ToTensor(dtype=dtype)(image), Variable, np.array([[[1, 0]]], dtype or np.float32))


@pytest.mark.parametrize("source", [np.asarray, Variable, coo_array, csr_array, coo_matrix])
def test_the_layout_is_kept_or_chosen(source):
    x = source(X)
    assert_is(ToTensor()(x), Variable if source in (np.asarray, Variable) else coo_array, X)
    assert_is(ToTensor(sparse=True)(x), coo_array, X)
    assert_is(ToTensor(sparse=False)(x), Variable, X)
    assert_is(ToTensor.to_sparse(x, "cpu", np.int16, False), coo_array, X.astype(np.int16))
    assert_is(ToTensor(dtype="f2", sparse=False)(x), Variable, X.astype(np.float16))


@given(
    hnp.arrays(
        st.sampled_from("? u1 i1 i4 i8 f4 f8 c8".split()),
        hnp.array_shapes(min_dims=1, max_dims=5, min_side=0, max_side=3),
    )
)
def test_any_rank_and_dtype_goes_to_sparse_and_back_unchanged(x):
    sparse = ToTensor.to_sparse(x)
    assert (type(sparse), sparse.shape, sparse.nnz) == (coo_array, x.shape, np.count_nonzero(x))
    back = ToTensor(sparse=False)(sparse).array
    assert (back.dtype, back.shape) == (x.dtype, x.shape)
    assert np.array_equal(back, x, equal_nan=True)


def test_repeated_entries_are_summed_before_a_cast_and_the_input_keeps_them():
    x = coo_array(([0.5, 0.5, 0.25], ([0, 0, 1], [1, 1, 0])), shape=(2, 2))
    result = ToTensor(dtype=np.int32)(x)
    assert_is(result, coo_array, np.int32([[0, 1], [0, 0]]))
    assert (result.nnz, x.nnz) == (1, 3)


@pytest.mark.parametrize("sparse", [True, "smallest"])
def test_a_scalar_stays_dense(sparse):
    assert_is(ToTensor(sparse=sparse)(0.0), Variable, np.float32(0))


@pytest.mark.parametrize("source", [np.asarray, Variable, csr_array])
@pytest.mark.parametrize(("dtype", "most"), [("f4", 19), ("f8", 33), ("?", 5), ("u1", 5)])
def test_smallest_goes_either_way_at_the_threshold(source, dtype, most):
    for count, kind in (most, coo_array), (most + 1, Variable):
        x = with_nonzeros(count, dtype)
        assert ToTensor.is_sparse_smaller(source(x)) is (kind is coo_array)
        assert_is(ToTensor(sparse="smallest")(source(x)), kind, x)
        assert_is(ToTensor(None, dtype, "smallest")(source(with_nonzeros(count))), kind, x)


def test_smallest_leaves_dense_what_is_empty_or_cannot_be_sparse():
    assert ToTensor.is_sparse_smaller(np.zeros((0, 3))) is False
    for x in np.zeros((0, 3)), with_nonzeros(1, np.float16):
        assert_is(ToTensor(sparse="smallest")(x), Variable, x)


def test_the_sizes_of_dtypes():
    bits = {bool: 8, np.bool_: 8, "uint8": 8, np.int16: 16, np.dtype("f2"): 16, np.complex128: 128}
    assert {dtype: ToTensor.DTYPE_SIZES[dtype] for dtype in bits} == bits
    assert dict(ToTensor.DTYPE_SIZES)[np.dtype(np.int64)] == 64
    assert "nonsense" not in ToTensor.DTYPE_SIZES


@pytest.mark.parametrize("dtype", [None, np.float64])
@pytest.mark.parametrize("wanted", [None, False, True])
@pytest.mark.parametrize("had", [False, True])
def test_the_flag_is_kept_or_set_and_the_input_is_left_alone(had, wanted, dtype):
    leaf = Variable(X, requires_grad=had)
    result = ToTensor(dtype=dtype, requires_grad=wanted)(x := leaf * 2)
    assert result.requires_grad is (had if wanted is None else wanted)
    assert x.requires_grad is had
    assert x.creator is not None
    F.sum(result).backward()
    if had and wanted is not False:
        np.testing.assert_array_equal(leaf.grad, np.full_like(X, 2))
    else:
        assert leaf.grad is None
    if wanted is False or (wanted and not had):
        assert result.creator is None
        assert (result.grad is not None) is wanted


def test_an_array_is_a_constant_unless_asked():
    assert [ToTensor(requires_grad=each)(X).requires_grad for each in (None, True)] == [False, True]
    assert ToTensor(dtype=np.float64)(X).creator is None
    assert not ToTensor(dtype=np.int32)(Variable(X)).requires_grad


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ToTensor(sparse="smalest"), ValueError, "or 'smallest', got 'smalest'"),
        (lambda: ToTensor.to_tens(X, sparse="False"), ValueError, "sparse must be"),
        (lambda: ToTensor(requires_grad="no"), ValueError, "requires_grad must be"),
        (lambda: ToTensor(dtype=str), TypeError, "dtype must be .* got <class 'str'>"),
        (lambda: ToTensor("gpu"), ValueError, "device must be .* got 'gpu'"),
        (lambda: ToTensor(requires_grad=True)(1), TypeError, "floating-point dtype, got int"),
        (lambda: ToTensor(sparse=True, requires_grad=True), ValueError, "needs a dense result"),
        (lambda: ToTensor.to_sparse(X, requires_grad=True), ValueError, "needs a dense result"),
        (lambda: ToTensor(requires_grad=True)(coo_array(X)), ValueError, "needs a dense result"),
        (lambda: ToTensor(None, None, "smallest", True)(0 * X), ValueError, "needs a dense result"),
        (lambda: ToTensor.to_sparse(X, dtype="f2"), TypeError, "cannot hold float16"),
        (lambda: ToTensor()("1.5"), TypeError, "needs numbers.* got str"),
        (lambda: ToTensor()(np.array(["a"])), TypeError, "got an array of <U1"),
        (lambda: ToTensor().apply_to([1, None]), TypeError, "got NoneType"),
        (lambda: ToTensor().apply_to([[1], [1, 2]]), ValueError, "lists of one length"),
        (lambda: ToTensor().apply_to([X, X[0]]), ValueError, r"one shape .* \(3,\)"),
        (lambda: ToTensor()(10**30), ValueError, "at most 64 bits"),
        (lambda: ToTensor()(Variable()), ValueError, "a Variable with an array"),
        (lambda: ToTensor(dtype="i1")(Image.new("L", (1, 1), 200)), ValueError, "200, got int8"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=f"ToTensor: .*{message}"):
        call()


def test_a_missing_or_old_scipy_is_named(monkeypatch):
    monkeypatch.setattr(scipy, "__version__", "1.14.1")
    with pytest.raises(ImportError, match=r"3 axes needs SciPy 1\.15, got 1\.14\.1"):
        ToTensor.to_sparse(X[None])
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)
    with pytest.raises(ImportError, match="pip install scipy"):
        ToTensor.to_sparse(X)


def test_dense_work_imports_neither_scipy_nor_pillow_nor_torch():
    code = (
        "import sys, chainerlite as c; c.loggers; c.meters.AverageMeter('x').update(1)\n"
        "c.dataset.concat_examples(c.transforms.ToTensor('cpu', sparse='smallest')([1.0, 2.0]))\n"
        "print({'scipy', 'PIL', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
