"""npz files: whole on disk, never unpickled, and loaded completely or not at all."""

import io
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from chainerlite import DictSummary, Link, functions as F, links as L, optimizers
from chainerlite.serializers import _archive, load_npz, save_npz
from tests.serializers.models import X, contents, make_model, used

DATA = Path(__file__).parents[1] / "data"


@pytest.mark.parametrize("compression", [True, False])
def test_a_round_trip_fills_lazy_parameters_and_uses_the_name_as_given(compression):
    source, target = used(make_model()), make_model()
    array = target.c.W.array
    save_npz(Path("model"), source, compression)
    load_npz("model", target)
    assert contents(target) == contents(source)
    assert (os.listdir(), type(target.b.N), target.c.W.array is array) == (["model"], int, True)


def test_a_parameter_with_no_shape_is_saved_as_chainer_reads_it():
    save_npz("model", make_model())
    load_npz("model", target := make_model())
    assert target.a.W.array is None
    with np.load("model", allow_pickle=True) as saved:
        assert saved["a/W"][()] is None


def test_chainers_file_loads():
    load_npz(DATA / "chainer-7.8.1.npz", model := make_model())
    assert (model.a.W.array, model.b.N, model.c.W.array[1].tolist()) == (None, 7, [3, 4, 5])


def test_summaries_stored_by_the_first_release_load():
    load_npz(DATA / "summary-0.1.npz", loaded := DictSummary())
    for table in loaded, pickle.loads((DATA / "summary-0.1.pickle").read_bytes()):
        summary = (table << {"loss": 2000.0})["loss"]
        assert (summary.count, summary.weight, summary.min, summary.max) == (1102, 1101.5, -4, 2000)
        assert summary.sum == sum(range(1100)) - 2 + 2000


def test_a_part_of_a_file_can_be_chosen():
    source, target = L.Classifier(used(make_model())), make_model()
    before = target.c.W.array.copy()
    target.add_link("extra", L.Linear(1, 1))
    save_npz("model", source)
    load_npz("model", target, "predictor/", strict=False, ignore_names=lambda key: "/c/" in key)
    np.testing.assert_array_equal(target.a.W.array, source.predictor.a.W.array)
    np.testing.assert_array_equal(target.c.W.array, before)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize(
    ("entry", "kind", "message"),
    [
        (None, KeyError, "'bad.npz' has no 'c/W'"),
        (np.ones((1, 3)), ValueError, r"'c/W' from 'bad.npz': needs shape \(4, 3\), got \(1, 3\)"),
        (np.full((4, 3), "x"), TypeError, "'c/W' from 'bad.npz'"),
        (np.array(Trap()), ValueError, "'c/W' from 'bad.npz': .* never loaded"),
    ],
)
def test_a_bad_entry_is_named_and_the_model_is_left_as_it_was(entry, kind, message):
    entries = {**contents(used(make_model())), "c/W": entry}
    np.savez("bad.npz", **{key: value for key, value in entries.items() if value is not None})
    before = contents(model := make_model())
    with pytest.raises(kind, match=message):
        load_npz("bad.npz", model)
    assert contents(model) == before
    assert not os.path.exists("sprung")


def test_a_failed_load_leaves_an_optimizer_as_it_was():
    trained = optimizers.Adam().setup(L.Linear(3, 2))
    trained.update(lambda: F.sum(trained.target(X)))
    save_npz("state", {k: v for k, v in contents(trained).items() if k != "b/v"})
    before = contents(fresh := optimizers.Adam().setup(L.Linear(3, 2)))
    with pytest.raises(KeyError, match="b/v"):
        load_npz("state", fresh)
    assert contents(fresh) == before


def test_damage_anywhere_in_a_file_is_named_or_harmless():
    save_npz("good", source := L.Linear(3, 2))
    data = Path("good").read_bytes()
    flipped = [data[:i] + bytes([data[i] ^ 0x81]) + data[i + 1 :] for i in range(len(data))]
    for bad in [b"", b"abc", data[:-30], *flipped]:
        Path("bad").write_bytes(bad)
        before = contents(target := L.Linear(3, 2))
        try:
            load_npz("bad", target)
        except (KeyError, ValueError) as error:
            assert "'bad'" in str(error)
            assert contents(target) == before
        else:
            assert contents(target) == contents(source)


def test_a_huge_declared_size_is_refused_without_allocating_it():
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive, archive.open("W.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(entry, header)
    with pytest.raises(ValueError, match=r"'W' .* less data than its shape"):
        load_npz(file, L.Linear(2))


def test_a_failed_save_leaves_the_old_file_and_nothing_else(monkeypatch):
    def fill_the_disk(file, *args):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    Path("model").write_text("old")
    monkeypatch.setattr(_archive, "write", fill_the_disk)
    with pytest.raises(OSError, match="No space left on device: 'model'"):
        save_npz("model", make_model())
    assert (os.listdir(), Path("model").read_text()) == (["model"], "old")


def test_misuse_is_named():
    link = Link()
    link.add_persistent("table", {"a": 1})
    with pytest.raises(TypeError, match="'table' must hold numbers or text"):
        save_npz("model", link)
    with pytest.raises(TypeError, match="needs a file and then an object"):
        save_npz(link, "model")
    with pytest.raises(FileNotFoundError, match="'nowhere/model'"):
        save_npz("nowhere/model", Link())


def test_optimizer_state_of_another_shape_is_refused():
    trained = optimizers.MomentumSGD().setup(L.Linear(3, 2))
    trained.update(lambda: F.sum(trained.target(X)))
    save_npz("state", trained)
    with pytest.raises(ValueError, match=r"'W/v' from 'state': needs shape \(2, 4\), got \(2, 3\)"):
        load_npz("state", optimizers.MomentumSGD().setup(L.Linear(4, 2)))


def test_persistent_values_keep_their_types():
    values = {"sizes": [1, 2], "pair": (0.5, 2.0), "text": "é", "flag": True, "rate": 0.25}
    source, target = Link(), Link()
    for name, value in values.items():
        source.add_persistent(name, value)
        target.add_persistent(name, type(value)())
    save_npz("link", source)
    load_npz("link", target)
    assert repr({name: getattr(target, name) for name in values}) == repr(values)


def test_an_array_of_nones_is_not_taken_for_a_parameter_with_no_shape():
    with pytest.raises(TypeError, match="'x' must hold numbers or text"):
        save_npz("saved", {"x": np.array([None])})


def test_an_object_that_cannot_be_saved_before_its_first_load_is_still_rolled_back():
    class Late(Link):
        table, note = None, "kept"

        def serialize(self, serializer):
            self.N = serializer("N", self.N)
            self.table = serializer("table", self.table if self.table is not None else self.make())
            self.note = serializer("note", self.note)

        def make(self):
            if not self.N:
                raise RuntimeError("the size is not known yet")
            return np.zeros(self.N)

    late = Late()
    late.N, late.table = 0, None
    save_npz("saved", {"N": 2, "table": np.ones(3)})
    with pytest.raises(ValueError, match="table"):
        load_npz("saved", late)
    assert (late.N, late.table, late.note) == (0, None, "kept")
