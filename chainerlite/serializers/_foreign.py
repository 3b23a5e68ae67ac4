"""Saves objects that have no ``serialize``: PyTorch's, and random generators.

PyTorch is never imported here. A script that hands over its objects has done that.
"""

from __future__ import annotations

import collections
import copy
import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from chainerlite._io.state import Json, State, Stateful, Stored
from chainerlite.utils import _random

_CONTAINERS: dict[str, Any] = {
    "Counter": lambda pairs: collections.Counter(dict(pairs)),
    "dict": dict,
    "list": lambda pairs: [value for _, value in pairs],
    "tuple": lambda pairs: tuple(value for _, value in pairs),
}


class Foreign(Stateful):
    """State that comes and goes as a nest of containers, numbers, arrays and tensors.

    Each array is an entry of the file, and the rest is one outline in JSON.
    """

    def __init__(self, get: Callable[[], Any], put: Callable[[Any], Any], is_random: bool) -> None:
        self.get, self.put, self.is_random = get, put, is_random

    def restorer(self) -> Callable[[], Any]:
        """Returns a function that puts the state back as it is now."""
        return functools.partial(self.put, copy.deepcopy(self.get()))

    def _state_to_save(self) -> State:
        return nest_to_save(self.get())

    def _state_to_load(self, stored: Stored) -> State:
        if (nest := read_nest(stored)) is not None:
            stored.then(functools.partial(self.put, nest), self.restorer())
        return {}


def as_serializable(call: str, thing: Any) -> Any:
    """Returns the thing itself if it has a ``serialize``, and otherwise a `Foreign` that has."""
    if hasattr(thing, "serialize"):
        return thing
    if hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict"):
        return Foreign(thing.state_dict, thing.load_state_dict, False)
    raise TypeError(
        f"{call}: needs a file and then an object with a serialize method, "
        f"got {type(thing).__name__} for the object"
    )


def is_pytorchs_optimizer(optimizer: Any) -> bool:
    return hasattr(type(optimizer), "add_param_group")


def refuse_pytorchs(call: str, model: Any, cure: str) -> None:
    if hasattr(type(model), "named_parameters") and not hasattr(model, "namedparams"):
        raise TypeError(f"{call}: needs a link, got PyTorch's {type(model).__name__}; {cure}")


def gradients_of(module: Any) -> Foreign:
    """A module's ``state_dict`` lacks them, and they may be part of the next step."""

    def put(gradients: dict[str, Any]) -> None:
        for name, param in module.named_parameters():
            param.grad = grad if (grad := gradients.get(name)) is None else grad.to(param.device)

    def get() -> dict[str, Any]:
        named = ((name, param.grad) for name, param in module.named_parameters())
        return {name: grad for name, grad in named if grad is not None and not grad.is_sparse}

    return Foreign(get, put, False)


def as_generator(thing: Any) -> Foreign | None:
    if isinstance(thing, _random.GENERATORS):
        get, put = (functools.partial(f, thing) for f in (_random.get_state, _random.set_state))
        return Foreign(get, put, True)
    if hasattr(thing, "get_state") and hasattr(thing, "set_state"):
        return Foreign(thing.get_state, thing.set_state, True)
    return None


def pytorchs_generators() -> Foreign:
    torch = sys.modules["torch"]

    def get() -> list[Any]:
        on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        return [torch.get_rng_state(), *on_gpus]

    def put(states: list[Any]) -> None:
        torch.set_rng_state(states[0])
        torch.cuda.set_rng_state_all(states[1 : 1 + torch.cuda.device_count()])

    return Foreign(get, put, True)


def nest_to_save(nest: Any) -> State:
    arrays: State = {}
    return {"_lite_outline": Json(_outline(nest, "", arrays)), **arrays}


def _outline(value: Any, path: str, arrays: State) -> Any:
    if isinstance(value, Mapping | list | tuple):
        pairs = value.items() if isinstance(value, Mapping) else enumerate(value)
        kind = "dict" if isinstance(value, Mapping) else "list"
        items = [[_outline(k, path, arrays), _outline(v, f"{path}.{k}", arrays)] for k, v in pairs]
        return {
            "kind": name if (name := type(value).__name__) in _CONTAINERS else kind,
            "items": items,
        }
    if isinstance(value, np.generic) or value is None or isinstance(value, int | float | str):
        return value
    key = path[1:].replace("/", ".") or "state"
    while key in arrays:
        key += "_"
    if isinstance(value, np.ndarray):
        arrays[key] = value
        return {"key": key}
    if not hasattr(value, "detach"):
        raise TypeError(
            f"saving {key!r} needs numbers, text or tensors, got {type(value).__name__}"
        )
    dtype, tensor = str(value.dtype).removeprefix("torch."), value.detach().cpu()
    arrays[key] = (tensor if dtype in np.sctypeDict else tensor.float()).numpy()
    return {"key": key, "tensor": dtype}


def read_nest(stored: Stored) -> Any:
    return stored.json("_lite_outline", functools.partial(_filled, stored))


def _filled(stored: Stored, outline: Any) -> Any:
    if not isinstance(outline, dict):
        return outline
    if "items" in outline:
        pairs = [(_filled(stored, key), _filled(stored, value)) for key, value in outline["items"]]
        return _CONTAINERS[outline["kind"]](pairs)
    array = np.array(stored.read(outline["key"], None))
    if "tensor" not in outline:
        return array
    if (torch := sys.modules.get("torch")) is None:
        raise ValueError("it holds PyTorch's tensors, which need a script that uses PyTorch")
    return torch.from_numpy(array).to(vars(torch)[outline["tensor"]])
