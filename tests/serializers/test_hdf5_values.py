"""What comes back from an npz file comes back from HDF5, in whichever way that is packed."""

import copy
import io

import h5py
import numpy as np
import pytest

from chainerlite import ChainList, links as L, serializers as S


class Box:
    def __init__(self, value):
        self.value = value

    def serialize(self, serializer):
        self.value = serializer("value", self.value)


PLAIN = [b"ab", b"", b"\xff\0a", "", "é\ud800", True, 2**63, 1j, [b"a", b"\xff"], ["a", "bc"], []]
SCALARS = [np.bytes_(b"x"), np.datetime64("NaT", "D"), np.timedelta64(3, "us")]
SCALARS += [np.timedelta64(3, "ns"), np.void(b"ab"), np.ones((), "i4,f8")[()]]
DTYPES = ["S3", ">U3", "M8[D]", "g", "i4,f8", "i4,U2", "S2,m8[s]", [("r", "f"), ("i", "f")], "V0"]
ARRAYS = [np.ones(shape, dtype) for dtype in DTYPES for shape in [(), (2, 0), (2, 3)]]


@pytest.mark.parametrize("value", PLAIN + SCALARS + ARRAYS, ids=ascii)
def test_both_formats_give_a_value_back_alike(value):
    def reloaded(save, load, into):
        save(file := io.BytesIO(), Box(value))
        load(io.BytesIO(file.getvalue()), box := Box(copy.copy(into)))
        return repr(box.value)

    for into in None, np.zeros_like(value) if isinstance(value, np.ndarray) else value:
        assert reloaded(S.save_hdf5, S.load_hdf5, into) == reloaded(S.save_npz, S.load_npz, into)
    assert reloaded(S.save_hdf5, S.load_hdf5, into) == repr(value)


@pytest.mark.parametrize("shape", [(10**9, 0), (10**5, 10**5, 0)])
def test_empty_rows_that_take_no_room_in_a_file_do_not_fill_the_memory(shape):
    S.save_npz("m.npz", Box(np.ones(shape)))
    with pytest.raises(ValueError, match="at most 1,000,000 empty items"):
        S.load_npz("m.npz", Box([]))


def loaded():
    S.load_hdf5("m.h5", box := Box(None))
    return box.value


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "gzip", "shuffle": True, "fletcher32": True},
        {"compression": "gzip", "scaleoffset": 0},
        {"compression": "lzf", "maxshape": (None, None)},
        {"compression": "szip", "maxshape": (70, None)},
        {"fletcher32": True},
    ],
    ids=str,
)
def test_h5pys_filters_are_read(options):
    if options.get("compression", "gzip") not in h5py.filters.encode:
        pytest.skip("this h5py lacks it")
    values = np.full((70, 50), 7, np.int32)
    values[:20] = np.random.randint(-(2**31), 2**31, (20, 50), np.int32)  # which does not shrink
    values[20:40] = np.arange(50)
    with h5py.File("m.h5", "w", libver="latest") as file:
        data = file.create_dataset("value", (70, 50), "i4", chunks=(16, 16), fillvalue=7, **options)
        data[:40] = values[:40]  # the last chunks are never written
    with h5py.File("m.h5") as file:
        try:
            file["value"][()]
        except OSError:
            pytest.skip("this HDF5 cannot read what its own filter wrote")
    np.testing.assert_array_equal(loaded(), values)


def test_zeros_that_pass_the_ratio_with_scale_offset_load_into_a_model_of_their_size():
    zeros = np.zeros((2500, 2000), np.float32)
    with h5py.File("m.h5", "w") as file:
        file.create_dataset("0/W", data=zeros, compression="gzip", scaleoffset=2)
    model = ChainList(L.Linear(2000, 2500, nobias=True, initialW=1))
    S.load_hdf5("m.h5", model)
    assert not model[0].W.array.any()
    for inputs in None, 2:  # these vouch for no such size, so the file could claim any
        with pytest.raises(ValueError, match="1,100 times; with scale-offset, load it into"):
            S.load_hdf5("m.h5", ChainList(L.Linear(inputs, 2500, nobias=True)))


@pytest.mark.parametrize("length", [None, 4])
def test_h5pys_own_texts_are_read(length):
    with h5py.File("m.h5", "w") as file:
        texts = np.array(["é".encode(), b"abc"], h5py.string_dtype("utf-8", length))
        file.create_dataset("value", data=texts)
    assert loaded().tolist() == ["é", "abc"]


def test_a_dtype_of_objects_is_never_made_from_bytes():
    with h5py.File("m.h5", "w") as file:
        file["value"] = np.ones(8, np.uint8)
        file["value"].attrs["_lite_dtype"] = np.bytes_("'O'")
    with pytest.raises(ValueError, match="does not describe its bytes"):
        loaded()
