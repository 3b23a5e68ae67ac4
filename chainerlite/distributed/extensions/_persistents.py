"""Averages what links keep beside their parameters."""

from __future__ import annotations

import numpy as np

from chainerlite.backend._arrays import copyto, is_array, to_host
from chainerlite.distributed._weights import persistents
from chainerlite.distributed.communicators import CommunicatorBase, _expect_communicator
from chainerlite.link import Link
from chainerlite.training._trainer import Trainer
from chainerlite.training.extension import PRIORITY_WRITER, Extension


class AllreducePersistent(Extension):
    """Replaces the persistent float arrays of a model by their mean over the ranks.

    Those are mainly the running averages of batch normalization, which each rank otherwise keeps
    for itself. By default it runs at the end of each epoch, just before the evaluators.

    Args:
        model: The link whose arrays, and those of the links inside it, are averaged in place.
        comm: What `create_communicator` returned.
    """

    trigger = (1, "epoch")
    priority = PRIORITY_WRITER + 1

    def __init__(self, model: Link, comm: CommunicatorBase) -> None:
        _expect_communicator("AllreducePersistent", comm)
        self.model = model
        self.comm = comm

    def __call__(self, trainer: Trainer | None = None) -> None:
        values = {path: vars(link)[name] for path, (link, name) in persistents(self.model).items()}
        arrays = {path: x for path, x in values.items() if is_array(x) and x.dtype.kind == "f"}
        shapes = [(path, x.shape) for path, x in arrays.items()]
        self.comm._expect_same("AllreducePersistent", "persistent arrays", shapes)
        for array in arrays.values():
            total = np.array(to_host(array), np.float64, order="C")
            self.comm._sum_in_place(total)
            copyto(array, np.asarray(total / self.comm.size, array.dtype))
