"""A small file that would expand past a stated limit is refused before it takes the memory."""

import gzip
import io
import struct
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest

from chainerlite import links as L, nnp, serializers as S
from chainerlite.datasets import _sources, _standard
from chainerlite.serializers import _archive, _hdf5
from tests.memory import growth

MIB = 1 << 20
BOMB = 64 * MIB
NPZ = "S.load_npz('m', L.Linear(None, 2, True))"
HDF5 = "S.load_hdf5('m', L.Linear(None, 2, True))"
ANY = "S.HDF5Deserializer(h5py.File('m'))('W', None)"
NNP = "nnp.Nnp('m', options=nnp.Options(size_limit=1 << 24))"


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def zipped(name, data, method=zipfile.ZIP_DEFLATED, path="m"):
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr(name, data)


def bzip2():
    zipped("W.npy", npy(np.zeros((2, 3), "f")) + bytes(BOMB), zipfile.ZIP_BZIP2)


def long_header():
    zipped("W.npy", b"\x93NUMPY\2\0" + struct.pack("<I", BOMB) + b" " * BOMB)


def chunk(data, shape=(2, 3), **options):
    with h5py.File("m", "w") as file:
        dataset = file.create_dataset("W", (2, 3), "f", chunks=shape, maxshape=shape, **options)
        dataset.id.write_direct_chunk((0, 0), data)


def gzip_chunk():
    chunk(zlib.compress(bytes(BOMB)), compression="gzip")


def lzf_chunk():
    chunk(b"\0\0" + b"\xe0\xff\0" * 20_000, compression="lzf")


def short_chunk():
    chunk(zlib.compress(b"x"), compression="gzip")


def wide_chunk():
    chunk(zlib.compress(bytes(BOMB)), (2, BOMB // 8), compression="gzip")


def gzip_twice():
    twice = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    twice.set_deflate(4)
    chunk(zlib.compress(zlib.compress(bytes(BOMB))), compression="gzip", dcpl=twice)


def tiny_chunks():
    with h5py.File("m", "w") as file:
        file.create_dataset("W", (2, 50_000), "f", chunks=(1, 1))[0, 0] = 1


def padded_texts():
    with h5py.File("m", "w") as file:
        file["W"] = np.array([""] * 1000 + ["x" * 50_000], h5py.string_dtype())


def claimed_text():
    with h5py.File("m", "w") as file:
        file["W"] = "hello"
        start = file["W"].id.get_offset()
    with open("m", "r+b") as file:
        file.seek(start)
        file.write(struct.pack("<I", BOMB))


def nested(depth=101, name="a"):
    with h5py.File("m", "w") as group:
        for _ in range(depth):
            group = group.create_group(name)


def field(number, data):
    def varint(n):
        return bytes([n & 127 | 128]) + varint(n >> 7) if n > 127 else bytes([n])

    return varint(number << 3 | 2) + varint(len(data)) + data


def binary(data):
    return lambda: zipped("a.protobuf", data())


def text(data):
    return lambda: zipped("a.nntxt", data())


CASES = {
    "bzip2": (bzip2, NPZ, "stored or deflated, got bzip2"),
    "npy header": (long_header, NPZ, "header of up to 10,000 bytes"),
    "gzip chunk": (gzip_chunk, HDF5, "does not expand to the 24 bytes"),
    "lzf chunk": (lzf_chunk, NNP, "does not expand to the 24 bytes"),
    "short chunk": (short_chunk, HDF5, "does not expand to the 24 bytes"),
    "wide chunk": (wide_chunk, NNP, "size_limit"),
    "gzip twice": (gzip_twice, HDF5, r"got the filters [1, 1]"),
    "tiny chunks": (tiny_chunks, HDF5, "may expand 1,100 times"),
    "texts": (padded_texts, ANY, "1,100 times"),
    "claimed text": (claimed_text, ANY, "1,100 times"),
    "networks": (binary(lambda: field(100, b"") * MIB), NNP, "size_limit"),
    "functions": (binary(lambda: field(100, field(200, b"") * 100_000)), NNP, "size_limit"),
    "names": (binary(lambda: field(300, field(200, b"") * 4 * MIB)), NNP, "size_limit"),
    "sizes": (binary(lambda: field(200, field(20, field(1, bytes(6 * MIB))))), NNP, "size_limit"),
    "text functions": (text(lambda: "network{" + "function{}" * 99_999 + "}"), NNP, "size_limit"),
    "text list": (text(lambda: "network{function:[" + "<>," * 99_999 + "<>]}"), NNP, "size_limit"),
    "spaces": (text(lambda: " " * MIB), NNP, "size_limit"),
    "escapes": (text(lambda: 'version: "' + r"\na" * 500_000 + '"'), NNP, "size_limit"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_file_is_refused_before_it_expands(case):
    make, code, message = CASES[case]
    make()
    mebibytes, said = growth(code)
    assert message in said
    assert mebibytes < 32


def test_a_zip_that_numpy_opened_is_checked_too():
    zipped("W.npy", npy(np.zeros(3)), zipfile.ZIP_LZMA)
    with np.load("m") as npz, pytest.raises(ValueError, match="stored or deflated, got lzma"):
        S.NpzDeserializer(npz)


def test_members_may_not_share_their_bytes():
    with zipfile.ZipFile("m", "w") as archive:
        archive.writestr("W.npy", npy(np.zeros(1000)))
        archive.filelist *= 2
    for read in nnp.Nnp, lambda path: S.load_npz(path, L.Linear(2)):
        with pytest.raises(ValueError, match=r"'m'.*members overlap"):
            read("m")


def test_an_entry_that_is_read_directly_is_checked():
    zipped("W.npy", npy(np.zeros(3)).replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }"))
    with _archive.opened("m") as entries, pytest.raises(ValueError, match="holds less data"):
        entries["W"]


def test_datasets_with_no_data_share_one_allowance():
    with h5py.File("m", "w") as file:
        for name in "abc":
            file.create_dataset(name, (3 * MIB,), "f")
        with pytest.raises(ValueError, match="may expand 1,100 times"):
            dict(_hdf5.Reader(file))


@pytest.mark.parametrize("nesting", [{}, {"depth": 3, "name": "a" * 2000}])
def test_deep_groups_are_refused(nesting):
    nested(**nesting)
    for read in nnp.Nnp, lambda path: S.load_hdf5(path, L.Linear(2), strict=False):
        with pytest.raises(ValueError, match=r"'m'.*nested at most 100 deep"):
            read("m")


def test_what_is_too_deep_to_read_is_not_written():
    deepest, x = "a/" * 99 + "W", np.ones(2, "f")
    nnp.save_parameters("m.h5", {deepest: x})
    assert list(nnp.Nnp("m.h5").get_parameters()) == [deepest]
    with pytest.raises(nnp.NnpError, match=r"save as \.protobuf"):
        nnp.save_parameters("m.h5", {f"a/{deepest}": x})
    with pytest.raises(ValueError, match="nested at most 100 deep"):
        S.save_hdf5("m.h5", {f"a/{deepest}": x})


def test_a_group_that_holds_itself_is_read_once():
    with h5py.File("m.h5", "w") as file:
        file["a/W"] = np.ones(2, "f")
        file["a/again"], file["a/top"] = file["a"], file["/"]
    assert list(nnp.Nnp("m.h5").get_parameters()) == ["a/W"]


def test_values_that_nearly_fill_the_limit_are_read():
    nnp.save_parameters("m.protobuf", {"W": np.ones(250_000, "f")})
    archive = nnp.Nnp("m.protobuf", options=nnp.Options(size_limit=MIB))
    assert archive.get_parameters()["W"].array.sum() == 250_000


def test_a_protobuf_too_large_to_read_is_not_written():
    Path("m.protobuf").write_bytes(b"old")
    parameters = dict.fromkeys(map(str, range(512)), np.zeros(MIB, "f"))
    with pytest.raises(nnp.NnpError, match=r"'m\.protobuf'.*up to 2,147,483,647 bytes.*\.h5"):
        nnp.save_parameters("m.protobuf", parameters)
    assert Path("m.protobuf").read_bytes() == b"old"


def test_the_files_of_a_dataset_are_bounded(monkeypatch):
    monkeypatch.setattr(_sources.Source, "path", lambda source, name: "m")
    monkeypatch.setattr(_sources.Source, "fetch", lambda source, name: "m")
    monkeypatch.setattr(_standard, "_LARGEST_FILE", MIB)
    zipped("x.npy", npy(np.zeros(3)), zipfile.ZIP_BZIP2)
    with pytest.raises(ValueError, match="stored or deflated"):
        _sources.PTB.arrays("train.npz", ["x"], list)
    Path("m").write_bytes(gzip.compress(bytes(2 * MIB)))
    with pytest.raises(ValueError, match="cannot use m: it expands to over"):
        _standard._read_idx(_sources.MNIST, "m", ())
    with pytest.raises(ValueError, match="cannot use m: it expands to over"):
        _standard._read_cifar(_sources.CIFAR10, 10)
