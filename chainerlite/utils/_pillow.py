"""Pillow, which is an extra and is imported at first use."""

from __future__ import annotations

import importlib.util
from typing import Any


def has_pillow() -> bool:
    return importlib.util.find_spec("PIL") is not None


def image_module(purpose: str) -> Any:
    """Returns ``PIL.Image``, or says what to install."""
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError(f"{purpose} needs Pillow: pip install pillow") from error
    return Image
