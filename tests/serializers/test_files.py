"""HDF5 files, and what all formats have in common: partial loads, and the disk."""

import io
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from chainerlite import Chain, DictSummary, Link, links as L, serializers
from chainerlite._io import files
from chainerlite.serializers import load_hdf5, load_npz, save_hdf5, save_npz
from tests.serializers.models import contents, make_model, used

each_format = pytest.mark.parametrize(
    ("save", "load"), [(save_npz, load_npz), (save_hdf5, load_hdf5)], ids=["npz", "hdf5"]
)


@pytest.mark.parametrize("file", [Path("model"), io.BytesIO()])
def test_a_round_trip(file):
    def make():
        model = make_model()
        model.add_link("lazy", L.Linear(2))
        model.add_link("hollow", Chain(inner=Chain()))
        for name, value in {"text": "", "flag": False, "rate": 0, "sizes": []}.items():
            model.add_persistent(name, value)
        return model

    source, target = used(make()), make()
    vars(source).update(text="é\0.", flag=True, rate=0.5, sizes=[1, 2])
    save_hdf5(file, source)
    load_hdf5(file, target, refuse_unused=True)
    assert repr(contents(target)) == repr(contents(source))
    with h5py.File(file) as root:  # as Chainer reads it
        assert (str(np.asarray(root["text"])), root["lazy/W"].shape) == ("é\0.", None)
        assert (list(root["hollow"]), root["c/W"].compression_opts) == (["inner"], 4)


def test_a_group_of_a_larger_file():
    with h5py.File("file", "w") as root:
        serializers.HDF5Serializer(root.create_group("run")).save(DictSummary() << {"a": 2})
        root["names"] = '["a"]'
        serializers.HDF5Deserializer(root["run"]).load(summary := DictSummary())
        assert summary.compute_mean() == {"a": 2}
        assert serializers.HDF5Deserializer(root)("names", "") == '["a"]'
        assert serializers.HDF5Deserializer(root, strict=False)["x"]["y"]("z", 5) == 5


def elsewhere(root):
    layout = h5py.VirtualLayout((4, 3), "f")
    layout[...] = h5py.VirtualSource("other", "c/W", (4, 3))
    root.create_virtual_dataset("c/W", layout)


def through_a_soft_link(root):
    root["door"] = h5py.ExternalLink("other", "/c")
    root["c/W"] = h5py.SoftLink("/door/W")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: None, "has no 'c/W'"),
        (lambda root: root.create_group("c/W"), "has no 'c/W'"),
        (lambda root: root.create_dataset("c/W", data=np.ones((1, 3))), r"needs shape \(4, 3\)"),
        (lambda root: root.create_dataset("c/W", (4, 3), h5py.string_dtype()), "needs float32"),
        (lambda root: root.create_dataset("c/W", (4, 3), h5py.ref_dtype), "got references"),
        (lambda root: root.create_dataset("c/W", (10**6, 10**6), "f", chunks=True), "less data"),
        (lambda root: root.update({"c/W": h5py.ExternalLink("other", "c/W")}), "link to 'other'"),
        (through_a_soft_link, "links are never followed"),
        (elsewhere, "lies in other files"),
        (lambda root: root.create_dataset("c/W", (4, 3), "f", external="other"), "in other files"),
    ],
)
def test_a_bad_entry_is_named_and_the_model_is_left_as_it_was(spoil, message):
    for name in "other", "bad":
        save_hdf5(name, used(make_model()))
    with h5py.File("bad", "a") as root:
        del root["c/W"]
        spoil(root)
    before = contents(model := make_model())
    with pytest.raises((KeyError, TypeError, ValueError), match=message) as failure:
        load_hdf5("bad", model)
    assert "'c/W'" in str(failure.value) and "'bad'" in str(failure.value)
    assert contents(model) == before


def test_damage_anywhere_in_an_hdf5_file_is_named_or_harmless():
    def make(text, number):
        link = L.Linear(3, 2, nobias=True)
        link.add_persistent("text", text)
        link.add_persistent("number", number)
        return link

    save_hdf5(file := io.BytesIO(), source := make("0.1", 7))
    data = file.getvalue()
    for i in [i for i, byte in enumerate(data) if byte]:
        before = contents(target := make("", 0))
        try:
            load_hdf5(io.BytesIO(data[:i] + bytes([data[i] ^ 0x81]) + data[i + 1 :]), target)
        except (KeyError, ValueError) as error:
            assert ("the file object" in str(error), contents(target)) == (True, before)
        else:
            assert contents(target) == contents(source)


@each_format
def test_a_file_that_is_cut_empty_foreign_or_absent_is_named(save, load):
    save("good", model := make_model())
    (save_hdf5 if save is save_npz else save_npz)("foreign", model)
    data = Path("good").read_bytes()
    for bad in b"", b"abc", data[:-1], data[: len(data) // 2], Path("foreign").read_bytes():
        Path("bad").write_bytes(bad)
        with pytest.raises(ValueError, match="'bad' is not a whole"):
            load("bad", model)
    with pytest.raises(FileNotFoundError, match="absent"):
        load("absent", model)


@each_format
def test_keys_that_do_not_match_can_be_listed_or_refused(save, load):
    save("lstm", L.NStepLSTM(1, 2, 2, 0))
    before = contents(gru := L.NStepGRU(1, 2, 2, 0))
    with pytest.raises(ValueError, match="'lstm' has keys that this NStepGRU does not use: 0/b6"):
        load("lstm", gru, refuse_unused=True)
    assert contents(gru) == before
    extra = ["0/b6", "0/b7", "0/w6", "0/w7"]
    assert load("lstm", gru, list_keys=True) == ([], extra)
    save("gru", gru)
    assert load("gru", L.NStepLSTM(1, 2, 2, 0), strict=False, list_keys=True).missing == extra
    with pytest.warns(UserWarning, match="nothing was loaded from 'gru': needs keys such as x/0"):
        assert load("gru", gru, path="x/", strict=False) is None


@each_format
@pytest.mark.parametrize(
    "make",
    [
        lambda n, size: L.Linear(n, size, nobias=True),
        lambda n, size: L.Convolution2D(n, 2, size, nobias=True),
        lambda n, size: L.Deconvolution2D(n, size, 1, nobias=True),
    ],
)
def test_a_lazy_layer_refuses_sizes_that_it_knows_to_be_wrong(save, load, make):
    save("layer", make(4, 3))
    load("layer", make(None, 3))
    with pytest.raises(ValueError, match=r"'W' from 'layer': needs shape \(.*None"):
        load("layer", make(None, 2))


def test_an_object_with_nothing_to_save_yet_can_load():
    class Late:
        def serialize(self, serializer):
            self.x = serializer("x", self.x if hasattr(serializer, "save") else None)

    save_npz("late", {"x": 3})
    load_npz("late", late := Late())
    assert late.x == 3


def test_damage_cannot_hide_the_last_entries_of_an_npz_file():
    save_npz(file := io.BytesIO(), L.Linear(1, 1))
    data = bytearray(file.getvalue())
    data[data.index(b"PK\x01\x02") + 33] = 1  # the length of the first entry's comment
    with pytest.raises(ValueError, match="not a whole npz file"):
        load_npz(io.BytesIO(data), L.Linear(1, 1), strict=False)


def test_pickles_are_stored_and_loaded_only_on_request():
    source, target = Link(), Link()
    source.add_persistent("table", {"a": 1})
    target.add_persistent("table", {})
    save_npz("link", source, allow_pickle=True)
    with pytest.raises(ValueError, match="never loaded without allow_pickle"):
        load_npz("link", target)
    load_npz("link", target, allow_pickle=True)
    assert target.table == {"a": 1}


def test_a_deserializer_on_numpys_file_reads_chainers_none():
    save_npz("model", make_model())
    with np.load("model") as file:
        serializers.NpzDeserializer(file).load(model := make_model())
    assert model.a.W.array is None


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a limit on the size of files")
@each_format
def test_a_disk_that_fills_leaves_the_old_file(save, load):
    import resource

    save("model", L.Linear(1, 1))
    Path("log").write_bytes(b"1" * 19_990)
    old, limits = Path("model").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large( at the key 'W')?: 'model'"):
            save("model", L.Linear(100, 100))
        with pytest.raises(OSError, match="too large: 'log'"):
            files.append("log", b"2" * 20)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (sorted(os.listdir()), Path("model").read_bytes()) == (["log", "model"], old)
    assert Path("log").read_bytes() == b"1" * 19_990


def test_only_the_leftovers_of_dead_writers_are_removed():
    code = (
        "import os; from chainerlite._io import files\n"
        "with files.replacing('a'), files.replacing_by_name('b'): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(os.listdir()) == 2
    Path(".mine.12345678.tmp").touch()
    with files.replacing("live") as file:
        files.remove_leftovers(".")
        file.write(b"whole")
    assert sorted(os.listdir()) == [".mine.12345678.tmp", "live"]


def test_a_write_survives_another_process_that_clears_leftovers(monkeypatch):
    claim = files.claim

    def cleared_just_before(path):
        monkeypatch.setattr(files, "claim", claim)
        files.remove_leftovers(".")
        return claim(path)

    monkeypatch.setattr(files, "claim", cleared_just_before)
    with files.replacing("shared") as file:
        file.write(b"whole")
    assert [path.read_bytes() for path in Path().iterdir()] == [b"whole"]
