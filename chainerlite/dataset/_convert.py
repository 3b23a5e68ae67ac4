"""Converters, which turn a list of examples into arrays on a device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chainerlite import functions
from chainerlite._autograd import Variable, as_array
from chainerlite._autograd.shaping import as_dtype
from chainerlite.backend._arrays import Array, ArrayModule, is_array
from chainerlite.backend._devices import get_device_from_array, optional_device, shared_device
from chainerlite.dataset._joining import dense, stacked_sparse
from chainerlite.dataset._nested import sent
from chainerlite.utils._sparse import is_sparse

_PLAIN = {np.ndarray, int, float, bool, str, list, *np.sctypeDict.values()}  # the quickest to tell


class Fields(list[Any]):
    """An example that is a list, and yet is stacked field by field, as a tuple is."""


def to_device(device: Any, x: Any) -> Any:
    """Returns the array on that device, or as it is if ``device`` is None."""
    device = optional_device("to_device", device)
    return x if device is None else device.send(x)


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
    return convert(batch, None if device is None else int(device))


def concat_examples(batch: Sequence[Any], device: Any = None, padding: Any = None) -> Any:
    """Stacks examples along a new first axis. Tuples and dictionaries are stacked field by field.

    >>> concat_examples([([1, 2], 0), ([3], 1)], padding=-1)
    (array([[ 1,  2],
           [ 3, -1]]), array([0, 1]))

    ``padding`` fills up examples of different shapes. It may be a tuple or a dictionary, with a
    value for each field.

    A field with any Variable gives a Variable, through which gradients flow. One whose arrays
    are all sparse gives a ``coo_array``.
    """
    device = optional_device("concat_examples", device)
    if len(batch) == 0:
        raise ValueError("concat_examples: needs at least one example, got an empty batch")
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


def _concat_arrays(arrays: Sequence[Any], padding: Any) -> Array:
    """Stacks one field of a batch. Private in Chainer too, but users' converters call it."""
    return _stack("the arrays", arrays, padding)


def _concat_arrays_with_padding(arrays: Sequence[Any], padding: Any) -> Array:
    """`_concat_arrays`, under the name that Chainer has for it when ``padding`` is given."""
    return _concat_arrays(arrays, padding)


def _stack_on(device: Any, what: str, items: Sequence[Any], padding: Any) -> Any:
    stacked = _stack(what, items, padding)
    if device is None or is_array(stacked):
        return to_device(device, stacked)
    return sent("concat_examples", stacked, device)


def _stack(what: str, items: Sequence[Any], padding: Any) -> Any:
    if not _PLAIN.issuperset(map(type, items)):
        if all(map(is_sparse, items)):
            return _stack_sparse(what, items, padding)
        items = dense(items)
        if any(isinstance(item, Variable) for item in items):
            return _stack_variables(what, items, padding)
    device = get_device_from_array(items[0])
    with device.create_context():
        return _stack_with(device.xp, what, items, padding)


def _stack_variables(what: str, items: Sequence[Any], padding: Any) -> Variable:
    items = [x if isinstance(x, Variable) or is_array(x) else np.asarray(x) for x in items]
    shared_device("concat_examples", arrays := list(map(as_array, items)))
    stacked = _stack(what, arrays, padding)
    requires_grad = any(getattr(x, "requires_grad", False) for x in items)
    if not requires_grad or stacked.dtype.kind != "f":
        return Variable(stacked, requires_grad=requires_grad)
    # The stack of the bare arrays has checked them, and found the shape and the dtype.
    xs = [as_dtype(x, stacked.dtype) for x in items]
    for i, x in enumerate(xs):
        if x.shape != stacked.shape[1:]:
            widths = [
                (0, full - size) for full, size in zip(stacked.shape[1:], x.shape, strict=True)
            ]
            xs[i] = functions.pad(x, widths, "constant", constant_values=padding)
    return functions.stack(xs)


def _stack_sparse(what: str, items: Sequence[Any], padding: Any) -> Any:
    shapes = sorted({item.shape for item in items})
    if len(shapes) > 1 and (padding != 0 or len(set(map(len, shapes))) > 1):
        raise ValueError(
            f"concat_examples: needs one shape for {what}, got {shapes}; sparse arrays with one "
            "number of axes can be padded with padding=0"
        )
    shape = len(items), *map(max, zip(*shapes, strict=True))
    return stacked_sparse("concat_examples", items, shape)


def _stack_with(xp: ArrayModule, what: str, items: Sequence[Any], padding: Any) -> Array:
    if padding is None:
        try:
            return np.array(items) if xp is np else xp.stack(items)
        except ValueError:
            shapes = sorted({np.shape(item) for item in items})
            raise ValueError(
                f"concat_examples: needs one shape for {what}, got {shapes}; pass padding= to pad"
                + (", or zip inputs and labels with TupleDataset" if what == "the examples" else "")
            ) from None
    arrays = [xp.asarray(item) for item in items]
    if len({array.ndim for array in arrays}) > 1:
        shapes = sorted({array.shape for array in arrays})
        raise ValueError(f"concat_examples: needs one number of axes for {what}, got {shapes}")
    shape = map(max, zip(*[array.shape for array in arrays], strict=True))
    dtype = _padded_dtype(arrays, like_first=is_array(items[0]))
    if isinstance(padding, int) and dtype.kind in "iu":
        padding = np.array(padding).astype(dtype)[()]  # -1 is 255 in uint8, as it was in NumPy 1
    stacked = xp.full((len(arrays), *shape), padding, dtype)
    for i, array in enumerate(arrays):
        stacked[(i, *map(slice, array.shape))] = array
    return stacked


def _padded_dtype(arrays: Sequence[Array], like_first: bool) -> np.dtype:
    """Returns the first array's dtype, as Chainer does, unless fractions or text would be cut."""
    first = arrays[0].dtype
    # An empty one has no say, as numpy.array([]) is float64 among arrays of word ids.
    dtypes = {array.dtype for array in arrays if array.size} or {first}
    fits = first.kind in "biufc" and all(np.can_cast(each, first, "same_kind") for each in dtypes)
    return first if like_first and fits else np.result_type(*dtypes)
