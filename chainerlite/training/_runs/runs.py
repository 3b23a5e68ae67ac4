"""Runs, some logs to compare: their keys, their names and their groups."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Sequence
from pathlib import Path

from chainerlite.training._runs.logs import Log
from chainerlite.training._statistics import STATISTICS
from chainerlite.training.extensions._log_report import PROGRESS_KEYS

_DETAILS = r"\.(micro|macro|weighted)_|_by_class/"
_SEED = (
    r"(?i)[-_.,= ]?(?<![a-z])seed[-_=: ]?\d+|[-_](run|trial|rep)[-_]?\d+$"
    r"|(^|/)(run|trial|rep|s)?[-_]?\d+$"
)

Group = tuple[str, list[Log]]  # a name, and one run or the seeds of one setting


class Runs:
    """The logs of some files or folders.

    Args:
        x_keys: ``x_key`` is the first of these that all the logs have.
        labels: A name for each run, in place of its path.
        is_grouped: Runs go together that have one label, or differ only in their seed.
    """

    def __init__(
        self, paths: list[str], x_keys: Sequence[str], labels: list[str] | None, is_grouped: bool
    ) -> None:
        if labels and len(labels) != len(paths):
            raise ValueError(f"needs a --label for each of {len(paths)} runs, got {len(labels)}")
        self._labels, self.is_grouped = labels, is_grouped
        self.logs = logs = [Log(path, dict.fromkeys([*x_keys, *PROGRESS_KEYS])) for path in paths]
        self.x_key = key = next((k for k in x_keys if all(x.spelling(k) for x in logs)), x_keys[0])
        for log in logs:
            if not log.points(key):
                among = _among(log.numeric_keys())
                raise ValueError(f"{log}: --x-key must be {among}, got {key!r}")

    def groups(self) -> list[Group]:
        logs, names = self.logs, self._labels or _names(self.logs)
        if not self.is_grouped:
            return [(name, [log]) for name, log in zip(names, logs, strict=True)]
        if len({log.path.resolve() for log in logs}) < len(logs):
            raise ValueError("--group needs each run once, got one twice")
        groups: dict[str, list[Log]] = {}
        for name, log in zip(names, logs, strict=True):
            setting = name if self._labels else re.sub(_SEED, "", name).strip("-_.,/ ") or "all"
            groups.setdefault(setting, []).append(log)
        if len(groups) == len(logs):
            raise ValueError(
                "--group needs runs whose names differ only in a seed, as adam_seed0 and "
                f"adam_seed1 or adam/0 and adam/1 do, got {', '.join(names[:4])}; or give such "
                "runs the same --label"
            )
        return list(groups.items())

    def chosen_keys(self, patterns: list[str], flag: str = "--key") -> list[str]:
        known, chosen = _all_keys(self.logs), []
        for pattern in patterns:
            glob = pattern.casefold().replace("[", "[[]")  # a key may be "loss[0]"
            alike = [key for key in known if fnmatch.fnmatchcase(key.casefold(), glob)]
            if not alike:
                raise ValueError(f"{flag} must be {_among(known)}, got {pattern!r}")
            chosen += [pattern] if pattern in known else alike
        return list(dict.fromkeys(chosen))

    def usual_keys(self) -> list[str]:
        """Leaves out measures of progress, ``key.std`` beside a ``key``, and a metric's details."""
        known = _all_keys(self.logs)
        statistics = (f"{key}.{each}" for key in known for each in STATISTICS)
        extra = {key.casefold() for key in (*PROGRESS_KEYS, self.x_key, *statistics)}
        if not (keys := [key for key in known if key.casefold() not in extra]):
            raise ValueError(f"{self.logs[0]}: needs values to show, got only {', '.join(known)}")
        return [key for key in keys if not re.search(_DETAILS, key)] or keys


def _among(keys: list[str]) -> str:
    return "among " + ", ".join(map(repr, keys[:20])) + ", ..." * (len(keys) > 20)


def _all_keys(logs: list[Log]) -> list[str]:
    """Each in the spelling of the first log that has it."""
    keys: dict[str, None] = {}
    for log in logs:
        known = set(map(log.spelling, keys))
        keys |= {key: None for key in log.numeric_keys() if key not in known}
    return list(keys)


def _names(logs: list[Log]) -> list[str]:
    """Returns the paths, without the folders that all share and without a plain "log"."""
    files = [Path(os.path.abspath(log.path)) for log in logs]
    runs = [f.parent if log.is_named_log else f for f, log in zip(files, logs, strict=True)]
    paths = runs if len(set(runs)) == len(set(files)) else files
    shared = len(set.intersection(*({*path.parents} for path in paths)))
    return ["/".join(path.parts[shared:]) for path in paths]
