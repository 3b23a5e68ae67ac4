"""A short run of the VAE and of the GAN learns, and leaves a picture of its samples."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from sklearn.datasets import load_digits

from chainerlite import serializers

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, "--out", "out", *arguments])
        names = runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return names, json.loads(Path("out/log").read_text())

    return run


def assert_the_samples_vary_about_the_mean_digit():
    ink = 1 - imread("out/samples.png")[::5, ::5, 0]
    samples = ink.reshape(8, 10, 12, 10)[:, 1:-1, :, 1:-1].swapaxes(1, 2).reshape(96, 64)
    assert np.corrcoef(samples.mean(0), load_digits().data.mean(0))[0, 1] > 0.9
    assert samples.std(0).mean() > 0.05


def test_the_vae(run):
    names, log = run("train_vae.py", "--epoch", "8")
    assert log[-1]["validation/main/loss"] < log[0]["validation/main/loss"] - 2
    assert_the_samples_vary_about_the_mean_digit()
    serializers.load_npz("out/model.npz", names["VAE"]())


def test_the_gan(run):
    names, log = run("train_gan.py", "--epoch", "6")
    assert 0 < log[-1]["discriminator/loss"] < 2 * np.log(2)  # better than guessing
    assert log[-1]["generator/loss"] > 0
    assert_the_samples_vary_about_the_mean_digit()
    serializers.load_npz("out/generator.npz", names["Generator"]())
