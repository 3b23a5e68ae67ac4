"""What a model holds from one update to the next, and does not save among its own keys."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from chainerlite._autograd import Variable
from chainerlite._io.state import State, Stateful, Stored
from chainerlite.link._stored_paths import orders_to_save, stored_paths


class Carried(Stateful):
    """What links such as ``L.LSTM`` carry from one call to the next."""

    def __init__(self, models: Mapping[str, Any]) -> None:
        self._models = {name: model for name, model in models.items() if any(_carried(model))}

    def _state_to_save(self) -> State:
        state = {}
        for name, model in self._models.items():
            state[f"{name}/"] = orders_to_save(model)
            for path, link, attribute in _carried(model):
                state[name + path] = getattr(value := getattr(link, attribute), "array", value)
        return state

    def _state_to_load(self, stored: Stored) -> State:
        for name, model in self._models.items():
            rename = stored_paths(model, stored[name])
            for path, link, attribute in _carried(model):
                if (key := name + rename(path)) in stored:
                    array = _read_floats(stored, key, None)
                    value = None if array is None else Variable(link._location.send(array))
                    stored.assign(link, {attribute: value})
        return {}


def _carried(model: Any) -> Iterator[tuple[str, Any, str]]:
    for path, link in model.namedlinks() if hasattr(model, "namedlinks") else ():
        for attribute in getattr(link, "_carried_variables", ()):
            yield f"{path.rstrip('/')}/{attribute}", link, attribute


def _read_floats(stored: Stored, key: str, like: Any) -> Any:
    array = stored.read(key, like)
    if array is not None and array.dtype.kind != "f":
        stored.refuse(key, f"needs floats, got {array.dtype}", TypeError)
    return array


class Gradients(Stateful):
    """A model's gradients. Where a file has them, a parameter that it leaves out had none."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def _state_to_save(self) -> State:
        state = {"_lite_whole": True, **orders_to_save(self._model)}
        for path, param in self._model.namedparams():
            if param.grad is not None:
                state[path] = param.grad
                if param._loss_scale is not None:
                    state[f"{path}_lite_scale"] = param._loss_scale
        return state

    def _state_to_load(self, stored: Stored) -> State:
        rename, is_whole = stored_paths(self._model, stored), "_lite_whole" in stored
        for path, param in self._model.namedparams():
            if (key := rename(path)) in stored:
                like = np.zeros(param.shape, param.dtype) if param.is_initialized else None
                grad = param._location.send(_read_floats(stored, key, like))
            elif is_whole:
                grad = None
            else:
                continue
            scale = stored.optional(f"{key}_lite_scale", 0.0) or None
            stored.assign(param, {"_loss_scale": scale})
            put = functools.partial(setattr, param, "grad", grad)  # once a lazy one has its array
            stored.then(put, functools.partial(setattr, param, "_grad", param._grad))
        return {}
