"""Logs to draw, and what a figure of them shows."""

from pathlib import Path

from chainerlite.training.extensions._log_files import FORMATS

ENTRIES = [
    {"loss": 0.5, "loss.std": 0.25, "epoch": 1, "iteration": 10, "note": "warm, up"},
    {"loss": 0.25, "loss.std": 0.125, "epoch": 2, "iteration": 20, "-late": 3},
]


def save(path, entries=ENTRIES, format="json"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    FORMATS[format](strict_json=False).write(path, entries)


def names(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]
