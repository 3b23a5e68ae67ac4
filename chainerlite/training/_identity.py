"""Which run a snapshot is of, and whether that run had diverged."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from chainerlite._io.state import Stored
from chainerlite.link._link import Link
from chainerlite.serializers._any_format import reading

UNKNOWN = ""  # the run of an older snapshot that has no entry in its log yet
_OLDER = "older:"


def new_run() -> str:
    return os.urandom(8).hex()


def run_in(stored: Stored) -> str:
    """Chainer's snapshots and our older ones are known by their first entry, with its time."""
    if "_lite/run" in stored:
        return stored.read("_lite/run", "")
    first = stored.optional_json("extensions/LogReport/_log", lambda log: json.dumps(log[:1]), "[]")
    return UNKNOWN if first == "[]" else _OLDER + hashlib.sha256(first.encode()).hexdigest()[:16]


def run_to_go_on_with(stored: Stored) -> str:
    return run_in(stored) or _OLDER + new_run()


def may_be_one_run(run: str, other: str) -> bool:
    return run == other or (UNKNOWN in (run, other) and (run + other).startswith(_OLDER))


class Origin(NamedTuple):
    run: str
    iteration: int


def origin_of(path: str) -> Origin | None:
    """Returns None for a file that is damaged, or is no snapshot."""
    with contextlib.suppress(OSError, TypeError, ValueError), reading(path) as stored:
        return Origin(run_in(stored), stored.optional("updater/iteration", 0))
    return None


def count_nonfinite(arrays: Mapping[str, np.ndarray], target: Any) -> tuple[int, int]:
    """Counts NaN and infinities in the weights and the optimizers' state.

    ``target`` is what the arrays were saved from, or None for the trainer.
    """
    nans = infinities = 0
    for key, x in arrays.items():
        is_weight = isinstance(target, Link) or key.startswith("updater/model")
        is_state = x.ndim and (target is not None or key.startswith("updater/optimizer"))
        counts = (is_weight or is_state) and "_lite" not in key and x.dtype.kind == "f"
        if counts and not np.isfinite(x).all():
            nans += int(np.isnan(x).sum())
            infinities += int(np.isinf(x).sum())
    return nans, infinities
