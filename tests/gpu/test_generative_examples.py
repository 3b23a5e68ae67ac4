"""The VAE and the GAN on a GPU, against the host."""

import json
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("script", "key"), [("train_vae.py", "main/loss"), ("train_gan.py", "discriminator/loss")]
)
def test_an_epoch_gives_about_the_hosts_loss_and_a_picture(gpu, monkeypatch, script, key):
    losses = []
    for out, device in ("host", -1), ("gpu", int(gpu)):
        options = f"--epoch 1 --batchsize 400 --out {out} --device {device}"
        monkeypatch.setattr(sys, "argv", [script, *options.split()])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        losses.append(json.loads(Path(out, "log").read_text())[-1][key])
    assert losses[1] == pytest.approx(losses[0], rel=0.05)
    assert Path("gpu/samples.png").stat().st_size
