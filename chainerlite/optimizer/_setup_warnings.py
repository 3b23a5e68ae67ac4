"""Warnings for the mistakes with which a model would train wrongly and raise nothing."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from chainerlite._autograd import Parameter
from chainerlite.initializers import Constant
from chainerlite.link._link import Link

_MOST_ITEMS = 100  # that are looked at in a list, which may hold a whole dataset
_DEEPEST = 2  # lists in lists


def warn_of_unregistered(model: Link) -> bool:
    """Warns of a layer that an optimizer of ``model`` will not find, and says whether it did.

    Scripts keep a pretrained network or a fixed filter outside ``init_scope`` on purpose. So
    unless there is nothing to train at all, only weights that are still random count, and a lone
    Parameter that is filled with one number.
    """
    known = {id(param._shared) for param in model.params()}
    for place, part, is_listed in _attributes(model):
        params = [part] if isinstance(part, Parameter) else list(part.params())
        lost = [param for param in params if id(param._shared) not in known]
        if lost and (not known or any(_is_untouched(each, each is part) for each in lost)):
            harm = f"{place} will be neither trained nor saved"
            how = " as a ChainList or a Chain" if is_listed else ""
            warnings.warn(
                f"setup: {harm if known else 'the model has no parameters'}; "
                f"assign {place}{how} inside `with self.init_scope():`",
                stacklevel=3,
            )
            return True
    return False


def _attributes(model: Link) -> Iterator[tuple[str, Link | Parameter, bool]]:
    """Yields each link or Parameter that a link holds, its place, and whether it is in a list."""
    for owner in model.links():
        for name, value in vars(owner).items():
            for part in _parts(value, _DEEPEST):
                yield f"{type(owner).__name__}.{name}", part, part is not value


def _parts(value: Any, depth: int) -> Iterator[Link | Parameter]:
    if isinstance(value, Link | Parameter):
        yield value
    elif depth and isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        for item in itertools.islice(items, _MOST_ITEMS):
            yield from _parts(item, depth - 1)


def _is_untouched(param: Parameter, is_alone: bool) -> bool:
    is_new = param.initializer is not None
    if isinstance(param.initializer, Constant):
        is_new = is_alone and np.isscalar(param.initializer.fill_value)
    return is_new and param.update_rule is None and not (param._is_frozen or param._is_loaded)


def warn_of_uncleared(model: Link) -> None:
    """Warns if a gradient is still the NaN that a new parameter has. It waits for no device."""
    for path, param in model.namedparams():
        if isinstance(grad := param.grad, np.ndarray) and grad.size and np.isnan(grad).all():
            warnings.warn(
                f"update: the gradient of {path} is NaN, as it is until it is first cleared; "
                "call model.cleargrads() and then loss.backward() before each update",
                stacklevel=3,
            )
            return


def warn_of_no_gradients(model: Link) -> None:
    """Warns if the gradients were cleared, and no backward pass has reached any since."""
    params = list(model.params(False))
    if params and all(param.grad is None for param in params):
        warnings.warn(
            "update: no parameter has a gradient; call loss.backward() after model.cleargrads(), "
            "on a loss computed from the model's Variables and not from their .array",
            stacklevel=3,
        )
