"""The warning for a key that an extension asks for and that is nearly one which was reported."""

from __future__ import annotations

import bisect
import re
import warnings
from collections.abc import Collection

_ALIKE = 0.8
_REACH = 12  # keys on each side
_FEW = 4 * _REACH


def warn_of_misspelt(extension: object, wanted: Collection[str], found: Collection[str]) -> None:
    """A key that is merely absent passes, since it may be reported less often than the others."""
    absent = dict.fromkeys(wanted)
    spare = [key for key in found if key not in absent]
    for key in found:
        absent.pop(key, None)
    orders = [_Order(spare, step) for step in (1, -1)] if absent and len(spare) > _FEW else []
    for key in absent:
        # A slip leaves the start or the end of a key, so what was meant sorts near it in one order.
        others = [other for order in orders for other in order.around(key)] or spare
        if near := [other for other in others if _is_slip(key, other)]:
            warnings.warn(
                f"{type(extension).__name__}: nothing was reported as {key!r}; "
                f"did you mean {min(near, key=len)!r}?",
                stacklevel=1,
            )


class _Order:
    """Keys sorted by their letters, which are read backward if ``step`` is -1."""

    def __init__(self, keys: list[str], step: int) -> None:
        self._letters = lambda key: str(key).lower()[::step]
        self._keys = sorted(keys, key=self._letters)

    def around(self, key: str) -> list[str]:
        at = bisect.bisect(self._keys, self._letters(key), key=self._letters)
        return self._keys[max(at - _REACH, 0) : at + _REACH]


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
    match = difflib.SequenceMatcher(None, a, b)
    return b.startswith(a) or (match.quick_ratio() >= _ALIKE and match.ratio() >= _ALIKE)


def _stem(part: str) -> str:
    return re.sub(r"_.$|_?\d+$", "", part)
