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
    """Returns the array ``x`` on ``device``, or as it is if ``device`` is None.

    A device is a name such as ``"@numpy"``, the number of a GPU, or -1 for the CPU. An array that
    is already there is not copied. For Variables and dictionaries, use `send_to_device`.
    """
    device = optional_device("to_device", device)
    return x if device is None else device.send(x)


class Converter:
    """The base of a converter that is a class, and is given a device object.

    Updaters and evaluators give any other callable the device's number, unless it has the decorator
    `converter`.
    """

    def __call__(self, batch: Any, device: Any) -> Any:
        """Returns the arrays of the examples in ``batch``, on ``device`` unless that is None."""
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")


class ConcatWithAsyncTransfer(Converter):
    """A converter that does what `concat_examples` does, and is called with its arguments.

    It is for scripts that ask Chainer for uploads that do not wait for the GPU. Those of
    `concat_examples` already do not, so ``stream`` and ``compute_stream`` have no effect.
    """

    def __init__(self, stream: Any = None, compute_stream: Any = None) -> None:
        pass

    def __call__(self, batch: Any, device: Any = None, padding: Any = None) -> Any:
        return concat_examples(batch, device, padding)


def converter() -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Returns a decorator that gives a converter a device object in place of a number.

    Updaters and evaluators call a converter as ``convert(batch, device)``. Without the decorator,
    ``device`` is the number of a GPU, or -1 for the CPU. Either way it is None if the batch is to
    stay where it is.

    >>> @chainer.dataset.converter()
    ... def lengths(batch, device):
    ...     return device.send(np.array([len(example) for example in batch]))
    >>> lengths(["one", "three"], -1).tolist()
    [3, 5]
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
    """Stacks a list of examples into arrays whose first axis is the batch.

    It is the default converter of updaters and evaluators. ``N`` examples of shape ``S`` give an
    array ``(N, *S)``. Examples that are tuples or dictionaries are stacked field by field, and give
    a tuple or a dictionary of such arrays.

    A field that holds any Variable gives a Variable, through which gradients flow. A field whose
    arrays are all sparse gives a ``coo_array``, which only ``padding=0`` can pad.

    Args:
        batch: The examples, of which there must be at least one.
        device: Where to send the arrays. None leaves them where the examples are.
        padding: The value with which smaller examples are filled up at the end of each axis, or a
            tuple or a dictionary with a value for each field. A field whose dtype cannot hold its
            padding gets a wider one. With None, examples of different shapes are a ValueError.

    >>> x, t = chainer.dataset.concat_examples([([1, 2], 0), ([3], 1)], padding=-1)
    >>> x.tolist(), t.tolist()
    ([[1, 2], [3, -1]], [0, 1])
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
