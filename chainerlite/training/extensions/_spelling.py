"""The warning for a key that an extension asks for and that is nearly one which was reported."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection

_ALIKE = 0.8


def warn_of_misspelt(extension: object, wanted: Collection[str], found: Collection[str]) -> None:
    """A key that is merely absent passes, since it may be reported less often than the others."""
    spare = [key for key in found if key not in wanted]
    for key in wanted:
        if key not in found and (near := [other for other in spare if _is_slip(key, other)]):
            warnings.warn(
                f"{type(extension).__name__}: nothing was reported as {key!r}; "
                f"did you mean {min(near, key=len)!r}?",
                stacklevel=1,
            )


def _is_slip(key: str, other: str) -> bool:
    """Says whether ``key`` is ``other`` without its first part, or with one part mistyped."""
    import difflib

    ours, theirs = (str(each).lower().split("/") for each in (key, other))
    if len(ours) != len(theirs):
        return ours == theirs[1:] and len(ours) == 1
    differing = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    if len(differing) != 1:
        return not differing
    a, b = differing[0]
    if _stem(a) == _stem(b):  # such as validation_1 and validation, or loss_g and loss_d
        return False
    return b.startswith(a) or difflib.SequenceMatcher(None, a, b).ratio() >= _ALIKE


def _stem(part: str) -> str:
    return re.sub(r"_.$|_?\d+$", "", part)
