"""Stacks and concatenates arrays, Variables and sparse arrays, in any mix."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite import functions
from chainerlite._autograd import Variable, as_array
from chainerlite._autograd.shaping import as_dtype
from chainerlite.backend._arrays import Array, ArrayModule, Shape, is_array
from chainerlite.backend._devices import get_device_from_array, shared_device
from chainerlite.utils._sparse import Entries, densified, is_sparse

_PLAIN = {np.ndarray, int, float, bool, str, list, *np.sctypeDict.values()}  # the quickest to tell
_IMAGE_KINDS = {1: "grey", 2: "grey with alpha", 3: "colour", 4: "colour with alpha"}


def stack(what: str, items: Sequence[Any], padding: Any) -> Any:
    """Stacks along a new first axis, as `concat_examples` does. Errors name them as ``what``."""
    if not _PLAIN.issuperset(map(type, items)):
        if all(map(is_sparse, items)):
            return _stack_sparse(what, items, padding)
        items = _dense(items)
        if any(isinstance(item, Variable) for item in items):
            return _stack_variables(what, items, padding)
    device = get_device_from_array(items[0])
    with device.create_context():
        return _stack_with(device.xp, what, items, padding)


def _stack_variables(what: str, items: Sequence[Any], padding: Any) -> Variable:
    items = [x if isinstance(x, Variable) or is_array(x) else np.asarray(x) for x in items]
    shared_device("concat_examples", arrays := list(map(as_array, items)))
    stacked = stack(what, arrays, padding)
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
    return _merged("concat_examples", items, shape, None)


def _stack_with(xp: ArrayModule, what: str, items: Sequence[Any], padding: Any) -> Array:
    if padding is None:
        try:
            return np.array(items) if xp is np else xp.stack(items)
        except ValueError:
            shapes = sorted({np.shape(item) for item in items})
            raise ValueError(
                f"concat_examples: needs one shape for {what}, got {shapes}; {_cure(what, shapes)}"
            ) from None
    arrays = [xp.asarray(item) for item in items]
    if len({array.ndim for array in arrays}) > 1:
        shapes = sorted({array.shape for array in arrays})
        raise ValueError(f"concat_examples: needs one number of axes for {what}, got {shapes}")
    shape = tuple(map(max, zip(*[array.shape for array in arrays], strict=True)))
    dtype = _padded_dtype(arrays, like_first=is_array(items[0]))
    if all(array.shape == shape for array in arrays):  # the padding may be meant for another field
        stacked = xp.empty((len(arrays), *shape), dtype)
    else:
        stacked = xp.full((len(arrays), *shape), padding, _with_room_for(what, padding, dtype))
    for i, array in enumerate(arrays):
        stacked[(i, *map(slice, array.shape))] = array
    return stacked


def _cure(what: str, shapes: list[Shape]) -> str:
    for axis in (0, 2) if all(len(shape) in (2, 3) for shape in shapes) else ():
        channels = {shape[axis] if len(shape) == 3 else 1 for shape in shapes}
        if len(channels) > 1 and channels <= {1, 2, 3, 4}:
            kinds = " and ".join(_IMAGE_KINDS[n] for n in sorted(channels))
            return (
                f"these look like {kinds} images: give all the same channels, as "
                "datasets.ImageFolderDataset and Pillow's convert('RGB') do"
            )
    zipping = ", or zip inputs and labels with TupleDataset" if what == "the examples" else ""
    return f"pass padding= to pad{zipping}"


def _padded_dtype(arrays: Sequence[Array], like_first: bool) -> np.dtype:
    """Returns the first array's dtype, as Chainer does, unless another's values would be cut."""
    first = arrays[0].dtype
    # An empty one has no say, as numpy.array([]) is float64 among arrays of word ids.
    dtypes = {array.dtype for array in arrays if array.size} or {first}
    fits = first.kind in "biufc" and all(np.can_cast(each, first, "same_kind") for each in dtypes)
    if fits and first.kind in "iu":
        narrowed = [array for array in arrays if not np.can_cast(array.dtype, first) and array.size]
        # To look at the values on a GPU would be to wait for it.
        fits = all(isinstance(array, np.ndarray) and _holds(first, array) for array in narrowed)
    return first if like_first and fits else np.result_type(*dtypes)


def _holds(dtype: np.dtype, values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((values.astype(dtype) == values).all())


def _with_room_for(what: str, padding: Any, dtype: np.dtype) -> np.dtype:
    """Widens the dtype if it would change the padding, as uint8 would make 255 of -1."""
    if not isinstance(padding, np.ndarray | np.generic | int | float | str):
        return dtype
    fill = np.asarray(padding)
    if dtype.kind in "SU":
        return np.result_type(dtype, fill.astype(dtype.kind))
    if dtype.kind not in "biu" or fill.dtype.kind not in "iuf" or _holds(dtype, fill):
        return dtype
    if fill.dtype.kind == "f":
        return np.result_type(dtype, np.float32)
    for wider in np.dtype(np.int16), np.dtype(np.int32), np.dtype(np.int64):
        if np.can_cast(dtype, wider) and _holds(wider, fill):
            return wider
    raise ValueError(f"concat_examples: needs a padding that {dtype} holds for {what}, got {fill}")


def concatenated(call: str, xs: Sequence[Any]) -> Any:
    """Joins along axis 0. The result is sparse if all are, and a Variable if any is."""
    if all(map(is_sparse, xs)):
        *starts, size = itertools.accumulate([x.shape[0] for x in xs], initial=0)
        return _merged(call, xs, (size, *xs[0].shape[1:]), starts)
    xs = _dense(xs)
    device = shared_device(call, arrays := list(map(as_array, xs)))
    if any(isinstance(x, Variable) for x in xs):
        dtype = np.result_type(*{array.dtype for array in arrays})
        return functions.concat([as_dtype(x, dtype) for x in xs], axis=0)
    with device.create_context():
        return device.xp.concatenate(arrays)


def _dense(xs: Sequence[Any]) -> list[Any]:
    return [densified(x) if is_sparse(x) else x for x in xs]


def _merged(call: str, xs: Sequence[Any], shape: Shape, starts: Sequence[int] | None) -> Any:
    """Puts sparse arrays at ``starts`` along their first axis, or for None along a new one."""
    parts = [Entries.of(x) for x in xs]
    with (device := shared_device(call, [part.values for part in parts])).create_context():
        places = [
            (device.xp.full(len(part.values), i, np.int64), *part.indexes)
            if starts is None
            else (part.indexes[0].astype(np.int64) + starts[i], *part.indexes[1:])
            for i, part in enumerate(parts)
        ]
        values = device.xp.concatenate([part.values for part in parts])
        indexes = tuple(map(device.xp.concatenate, zip(*places, strict=True)))
    return Entries(values, indexes, shape).to_coo(call, device)
