"""Runs the example of a hand-written loop in this process."""

import re
import runpy
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_loop.py"


def run(monkeypatch, out, options):
    """Returns the script's names and its last accuracy."""
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "--out", out, *options.split()])
    names = runpy.run_path(str(EXAMPLE), run_name="__main__")
    (log,) = Path(out).glob("train-*.txt")
    return names, float(re.findall(r"other faded digits: (.*)", log.read_text())[-1])
