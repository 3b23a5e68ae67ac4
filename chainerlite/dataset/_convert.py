"""Converters, which turn a list of examples into arrays on a device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from chainerlite.backend._arrays import Array, is_array
from chainerlite.backend._devices import optional_device
from chainerlite.dataset._joining import stack
from chainerlite.dataset._nested import sent
from chainerlite.dataset._reading import one_pass, stray


class Fields(list[Any]):
    """An example that is a list, and yet is stacked field by field, as a tuple is."""


def to_device(device: Any, x: Any) -> Any:
    """Returns the array on that device, or as it is if ``device`` is None."""
    device = optional_device("to_device", device)
    return x if device is None else device.send(x)


class Converter:
    """A base for a converter that is given a device object, and not the device's number."""

    def __call__(self, batch: Any, device: Any) -> Any:
        """Returns the arrays of the examples in ``batch``, on ``device`` unless that is None."""
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")


class ConcatWithAsyncTransfer(Converter):
    """`concat_examples`, whose uploads do not wait for a GPU as it is.

    ``stream`` and ``compute_stream`` have no effect.
    """

    def __init__(self, stream: Any = None, compute_stream: Any = None) -> None:
        pass

    def __call__(self, batch: Any, device: Any = None, padding: Any = None) -> Any:
        return concat_examples(batch, device, padding)


def converter() -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Returns a decorator for ``convert(batch, device)``, which then gets a device object or None.

    An undecorated converter gets the device's number from updaters and evaluators.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(function):
            raise TypeError(f"converter: needs a function to decorate, got {function!r}")

        @functools.wraps(function)
        def convert(*args: Any, **kwargs: Any) -> Any:
            if len(args) > 1:
                args = (args[0], optional_device("converter", args[1]), *args[2:])
            elif "device" in kwargs:
                kwargs["device"] = optional_device("converter", kwargs["device"])
            return function(*args, **kwargs)

        return convert

    return decorate


def call_converter(convert: Callable[..., Any], batch: Any, device: Any) -> Any:
    device = optional_device("converter", device)
    try:
        return convert(
            batch, device if device is None or isinstance(convert, Converter) else int(device)
        )
    except StopIteration as error:
        raise stray("the converter", error) from error


def concat_examples(batch: Sequence[Any], device: Any = None, padding: Any = None) -> Any:
    """Stacks examples along a new first axis. Tuples and dictionaries are stacked field by field.

    >>> concat_examples([([1, 2], 0), ([3], 1)], padding=-1)
    (array([[ 1,  2],
           [ 3, -1]]), array([0, 1]))

    ``padding`` fills up examples of different shapes. It may be a tuple or a dictionary, with a
    value for each field. A field whose dtype cannot hold its padding gets a wider one.

    A field with any Variable gives a Variable, through which gradients flow. One whose arrays
    are all sparse gives a ``coo_array``.
    """
    device = optional_device("concat_examples", device)
    if len(batch) == 0:
        raise ValueError("concat_examples: needs at least one example, got an empty batch")
    if not isinstance(batch, list | tuple) and not is_array(batch):
        batch = list(one_pass(batch))  # a dataset may give another example each time it is read
    first = batch[0]
    if not isinstance(first, tuple | dict | Fields):
        return _stack_on(device, "the examples", batch, padding)
    if len(sizes := set(map(len, batch))) > 1:
        raise ValueError(f"concat_examples: needs one number of fields, got {sorted(sizes)}")
    fields = {}
    for key in first if isinstance(first, dict) else range(len(first)):
        fill = padding[key] if isinstance(padding, tuple | dict) else padding
        fields[key] = _stack_on(device, f"field {key!r}", [example[key] for example in batch], fill)
    return fields if isinstance(first, dict) else tuple(fields.values())


concat_examples_func = concat_examples


def _concat_arrays(arrays: Sequence[Any], padding: Any) -> Array:
    """Stacks one field of a batch. Private in Chainer too, but users' converters call it."""
    return stack("the arrays", arrays, padding)


def _concat_arrays_with_padding(arrays: Sequence[Any], padding: Any) -> Array:
    """`_concat_arrays`, under the name that Chainer has for it when ``padding`` is given."""
    return _concat_arrays(arrays, padding)


def _stack_on(device: Any, what: str, items: Sequence[Any], padding: Any) -> Any:
    stacked = stack(what, items, padding)
    if device is None or is_array(stacked):
        return to_device(device, stacked)
    return sent("concat_examples", stacked, device)
