"""Pretrained models from the hub give the outputs that they do in PyTorch."""

import importlib
import re
import runpy

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image
from sklearn.datasets import load_sample_image

import chainerlite as C
from chainerlite import links as L
from tests.programs.running import ROOT, run

# The warnings are the oracles' own.
pytestmark = [pytest.mark.hub, pytest.mark.filterwarnings("ignore")]


# From timm's names to those of the same layers in transformers' ResNet.
RENAMES = {
    r"^conv1": "resnet.embedder.embedder.convolution",
    r"^bn1": "resnet.embedder.embedder.normalization",
    r"^fc": "classifier.1",
    r"^layer(\d)": lambda found: f"resnet.encoder.stages.{int(found[1]) - 1}.layers",
    r"conv(\d)": lambda found: f"layer.{int(found[1]) - 1}.convolution",
    r"bn(\d)": lambda found: f"layer.{int(found[1]) - 1}.normalization",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
}


def resnet_in_pytorch(name, **settings):
    transformers = importlib.import_module("transformers")
    config = transformers.ResNetConfig(num_labels=1000, **settings)
    file = hf_hub_download(name, "model.safetensors")
    state = importlib.import_module("safetensors.torch").load_file(file)
    for pattern, new in RENAMES.items():
        state = {re.sub(pattern, new, key): value for key, value in state.items()}
    (model := transformers.ResNetForImageClassification(config)).load_state_dict(state)
    return model


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (
            L.ResNet18,
            {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic"},
        ),
        (L.ResNet50, {}),
    ],
)
def test_a_resnet_and_its_preprocessing(torch, kind, settings):
    ours, theirs = kind(), resnet_in_pytorch(f"timm/{kind.__name__.lower()}.a1_in1k", **settings)
    photos = [Image.fromarray(load_sample_image(name)) for name in ("china.jpg", "flower.jpg")]
    x = np.stack(list(map(ours.preprocessing(), photos)))
    middle = photos[0].resize((352, 235), Image.Resampling.BICUBIC).crop((64, 6, 288, 230))
    expected = (np.array(middle) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(x[0], expected.transpose(2, 0, 1), atol=1e-5)
    for train in False, True, False:  # the last has the running statistics that training left
        with C.using_config("train", train), torch.no_grad():
            expected = theirs.train(train)(torch.tensor(x)).logits
            np.testing.assert_allclose(ours(x).array, expected, rtol=0, atol=1e-3)
    np.testing.assert_allclose(C.Predictor(ours)(x), expected, rtol=0, atol=1e-3)


def test_distilgpt2(torch):
    transformers, name = importlib.import_module("transformers"), "distilbert/distilgpt2"
    theirs = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(prompt := "Every morning the baker opens", return_tensors="pt").input_ids
    ours = runpy.run_path(str(ROOT / "examples/continue_prompt.py"))["load"](name)
    expected = theirs(tokens).logits.detach()
    np.testing.assert_allclose(ours(tokens.numpy()).array, expected, rtol=0, atol=1e-3)
    printed = run("examples/continue_prompt.py", prompt, "--temperature", "0", "--tokens", "8")
    assert printed == tokenizer.decode(theirs.generate(tokens, max_new_tokens=8)[0]) + "\n"


def test_the_example_fine_tunes_and_exports():
    printed = run("examples/fine_tune_resnet.py", "--epoch", "3")
    scores = re.findall(r"^\d +\S+ +\S+ +(\S+) *$", printed.partition("precision")[2], re.M)
    assert len(scores) == 10
    assert np.mean(list(map(float, scores))) > 0.8
    x = np.random.randn(2, 3, 64, 64).astype("f")
    (y,) = onnxruntime.InferenceSession("result/model.onnx").run(None, {"x": x})
    np.testing.assert_allclose(y, C.Predictor(L.ResNet18("result/model.safetensors"))(x), atol=1e-3)
