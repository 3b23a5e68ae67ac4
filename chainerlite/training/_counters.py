"""Saves the numbers and generators that a script's own objects keep without a ``serialize``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from chainerlite._io.state import has_stock_serialize
from chainerlite.training import _scalars
from chainerlite.utils import _random

if TYPE_CHECKING:
    from chainerlite.training._trainer import Trainer

_NUMBERS = int | float | np.number | np.bool_ | None


def is_users(thing: Any) -> bool:
    """Takes an object, a function or a method."""
    module = getattr(thing, "__module__", None) or ""
    return module.partition(".")[0] not in ("chainerlite", "")


def _users_objects(trainer: Trainer) -> Iterator[tuple[str, Any]]:
    found = {"updater": trainer.updater, "stop_trigger": trainer.stop_trigger}
    for name, entry in trainer._extensions.items():
        found |= {f"extension {name}": entry.extension, f"trigger {name}": entry.trigger}
    for name, optimizer in trainer.updater.get_all_optimizers().items():
        found |= {f"link {name}{path}": link for path, link in optimizer.target.namedlinks()}
        hooks: dict[str, Any] = getattr(getattr(optimizer, "_hooks", None), "named", dict)()
        found |= {f"hook {name} {key}": hook for key, hook in hooks.items()}
    for key, each in found.items():
        saves_itself = hasattr(each, "serialize") and not has_stock_serialize(each)
        if is_users(each) and isinstance(getattr(each, "__dict__", 0), dict) and not saves_itself:
            yield key, each


class Counters:
    """It is made when the script has had its say, and the extensions have been initialized."""

    def __init__(self, trainer: Trainer) -> None:
        self._at_start = {key: (each, dict(vars(each))) for key, each in _users_objects(trainer)}

    def record(self) -> dict[str, Any]:
        found = {key: _changes(*pair) for key, pair in self._at_start.items()}
        return {key: changes for key, changes in found.items() if any(changes.values())}

    def resume(self, record: dict[str, Any]) -> None:
        """A number that the script now starts at another value was edited, and stays."""
        for key in record.keys() & self._at_start.keys():
            (owner, start), changes = self._at_start[key], record[key]
            ours = _scalars.encode({name: start[name] for name in changes["now"] if name in start})
            for name, value in _scalars.decode(changes["now"]).items():
                if repr(ours.get(name)) == repr(changes["at_start"].get(name)):
                    vars(owner)[name] = value
            for name, state in changes["generators"].items():
                if isinstance(generator := start.get(name), _random.GENERATORS):
                    _random.set_state(generator, state)


def _changes(owner: Any, start: dict[str, Any]) -> dict[str, Any]:
    own = vars(owner)
    now = {k: v for k, v in own.items() if k not in start or v is not start[k]}
    # A counter may say that something else has been made, which a resumed run would lack.
    if not all(isinstance(value, _NUMBERS) for value in now.values()):
        now = {}
    generators = {k: v for k, v in own.items() if isinstance(v, _random.GENERATORS)}
    return {
        "at_start": _scalars.encode({name: start[name] for name in now if name in start}),
        "now": _scalars.encode(now),
        "generators": {name: _random.get_state(each) for name, each in generators.items()},
    }


def checked_counters(record: dict[str, Any]) -> dict[str, Any]:
    for changes in record.values():
        for part in "at_start", "now":
            _scalars.decode(changes[part])
        dict(changes["generators"])
    return record
