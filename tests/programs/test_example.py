"""The example of a hand-written loop adapts, and leaves its log and its weights."""

import re
import runpy
import sys
from pathlib import Path

from chainerlite import serializers

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_loop.py"


def run(monkeypatch, out, options):
    """Returns the script's names and its last accuracy."""
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "--out", out, *options.split()])
    names = runpy.run_path(str(EXAMPLE), run_name="__main__")
    (log,) = Path(out).glob("train-*.txt")
    return names, float(re.findall(r"other faded digits: (.*)", log.read_text())[-1])


def test_adaptation_helps_on_the_faded_digits(monkeypatch):
    names, adapted = run(monkeypatch, "with", "--epoch 2")
    _, plain = run(monkeypatch, "without", "--epoch 2 --trade-off 0")
    assert adapted > max(0.6, plain + 0.15)
    serializers.load_npz("with/checkpoints/latest.npz", names["Network"]())
