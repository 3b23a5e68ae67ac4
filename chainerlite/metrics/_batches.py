"""Reads a batch of any library as arrays, and tells what task its shapes are those of."""

from __future__ import annotations

import functools
import importlib
from typing import Any, NamedTuple

import numpy as np

from chainerlite._autograd import as_array
from chainerlite._io.optional import is_installed
from chainerlite.backend._arrays import Array, ArrayModule, Shape, is_device_array
from chainerlite.backend._devices import get_device_from_array
from chainerlite.configuration import is_debug

TASKS = "binary", "multiclass", "multilabel"


def as_numbers(call: str, name: str, value: Any) -> Array:
    if type(value) is not np.ndarray and not is_device_array(value := as_array(value)):
        if isinstance(value, np.ndarray) and np.ma.is_masked(value):
            raise TypeError(f"{call}: {name} needs all its values, got a masked array")
        try:
            value = _from_tensor(value) if hasattr(value, "detach") else np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{call}: {name} needs rows of one length; {error}") from None
    if value.dtype.kind not in "biuf":
        raise TypeError(f"{call}: {name} needs real numbers, got {value.dtype}")
    return value


def _from_tensor(tensor: Any) -> Array:
    if getattr(tensor, "is_cpu", False) and _has_numpy_twin(tensor.dtype):
        return (tensor.detach() if tensor.requires_grad else tensor).numpy()
    tensor = tensor.detach()
    if not _has_numpy_twin(tensor.dtype):
        tensor = tensor.float()
    if getattr(tensor, "is_cuda", False) and is_installed("cupy"):
        return importlib.import_module("cupy").from_dlpack(tensor)
    return tensor.cpu().numpy()


@functools.cache
def _has_numpy_twin(dtype: Any) -> bool:
    return str(dtype).removeprefix("torch.") in np.sctypeDict


def as_pair(call: str, y: Any, t: Any) -> tuple[Array, Array]:
    """If either is on a GPU, both are returned there."""
    y, t = as_numbers(call, "y", y), as_numbers(call, "t", t)
    if type(y) is np.ndarray is type(t):
        return y, t
    return get_device_from_array(y, t).send((y, t))


def from_one_hot(call: str, y: Array, t: Array) -> Array:
    """Returns class numbers, if ``t`` has the shape of the scores."""
    if y.dtype.kind != "f" or y.shape != t.shape or y.ndim < 2 or y.shape[1] < 2:
        return t
    with (device := get_device_from_array(t)).create_context():
        is_one_hot = ((t == 1).sum(1) == 1) & ((t != 0).sum(1) == 1)
        if device.xp is np and not is_one_hot.all():
            raise ValueError(f"{call}: needs class numbers or one-hot rows as t, got other rows")
        return device.xp.where(is_one_hot, t.argmax(1), y.shape[1])


class Layout(NamedTuple):
    task: str
    classes: int  # 1 for a binary task, and 0 if answers are class numbers with no known limit

    def __str__(self) -> str:
        if self.task == "binary":
            return "binary scores"
        if self.task == "multilabel":
            return f"{self.classes} labels for each example"
        return f"{self.classes} classes" if self.classes else "class numbers, with no classes="

    def expect(self, call: str, other: Layout) -> None:
        if other != self:
            raise ValueError(f"{call}: needs {self}, as it has had so far, got {other}")

    @classmethod
    def restored(cls, fields: list[Any]) -> Layout:
        task, classes = fields
        if task not in TASKS or type(classes) is not int or not 0 <= classes <= MOST_CLASSES:
            raise ValueError(f"needs a task and a number of classes, got {fields!r}")
        return cls(task, classes if task == "multiclass" else max(classes, 1))


MOST_CLASSES = 2**24


def squeezed(shape: Shape) -> Shape:
    """Leaves out the axes of length 1, besides the first."""
    return shape[:1] + tuple(n for n in shape[1:] if n != 1)


@functools.lru_cache(64)
def layout_of(call: str, y: Shape, t: Shape, are_scores: bool, task: str | None) -> Layout:
    got = f"got y {y} and t {t}"
    if y and squeezed(y) == squeezed(t):
        is_flat = len(squeezed(y)) == 1 or (y[1] == 1 and are_scores)
        if task is None and not is_flat and (len(y) == 2) != are_scores:
            other = "binary" if are_scores else "multiclass"
            raise ValueError(
                f"{call}: cannot tell the task, {got}; give task={other!r} if each element has a "
                "label of its own, as a pixel does, or task='multilabel' if axis 1 is the classes"
            )
        task = task or ("multiclass" if not are_scores else "binary" if is_flat else "multilabel")
        if task == "multilabel":
            return Layout(task, y[1] if len(y) > 1 else 1)
        if task == "binary" or not are_scores:
            return Layout(task, int(task == "binary"))
    elif (
        task in (None, "multiclass")
        and len(y) > 1
        and squeezed(y[:1] + y[2:]) == squeezed(t)
        and y[1]
    ):
        return Layout("multiclass", y[1])
    needs = "scores y (batch, classes, ...) and labels t (batch, ...)"
    needs = {None: f"{needs}, or y and t of one shape", "multiclass": needs}.get(task, "one shape")
    raise ValueError(f"{call}: needs {needs}, {got}")


def as_rows(xp: ArrayModule, x: Array, columns: int) -> Array:
    """Returns a row for each example or pixel, with the classes of axis 1 along it."""
    return (xp.moveaxis(x, 1, -1) if x.ndim > 2 and columns > 1 else x).reshape(-1, columns)


def checked_labels(
    call: str, xp: ArrayModule, t: Array, classes: int, ignore_label: int | None, name: str = "t"
) -> tuple[Array, Array | None, Array | None]:
    """Returns the labels as a new int64 array, and masks of those that are ignored and bad.

    On the host a bad label raises, and a mask that would be empty is None.
    """
    if xp is np and t.dtype.kind != "f":
        labels = t.astype(np.int64, order="C")
        if (unsigned := labels.view(np.uint64)).item(unsigned.argmax()) < classes and not (
            ignore_label is not None and 0 <= ignore_label < classes
        ):
            return labels, None, None
    else:
        with np.errstate(invalid="ignore"):
            labels = t.astype(np.int64)
    bad = (labels < 0) | (labels >= classes)
    ignored = None if ignore_label is None else labels == ignore_label
    bad = bad if ignored is None else bad & ~ignored
    if t.dtype.kind in "fu":  # which may have been cut, or have wrapped round
        bad = bad | (labels != t)
    if (xp is np or is_debug()) and bad.any():
        others = "" if ignore_label is None else f", or ignore_label={ignore_label}"
        raise ValueError(
            f"{call}: {name} needs whole numbers from 0 to {classes - 1}{others}, "
            f"got {t[bad][0].item()}"
        )
    return labels, ignored, None if xp is np else bad
