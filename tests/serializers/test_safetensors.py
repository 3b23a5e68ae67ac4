"""safetensors files, our own and those with another library's names."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import chainerlite as C
from chainerlite import links as L, serializers as S, training
from chainerlite.training import extensions as E


def net():
    return C.Sequential(L.Linear(3, 4), L.BatchNormalization(4), L.Linear(2))


def contents(obj):
    return {key: value.tolist() for key, value in S.serialize(obj).items()}


def write_raw(dtype, data, shape=(1, 2)):
    header = json.dumps({"W": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}})
    Path("a").write_bytes(len(header).to_bytes(8, "little") + header.encode() + data)


@pytest.mark.parametrize("file", ["a", Path("a"), io.BytesIO()], ids=type)
def test_a_model_comes_back_with_its_strided_and_its_shapeless_weights(file):
    saved, loaded = net(), net()
    saved[0].W.array = np.asfortranarray(saved[0].W.array)
    S.save_safetensors(file, saved)
    getattr(file, "seek", int)(0)
    S.load_safetensors(file, loaded)
    assert contents(loaded) == contents(saved)
    assert loaded[2].W.array is None


def test_a_trainer_resumes_from_snapshots_in_this_format():
    def run(length, out):
        np.random.seed(0)
        data = C.datasets.TupleDataset(np.random.randn(9, 3).astype("f"), np.arange(9) % 2)
        optimizer = C.optimizers.Adam().setup(model := L.Classifier(net()))
        updater = training.StandardUpdater(C.iterators.SerialIterator(data, 4), optimizer)
        trainer = training.Trainer(updater, (length, "iteration"), out)
        trainer.extend(log := E.LogReport())
        trainer.extend(E.snapshot(S.save_safetensors, autoload=True), trigger=(1, "iteration"))
        steps = []
        trainer.extend(steps.append, name="count")
        trainer.run()
        return len(steps), contents(model), [entry["main/loss"] for entry in log.log]

    run(4, "broken")
    assert run(9, "broken") == (5, *run(9, "whole")[1:])
    assert "updater/iteration" in load_file("broken/snapshot_iter_4")


def test_names_a_prefix_and_a_conversion():
    W = np.arange(6, dtype="f").reshape(3, 2)
    save_file({"body.kernel": W, "body.b": np.ones(2), "head.W": W}, "a")
    options = {"names": {"W": "kernel"}, "convert": lambda key, array: array.T}
    S.load_safetensors("a", link := L.Linear(2), "body.", **options)
    assert contents(link) == {"W": W.T.tolist(), "b": [1, 1]}
    assert link.b.dtype == "f"
    with pytest.raises(ValueError, match=r"'body.kernel' as 'W' from 'a': needs shape \(2, 3\)"):
        S.load_safetensors("a", L.Linear(3, 2), "body.", names={"W": "kernel"})


def test_every_missing_and_unused_key_is_named_and_nothing_changes():
    S.save_safetensors("a", net(), names=S.pytorch_names)
    arrays = load_file("a") | {"1.num_batches_tracked": np.array(5), "extra": np.ones(1)}
    del arrays["0.bias"], arrays["1.running_var"]
    save_file(arrays, "a")
    before, options = contents(model := net()), {"names": S.pytorch_names}
    with pytest.raises(KeyError, match=r"'a' lacks '0.bias', '1.running_var', and .* for 'extra';"):
        S.load_safetensors("a", model, **options)
    with pytest.raises(ValueError, match="'a' has no place here for 'extra';"):
        S.load_safetensors("a", model, ignore_names=["0/b", "1.running_var", "0/W"], **options)
    with pytest.raises(KeyError, match=r"serializers\.pytorch_names"):
        S.load_safetensors("a", model)
    assert contents(model) == before
    keys = S.load_safetensors("a", model, strict=False, list_keys=True, **options)
    assert keys == (["0.bias", "1.running_var"], ["extra"])
    assert np.array_equal(model[0].W.array, arrays["0.weight"])


def test_bfloat16_is_widened_and_narrower_floats_are_refused():
    write_raw("BF16", bytes([0xC0, 0x3F, 0x7F, 0xFF]))
    S.load_safetensors("a", link := L.Linear(2, 1, nobias=True))
    assert link.W.array.tolist() == [[1.5, -(2.0**127) * (2 - 2**-7)]]
    write_raw("F8_E4M3", b"ab")
    with pytest.raises(TypeError, match=r"'W' from 'a': .* got F8_E4M3"):
        S.load_safetensors("a", link)


def test_a_damaged_or_other_file_is_named():
    S.save_safetensors("whole", net())
    for size in 0, 5, 40, os.path.getsize("whole") - 1:
        Path("a").write_bytes(Path("whole").read_bytes()[:size])
        with pytest.raises(ValueError, match="'a' is not a whole safetensors file"):
            S.load_safetensors("a", net())
    write_raw("F32", b"abcd", (2**40, 2**20))
    with pytest.raises(ValueError, match="'a' is not a whole safetensors file"):
        S.load_safetensors("a", net())
    S.save_npz("a", net())
    with pytest.raises(ValueError, match="it is a zip, so use load_npz"):
        S.load_safetensors("a", net())


def test_a_save_that_is_refused_leaves_the_old_file():
    Path("a").write_text("old")
    with pytest.raises(ValueError, match="names gives 'x' for"):
        S.save_safetensors("a", net(), names=lambda key: "x")
    with pytest.raises(TypeError, match="'x' must hold numbers or text, got object"):
        S.save_safetensors("a", {"x": np.array([{}])})
    assert (os.listdir(), Path("a").read_text()) == (["a"], "old")


def test_with_names_a_sequentials_layers_go_by_their_indexes():
    def deep():
        inner = C.Sequential(*[L.Linear(1, 1) for _ in range(4)])
        return C.Sequential(L.Linear(1, 1), abs, L.Linear(1, 1), inner)

    saved, loaded, other = deep(), deep(), deep()
    S.save_safetensors("a", saved, names=S.pytorch_names)
    links = {"0": saved[0], "2": saved[2]} | {f"3.{i}": link for i, link in enumerate(saved[3])}
    weights = {key: W.item() for key, W in load_file("a").items() if "bias" not in key}
    assert weights == {f"{name}.weight": link.W.item() for name, link in links.items()}
    S.load_safetensors("a", loaded, names=S.pytorch_names)
    S.save_safetensors("own", saved)
    S.load_safetensors("own", other, names={})
    assert contents(loaded) == contents(other) == contents(saved)


@pytest.mark.parametrize(
    "text", ["{", "{}", "[" * 10**5, json.dumps(["x" * 10**5] + [""] * 10**5)], ids=len
)
def test_text_that_is_damaged_or_would_swell_is_refused(text):
    save_file({"W/_lite_json": np.frombuffer(text.encode(), "u1")}, "a")
    with pytest.raises(ValueError, match="cannot load 'W' from 'a'"):
        S.load_safetensors("a", L.Linear(1))
