"""The ResNets in timm's layout, on files made here. tests/pytorch has them beside the real ones."""

import json
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

from chainerlite import links as L, serializers as S, transforms as T
from tests.programs.running import ROOT, run

X = np.random.default_rng(0).normal(size=(2, 3, 40, 40)).astype("f")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("model"), L.ResNet18(None, 5)
    S.save_safetensors(folder / "model.safetensors", model, names=S.pytorch_names)
    config = {"input_size": [3, 20, 20], "crop_pct": 0.5, "mean": [0.5] * 3, "tag": "other"}
    (folder / "config.json").write_text(json.dumps({"pretrained_cfg": config}))
    return folder, model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "count"),
    [(L.ResNet18, 11_689_512), (L.ResNet34, 21_797_672), (L.ResNet50, 25_557_032)],
)
def test_the_published_number_of_weights(kind, count):
    assert kind(None).count_params() == count


def test_a_name_is_asked_of_the_hub_and_brings_its_preprocessing(saved, monkeypatch):
    asked = []
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda name, file: asked.append(name) or saved[0] / file
    )
    model = L.ResNet18()
    assert set(asked) == {"timm/resnet18.a1_in1k"}
    assert np.array_equal(model(X).array, saved[1](X).array)
    assert list(model.preprocessing())[:2] == [T.Resize(40), T.CenterCrop(20)]
    x, label = model.preprocessing(True, 8)((np.full((3, 9, 30), 127.5), 7))
    assert (x.shape, label, abs(x).max() < 1e-5) == ((3, 8, 8), 7, True)
    with pytest.raises(FileNotFoundError):
        L.ResNet18("result/model.npz")
    assert len(asked) == 2


@pytest.mark.slow
def test_other_classes_get_a_new_last_layer_and_its_own_files_load(saved):
    model = L.ResNet18(saved[0], 3)
    assert model.fc.W.shape == (3, 512) and model.fc.W.array.any()
    assert np.array_equal(model.features(X).array, saved[1].features(X).array)
    for save in S.save_safetensors, S.save_hdf5:
        save("a", model)
        assert np.array_equal(L.ResNet18("a", 3)(X).array, model(X).array)


@pytest.mark.slow
def test_weights_of_another_network_are_refused(saved):
    with pytest.raises(KeyError, match=r"lacks 'layer1\.2\.bn1\.bias'"):
        L.ResNet34(saved[0])
    S.save_safetensors("deeper", L.ResNet34(None, 2))
    with pytest.raises(ValueError, match="does not use: layer1/"):
        L.ResNet18("deeper")
    S.save_npz("a", L.Linear(2, 2))
    with pytest.raises(ValueError, match=r"'a' needs the key 'fc\.bias'"):
        L.ResNet18("a")


@pytest.mark.parametrize("text", ["{", "[]", '{"pretrained_cfg": {"crop_pct": 0}}'])
def test_a_bad_description_is_named(text):
    Path("config.json").write_text(text)
    with pytest.raises(ValueError, match=r"config\.json needs timm's pretrained_cfg"):
        L.ResNet18(".")


@pytest.mark.slow
def test_the_example_is_short_and_takes_weights_from_a_file(saved):
    assert len((ROOT / "examples/fine_tune_resnet.py").read_text().splitlines()) < 60
    run("examples/fine_tune_resnet.py", "--weights", saved[0], "--size", "16", "--epoch", "1")
    assert L.ResNet18("result/model.safetensors").fc.out_size == 10
