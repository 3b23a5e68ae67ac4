"""What a Loop has in place of an updater: its counts, and the objects that a snapshot holds."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from chainerlite._io.state import State, Stateful, Stored
from chainerlite.link import Link
from chainerlite.optimizer import Optimizer
from chainerlite.serializers import _foreign
from chainerlite.serializers._foreign import Foreign
from chainerlite.training._trainer import Trainer
from chainerlite.training.updaters import Updater, _by_name, _observe
from chainerlite.utils import _random


class Progress(Stateful, Updater):
    iteration = epoch = 0
    epoch_detail = 0.0
    previous_epoch_detail: float | None = None
    batches = 0  # that are done in this epoch
    # What the epoch's order was drawn from: the generators at its start, and the loader's own.
    _at_start: dict[str, Any] | None = None
    _loader_generator: Foreign | None = None
    _loader_state: Any = None

    def __init__(self, model: Any, optimizer: Any, state: Mapping[str, Any]) -> None:
        self._models = {} if model is None else _by_name(model)
        self._optimizers = {} if optimizer is None else _by_name(optimizer)
        groups = {"optimizer": self._optimizers, "model": self._models, "state": state}
        self.parts = {
            f"{group}:{name}": _as_part(f"the {group} {name!r}", thing)
            for group, things in groups.items()
            for name, thing in things.items()
        }
        for name, module in self.foreign_models().items():
            self.parts[f"_lite_gradients:{name}"] = _foreign.gradients_of(module)
        if "torch" in sys.modules and self.foreign_parts():
            self.parts["_lite_torch"] = _foreign.pytorchs_generators()

    def foreign_models(self) -> dict[str, Any]:
        return {k: each for k, each in self._models.items() if hasattr(each, "named_parameters")}

    def foreign_parts(self) -> dict[str, Foreign]:
        return {key: part for key, part in self.parts.items() if isinstance(part, Foreign)}

    def connect_trainer(self, trainer: Trainer) -> None:
        for name, model in self._models.items():
            if isinstance(model, Link):
                _observe(trainer.reporter, name, model)
            else:
                trainer.reporter.add_observer(name, model)

    def get_optimizer(self, name: str) -> Any:
        return self._optimizers[name]

    def get_all_optimizers(self) -> dict[str, Any]:
        """Returns chainerlite's own."""
        return {k: each for k, each in self._optimizers.items() if isinstance(each, Optimizer)}

    @property
    def is_new_epoch(self) -> bool:
        return self.iteration > 0 and not self.batches

    def advance(self, ends_epoch: bool, length: int) -> None:
        """``length`` is the number of batches in an epoch, or 0 if that is unknown."""
        self.iteration += 1
        self.epoch, self.batches = self.epoch + ends_epoch, 0 if ends_epoch else self.batches + 1
        self.previous_epoch_detail = self.epoch_detail
        share = self.batches / max(length, self.batches + 1) if length else 0.0
        self.epoch_detail = self.epoch + share

    def start_epoch(self) -> None:
        """In the middle of one, it takes the generators back to its start."""
        parts = {key: part for key, part in self.foreign_parts().items() if part.is_random}
        if not self.batches or self._at_start is None:
            self._at_start = {key: part.get() for key, part in parts.items()}
            self._at_start["global"] = _random.get_global_state()
            return
        _random.set_global_state(self._at_start["global"])
        for key in parts.keys() & self._at_start.keys():
            parts[key].put(self._at_start[key])

    def start_loader(self, loader: Any) -> None:
        generator = _foreign.as_generator(getattr(loader, "generator", None))
        if generator and self._loader_generator is None and self._loader_state is not None:
            generator.put(self._loader_state)  # from a snapshot
        self._loader_generator, self._loader_state = generator, generator and generator.get()

    def _state_to_save(self) -> State:
        generator, loader = self._loader_generator, self._loader_state
        draws = {
            "at_start": self._at_start if self.batches else None,
            "loader": generator.get() if generator and not self.batches else loader,
        }
        return {
            **{f"{key}/": part for key, part in self.parts.items()},
            **{name: getattr(self, name) for name in ("iteration", "epoch", "batches")},
            "epoch_detail": float(self.epoch_detail),
            "_lite_draws/": _foreign.nest_to_save(draws),
        }

    def _state_to_load(self, stored: Stored) -> State:
        for key, part in self.parts.items():
            stored[key].load(part)
        names = "iteration", "epoch", "batches", "epoch_detail"
        loaded = {name: stored.read(name, getattr(self, name)) for name in names}
        if draws := _foreign.read_nest(stored["_lite_draws"]):
            loaded |= {"_at_start": draws["at_start"], "_loader_state": draws["loader"]}
        return loaded | {"_loader_generator": None}


def _as_part(name: str, thing: Any) -> Any:
    if hasattr(thing, "serialize") or hasattr(thing, "state_dict"):
        return _foreign.as_serializable("Loop", thing)
    if generator := _foreign.as_generator(thing):
        return generator
    raise TypeError(
        f"Loop: {name} needs serialize or state_dict, or has to be a random generator, "
        f"got {type(thing).__name__}"
    )
