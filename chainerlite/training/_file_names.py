"""Finds the files that a pattern of names could have produced."""

from __future__ import annotations

import glob
import os
import re
import string
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chainerlite.training._trainer import Trainer

_FORMATTER = string.Formatter()
# The fields that grow with a run, the most telling first, and their types.
_PROGRESS = {
    ".updater.iteration": int,
    ".updater.epoch_detail": float,
    ".updater.epoch": int,
    ".elapsed_time": float,
}


class Pattern:
    """A file name such as ``snapshot_iter_{.updater.iteration}``, whose fields are a trainer's."""

    def __init__(self, text: str, trainer: Trainer) -> None:
        self._numbers: list[tuple[str, str]] = []  # the field and its format, for each group
        self._regex = self._glob = ""
        for literal, field, spec, conversion in _FORMATTER.parse(text):
            if field is not None:
                field = field.removeprefix("0")
                if isinstance(value := _value_of(field, trainer), str | os.PathLike):
                    literal += format(_FORMATTER.convert_field(value, conversion), spec or "")
                    field = None
            self._regex += re.escape(literal.replace(os.sep, "/"))
            self._glob += glob.escape(literal)
            if field is not None:
                self._numbers.append((field, "" if conversion else spec or ""))
                self._regex += r"( *[-+]?(?:\d[\d,_]*(?:\.\d+)?(?:[eE][-+]?\d+)?%?|nan|inf) *?)"
                self._glob += "*"

    def progress(self, name: str) -> tuple[float, ...] | None:
        """Returns the counters in a name, or None if the pattern could not have produced it."""
        if not (match := re.fullmatch(self._regex, name.replace(os.sep, "/"), re.ASCII)):
            return None
        found = {}
        for (field, spec), text in zip(self._numbers, match.groups(), strict=True):
            kinds = [_PROGRESS[field]] if field in _PROGRESS else [int, float]
            numbers = [n for kind in kinds if (n := _read(kind, text, spec)) is not None]
            if not numbers or (field in _PROGRESS and not numbers[0] >= 0):
                return None
            found[field] = numbers[0]
        return tuple(found[field] for field in _PROGRESS if field in found)

    def iteration_in(self, name: str) -> float | None:
        has_one = ".updater.iteration" in dict(self._numbers)
        return progress[0] if has_one and (progress := self.progress(name)) else None

    def reads_back(self, name: str, trainer: Trainer) -> bool:
        """Says whether the name that was just made for this trainer is understood."""
        return self.progress(name) is not None and (
            self.iteration_in(name) in (None, trainer.updater.iteration)
        )

    def files_in(self, folder: Any) -> list[str]:
        names = glob.glob(self._glob, root_dir=folder)
        matching = (name for name in names if self.progress(name) is not None)
        return [name for name in matching if os.path.isfile(os.path.join(folder, name))]


def literally(name: Any) -> str:
    """Returns the pattern of just that name."""
    return os.fspath(name).replace("{", "{{").replace("}", "}}")


def _value_of(field: str, trainer: Trainer) -> Any:
    try:
        return _FORMATTER.get_field(f"0{field}", [trainer], {})[0]
    except (AttributeError, LookupError, RuntimeError):  # such as a value not yet observed
        return None


def _read(kind: type, text: str, spec: str) -> Any:
    """Returns the number that is formatted as exactly this text, or None."""
    try:
        number = float(text.replace(",", "").removesuffix("%")) / (100 if "%" in text else 1)
        return number if format(kind(number), spec) == text else None
    except (OverflowError, ValueError):
        return None
