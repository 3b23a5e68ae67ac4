"""What all the pictures share. matplotlib is imported when the first is drawn."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

from chainerlite._io.files import replacing
from chainerlite._io.optional import is_installed, missing, needing

_SUFFIXES = ".png", ".svg", ".pdf", ".jpg", ".jpeg"


def expect_picture(flag: str, path: str) -> None:
    """Checks that it can be drawn, before any work is done."""
    if not is_installed("matplotlib"):
        raise missing("drawing", "matplotlib")
    if os.path.splitext(path)[1].lower() not in _SUFFIXES:
        raise ValueError(f"{flag} must end in {' or '.join(_SUFFIXES)}, got {path!r}")


def new_figure(width: float, height: float) -> Any:
    """Not through pyplot, which would pick a window system and keep the figure alive."""
    with needing("drawing", "matplotlib"):
        from matplotlib.figure import Figure
    return Figure((width, height), layout="constrained")


def save_figure(figure: Any, path: Any) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=os.path.splitext(path)[1][1:] or "png")


def draw_band(axes: Any, line: Any, points: Iterable[Sequence[float]]) -> None:
    """Shades one deviation on each side of a line, given (x, mean, deviation) for its points."""
    if edges := [(x, mean - std, mean + std) for x, mean, std in points]:
        axes.fill_between(*zip(*edges, strict=True), color=line.get_color(), alpha=0.2, linewidth=0)


def add_legend(owner: Any, entries: Sequence[tuple[str, Any]], **options: Any) -> Any:
    """Takes (label, handle) pairs. Left to itself, a legend drops _key and typesets $key$."""
    legend = owner.legend([handle for _, handle in entries], ["key"] * len(entries), **options)
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False)
    return legend
