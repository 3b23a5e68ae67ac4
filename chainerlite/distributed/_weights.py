"""Gives every rank the same parameters, also those that are created in a forward pass."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from chainerlite._autograd import Parameter
from chainerlite.backend._arrays import copyto, is_array, to_host

if TYPE_CHECKING:
    from chainerlite.distributed.communicators import CommunicatorBase
    from chainerlite.link import Link


def layout(params: Mapping[str, Parameter]) -> list[tuple[str, Any, str]]:
    return [(path, p.shape, p.dtype.str) for path, p in params.items() if p.array is not None]


def persistents(model: Link) -> dict[str, tuple[Any, str]]:
    """Returns the link and the name of each persistent value, by its path."""
    return {
        f"{path.rstrip('/')}/{name}": (link, name)
        for path, link in sorted(model.namedlinks())
        for name in sorted(link._persistent)
    }


def share(comm: CommunicatorBase, call: str, model: Link) -> bool:
    """Takes each parameter from the lowest rank that has an array for it.

    Returns whether that replaced other values on any rank. Persistent values stay each rank's
    own, unless they are None, as those of a lazy batch normalization are.
    """
    params, kept = dict(sorted(model.namedparams())), persistents(model)
    comm._expect_same(call, "parameters", list(params))
    arrays = {path: param.array for path, param in params.items()}
    arrays |= {path: vars(link)[name] for path, (link, name) in kept.items()}
    holders: dict[str, list[int]] = {}
    for rank, paths in enumerate(comm._allgather(call, [k for k in arrays if is_array(arrays[k])])):
        for path in paths:
            holders.setdefault(path, []).append(rank)
    replaced = False
    for path, ranks in holders.items():
        if path not in params and len(ranks) == comm.size:
            continue
        theirs = comm._bcast(call, to_host(arrays.get(path)), ranks[0])
        if path in params:
            replaced |= _adopt(call, path, params[path], theirs)
        elif path in kept and arrays[path] is None:
            link, name = kept[path]
            vars(link)[name] = link._location.send(theirs.copy())
    return any(comm._meet(call, replaced))


def _adopt(call: str, path: str, param: Parameter, array: np.ndarray) -> bool:
    """Returns whether the parameter had other values."""
    if param.array is None:
        param.array = param._location.send(array.copy())
        return False
    if (param.shape, param.dtype) != (array.shape, array.dtype):
        raise ValueError(
            f"{call}: needs the same parameters on every rank, got {path} as "
            f"{param.dtype} {param.shape} here and {array.dtype} {array.shape} on a lower rank"
        )
    if differs := to_host(param.array).tobytes() != array.tobytes():
        copyto(param.array, array)
    return differs


@contextlib.contextmanager
def initializing_together(comm: CommunicatorBase, lazy: Mapping[str, Parameter]) -> Iterator[None]:
    """A block in which each of these gets the same first values, on whichever ranks create it.

    So the first gradients are all taken at the same weights, and no forward pass is repeated.
    The ranks meet whenever each has either created a parameter or left the block.
    """
    call, first_values = "initializing a parameter", {}

    def meet(mine: dict[str, np.ndarray]) -> bool:
        offers = comm._allgather(call, list(mine))
        for rank, paths in enumerate(offers):
            for path in paths:
                if path not in first_values:
                    first_values[path] = comm._bcast(call, mine.get(path), rank)
        return any(offers)

    def initialize(path: str, param: Parameter, shape: Any) -> None:
        type(param).initialize(param, shape)
        if path not in first_values:
            meet({path: to_host(param.array)})
        _adopt(call, path, param, first_values[path])

    for path, param in lazy.items():
        vars(param)["initialize"] = functools.partial(initialize, path, param)
    try:
        yield
    finally:
        for param in lazy.values():
            vars(param).pop("initialize", None)
    while lazy and meet({}):
        pass
