"""A moving average of a model's weights."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from chainerlite._io.state import State, Stored
from chainerlite.backend._arrays import Array, is_array
from chainerlite.backend._devices import get_device_from_array
from chainerlite.link import Link
from chainerlite.link._stored_paths import stored_paths
from chainerlite.training._trainer import Trainer
from chainerlite.training.extension import PRIORITY_WRITER, Extension


class MovingAverage(Extension):
    """Keeps a copy of a link whose weights are an exponential moving average of the link's.

    The copy is the attribute ``model``, which is meant for an `Evaluator` or for `snapshot_object`.
    By default it is updated in every iteration, before any evaluator. In call number ``t``::

        average += (weight - average) * (1 - decay) / (1 - decay**t)

    So each call counts for ``decay`` times as much as the next, and the weights from before the
    first count for nothing. Running statistics, such as those of batch normalization, are averaged
    too.

    Args:
        target: The link that is trained. It must have all its layers by now.
        decay: At least 0 and below 1. The average spans about ``1 / (1 - decay)`` calls.
    """

    priority = PRIORITY_WRITER + 1  # before an Evaluator

    def __init__(self, target: Link, decay: float = 0.999) -> None:
        if not isinstance(target, Link):
            raise TypeError(f"MovingAverage: needs a Link, got {type(target).__name__}")
        if not 0 <= decay < 1:
            raise ValueError(f"MovingAverage: decay must be at least 0 and below 1, got {decay}")
        self._target, self._decay, self._t = target, float(decay), 0
        self.model = target.copy("copy")
        for param in self.model.params():
            param.grad = param.update_rule = None
        self._wide: dict[str, Array] = {}  # float32 for float16, in which a step would round to 0

    def initialize(self, trainer: Trainer) -> None:
        """Follows a move to another device, and weights that were loaded before ``trainer`` ran."""
        if self.model._location != self._target._location:
            self.model.to_device(self._target._location)
        if not self._t:
            self.model.copyparams(self._target)

    def __call__(self, trainer: Trainer | None = None) -> None:
        self._t += 1
        if self._t == 1:
            self.model.copyparams(self._target)
        share = (1 - self._decay) / (1 - self._decay**self._t)
        ours, done = {path: (owner, name) for path, owner, name in _values(self.model)}, set()
        for path, owner, name in _values(self._target):
            if path not in ours:
                raise RuntimeError(
                    f"MovingAverage: the target has gained {path}; make it after the whole model"
                )
            new, mean = getattr(owner, name), getattr(*ours[path])
            if not (is_array(mean) and is_array(new) and mean.dtype.kind == "f"):
                setattr(*ours[path], new.copy() if is_array(new) else new)
            elif id(mean) not in done:  # a tied weight moves once
                done.add(id(mean))
                self._move(path, mean, new, share)

    def _move(self, path: str, mean: Array, new: Array, share: float) -> None:
        with (device := get_device_from_array(mean)).create_context():
            if mean.dtype != np.float16:
                mean += (new - mean) * share
                return
            wide = device.send(self._wide[path]) if path in self._wide else mean.astype(np.float32)
            mean[...] = self._wide[path] = wide + (new - wide) * share

    def _state_to_save(self) -> State:
        return {"t": self._t, "model/": self.model, "wide/": dict(self._wide)}

    def _state_to_load(self, stored: Stored) -> State:
        stored["model"].load(self.model)
        rename, part = stored_paths(self.model, stored["model"]), stored["wide"]
        keys = {path: rename(path) for path, _, _ in _values(self.model)}
        wide = {path: part.read(key, None) for path, key in keys.items() if key in part}
        return {"_t": stored.read("t", self._t), "_wide": wide}


def _values(model: Link) -> Iterator[tuple[str, Any, str]]:
    """Yields the path of each weight and persistent value, and the attribute that holds it."""
    for path, param in model.namedparams():
        yield path, param, "array"
    for path, link in model.namedlinks():
        for name in sorted(link._persistent):
            yield f"{path.rstrip('/')}/{name}", link, name
