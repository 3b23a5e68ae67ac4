"""Averages a model's gradients over the ranks, in one flat buffer."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from chainerlite._autograd import Parameter
from chainerlite.backend._arrays import Array, copyto
from chainerlite.backend._devices import CPU
from chainerlite.distributed._weights import layout

if TYPE_CHECKING:
    from chainerlite.distributed.communicators import CommunicatorBase
    from chainerlite.link import Link


def average(comm: CommunicatorBase, model: Link, zero_fill: bool) -> None:
    """The buffer holds the gradients, and then for each whether it exists, and its loss scale."""
    named = {path: p for path, p in sorted(model.namedparams(False)) if p.dtype.kind == "f"}
    comm._expect_same("multi_node_mean_grad", "parameters", layout(named))
    params = list(named.values())
    wanted = comm.get_config("allreduce_grad_dtype")
    dtype = np.result_type(np.float32, *({p.dtype for p in params} if wanted is None else [wanted]))
    size = sum(param.size for param in params)
    buffer = np.empty(size + 2 * len(params), dtype)
    values, (counts, scales) = buffer[:size], buffer[size:].reshape(2, -1)

    counts[:] = [param.grad is not None for param in params]
    scales[:] = [(param.grad is not None and param._loss_scale) or 0 for param in params]
    for device, group, part in _by_device(params, values):
        with device.create_context():  # gathered there, so that a GPU is waited for only once
            flat = part if device == CPU else device.xp.empty(part.shape, dtype)
            for param, view in _views(group, flat):
                view[...] = 0 if param.grad is None else param.grad
        if flat is not part:
            copyto(part, flat)

    with np.errstate(all="ignore"):  # infinities are for the optimizer to find
        comm._sum_in_place(buffer)
        values /= comm.size
        _hand_out(params, values, dict(zip(map(id, params), counts > 0, strict=True)), zero_fill)
    for param, count, scale in zip(params, counts.tolist(), scales.tolist(), strict=True):
        if 0 < count < comm.size:  # a rank whose backward pass did not reach it has not noted this
            param._loss_scale = scale / count or None


def _hand_out(
    params: list[Parameter], values: np.ndarray, exists: dict[int, bool], zero_fill: bool
) -> None:
    for device, group, part in _by_device(params, values):
        with device.create_context():
            for param, view in _views(group, device.send(part)):
                if param.grad is not None:
                    param.grad[...] = view
                elif zero_fill or exists[id(param)]:
                    param.grad = view.astype(param.dtype)


def _by_device(
    params: list[Parameter], values: np.ndarray
) -> Iterator[tuple[Any, list[Parameter], np.ndarray]]:
    """Yields each run of parameters that are on one device, with its part of the buffer."""
    start = 0
    for device, run in itertools.groupby(params, lambda param: param._location):
        group = list(run)
        yield device, group, values[start : (start := start + sum(p.size for p in group))]


def _views(params: list[Parameter], flat: Array) -> Iterator[tuple[Parameter, Array]]:
    start = 0
    for param in params:
        yield param, flat[start : (start := start + param.size)].reshape(param.shape)
