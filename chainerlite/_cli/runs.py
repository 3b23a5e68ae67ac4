"""The runs that a command is given: their logs, their keys, their names and their groups."""

from __future__ import annotations

import argparse
import fnmatch
import os
import re
from collections.abc import Sequence
from pathlib import Path

from chainerlite._cli.logs import Log
from chainerlite.training._statistics import STATISTICS
from chainerlite.training.extensions._log_report import PROGRESS_KEYS

_DETAILS = r"\.(micro|macro|weighted)_|_by_class/"
_SEED = r"(?i)[-_.,= ]?(?<![a-z])seed[-_=: ]?\d+|(^|/)(run|trial|rep|s)?[-_]?\d+$"

Group = tuple[str, list[Log]]  # a name, and one run or the seeds of one setting


def open_logs(args: argparse.Namespace, x_keys: Sequence[str]) -> tuple[list[Log], str]:
    """Returns them with ``--x-key``, which by default is the first of ``x_keys`` that all have."""
    if args.label and len(args.label) != len(args.runs):
        raise ValueError(
            f"needs a --label for each of {len(args.runs)} runs, got {len(args.label)}"
        )
    x_keys = [args.x_key] if args.x_key else x_keys
    logs = [Log(run, dict.fromkeys([*x_keys, *PROGRESS_KEYS])) for run in args.runs]
    x_key = next((key for key in x_keys if all(log.spelling(key) for log in logs)), x_keys[0])
    for log in logs:
        if not log.points(x_key):
            raise ValueError(f"{log}: --x-key must be {_among(log.numeric_keys())}, got {x_key!r}")
    return logs, x_key


def groups_of(logs: list[Log], args: argparse.Namespace) -> list[Group]:
    """With ``--group``, runs go together that have one label, or differ only in their seed."""
    names = args.label or _names(logs)
    if not args.group:
        return [(name, [log]) for name, log in zip(names, logs, strict=True)]
    if len({log.path.resolve() for log in logs}) < len(logs):
        raise ValueError("--group needs each run once, got one twice")
    groups: dict[str, list[Log]] = {}
    for name, log in zip(names, logs, strict=True):
        setting = name if args.label else re.sub(_SEED, "", name).strip("-_.,/ ") or "all"
        groups.setdefault(setting, []).append(log)
    if len(groups) == len(logs):
        raise ValueError(
            "--group needs runs whose names differ only in a seed, as adam_seed0 and adam_seed1 or "
            f"adam/0 and adam/1 do, got {', '.join(names[:4])}; or give such runs the same --label"
        )
    return list(groups.items())


def _among(keys: list[str]) -> str:
    return "among " + ", ".join(map(repr, keys[:20])) + ", ..." * (len(keys) > 20)


def _all_keys(logs: list[Log]) -> list[str]:
    """Each in the spelling of the first log that has it."""
    keys: dict[str, None] = {}
    for log in logs:
        known = set(map(log.spelling, keys))
        keys |= {key: None for key in log.numeric_keys() if key not in known}
    return list(keys)


def chosen_keys(logs: list[Log], patterns: list[str], flag: str = "--key") -> list[str]:
    known, chosen = _all_keys(logs), []
    for pattern in patterns:
        glob = pattern.casefold().replace("[", "[[]")  # a key may be "loss[0]"
        alike = [key for key in known if fnmatch.fnmatchcase(key.casefold(), glob)]
        if not alike:
            raise ValueError(f"{flag} must be {_among(known)}, got {pattern!r}")
        chosen += [pattern] if pattern in known else alike
    return list(dict.fromkeys(chosen))


def usual_keys(logs: list[Log], x_key: str) -> list[str]:
    """Leaves out the measures of progress, ``key.std`` beside a ``key``, and a metric's details."""
    known = _all_keys(logs)
    extra = {*PROGRESS_KEYS, x_key, *(f"{key}.{each}" for key in known for each in STATISTICS)}
    extra = {key.casefold() for key in extra}
    keys = [key for key in known if key.casefold() not in extra]
    if not keys:
        raise ValueError(f"{logs[0]}: needs values to show, got only {', '.join(known)}")
    return [key for key in keys if not re.search(_DETAILS, key)] or keys


def _names(logs: list[Log]) -> list[str]:
    """Returns the paths, without the folders that all share and without a plain "log"."""
    files = [Path(os.path.abspath(log.path)) for log in logs]
    runs = [f.parent if log.is_named_log else f for f, log in zip(files, logs, strict=True)]
    paths = runs if len(set(runs)) == len(set(files)) else files
    shared = len(set.intersection(*({*path.parents} for path in paths)))
    return ["/".join(path.parts[shared:]) for path in paths]
