"""LogReport, which averages observations over each interval and keeps them in a JSON file."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from chainerlite.reporter import DictSummary
from chainerlite.training.extension import Extension
from chainerlite.training.triggers import get_trigger
from chainerlite.utils._files import replacing

_SAME: Any = object()  # an old name of an argument was not used


class LogReport(Extension):
    """Appends an entry to `log` each time ``trigger`` fires, and writes them all to a file.

    An entry holds the mean of each key since the last, and ``epoch``, ``iteration`` and
    ``elapsed_time``. Give the interval here and not to ``trainer.extend``, since the extension
    has to see every iteration.

    Args:
        keys: The keys to log. By default, all that are scalars.
        postprocess: Called with each entry before it is logged, and may edit it.
        filename: A name inside ``trainer.out``, which may hold fields of the entry such as
            ``{epoch}``. None writes no file. ``log_name`` is its older name.
    """

    def __init__(
        self,
        keys: Iterable[str] | None = None,
        trigger: Any = (1, "epoch"),
        postprocess: Callable[[dict[str, Any]], Any] | None = None,
        filename: str | None = "log",
        *,
        log_name: str | None = _SAME,
    ) -> None:
        self._keys = None if keys is None else key_list(keys)
        self._trigger = get_trigger(trigger)
        self._postprocess = postprocess
        self._log_name = filename if log_name is _SAME else log_name
        self._log: list[dict[str, Any]] = []
        self._summary = DictSummary()
        self._warned: set[str] = set()

    @property
    def log(self) -> list[dict[str, Any]]:
        """The entries so far."""
        return self._log

    def __call__(self, trainer: Any) -> None:
        self._summary.add(selected(trainer.observation, self._keys))
        if self._summary._skipped:
            self._warn_of_skipped()
        if not (self._trigger(trainer) or is_before_training(trainer)):
            return
        entry = {**self._summary.compute_mean(), **progress(trainer)}
        self._summary = DictSummary()
        if self._postprocess is not None:
            self._postprocess(entry)
        self._log.append(entry)
        if self._log_name is not None:
            with replacing(os.path.join(trainer.out, self._log_name.format(**entry))) as file:
                file.write(json.dumps(self._log, indent=4).encode())

    def _warn_of_skipped(self) -> None:
        for key, held in self._summary._skipped.items():
            if key not in self._warned:
                self._warned.add(key)
                warnings.warn(f"LogReport: {key!r} needs a scalar, got {held}", stacklevel=1)

    def serialize(self, serializer: Any) -> None:
        if hasattr(self._trigger, "serialize"):
            self._trigger.serialize(serializer["_trigger"])
        self._summary.serialize(serializer["_summary"])
        text = json.dumps(self._log)
        if (loaded := serializer("_log", text)) is not text:
            self._log = json.loads(loaded)


def is_before_training(trainer: Any) -> bool:
    # Scripts pass stand-ins for a Trainer that predate this attribute.
    return getattr(trainer, "is_before_training", False)


def key_list(keys: str | Iterable[str]) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


def selected(observation: dict[str, Any], keys: list[str] | None) -> dict[str, Any]:
    return observation if keys is None else {k: observation[k] for k in keys if k in observation}


def progress(trainer: Any) -> dict[str, Any]:
    updater = trainer.updater
    return {
        "epoch": updater.epoch,
        "iteration": updater.iteration,
        "elapsed_time": trainer.elapsed_time,
    }
