"""Batch normalization over the examples of all the ranks."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import FunctionNode, Operand, Variable
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_dtype, as_wide
from chainerlite._errors import expect_choice
from chainerlite.backend._arrays import Array
from chainerlite.distributed.communicators import CommunicatorBase, _expect_communicator
from chainerlite.functions._normalizations.batch import TRAINING, reduced_axes
from chainerlite.link import Link
from chainerlite.links import BatchNormalization

__all__ = ["MultiNodeBatchNormalization", "create_mnbn_model"]


class _SumOverRanks(FunctionNode):
    """It is its own gradient. Being no op, it keeps a model from being replayed."""

    def __init__(self, comm: CommunicatorBase) -> None:
        self._comm = comm

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        return (self._comm.allreduce(inputs[0]),)

    def backward(self, target_input_indexes: Any, grad_outputs: tuple[Any, ...]) -> Any:
        return _SumOverRanks(self._comm).apply(grad_outputs)


class MultiNodeBatchNormalization(BatchNormalization):
    """Batch normalization whose statistics are those of all the ranks' examples together.

    It computes what `BatchNormalization` would for the ranks' batches joined into one, which helps
    when each of them is small. In training every rank has to call it, and run backward, in the same
    order. Their batches may differ in size.

    Args:
        size: The number of channels ``C`` of an input ``(N, C, ...)``.
        comm: What `create_communicator` returned.
        decay: The share of the running averages that each batch keeps.
        eps: A small number that is added to the variance.
        dtype: The dtype of the parameters and the averages. None means ``config.dtype``.
        use_gamma: Learn a scale for each channel.
        use_beta: Learn a shift for each channel.
        initial_gamma: The initializer of the scale. None means 1.
        initial_beta: The initializer of the shift. None means 0.
        communication_backend: "auto", "mpi" or "nccl", which all mean MPI.
    """

    def __init__(
        self,
        size: Any,
        comm: CommunicatorBase,
        decay: float = 0.9,
        eps: float = 2e-5,
        dtype: Any = None,
        use_gamma: bool = True,
        use_beta: bool = True,
        initial_gamma: Any = None,
        initial_beta: Any = None,
        communication_backend: str = "auto",
    ) -> None:
        _expect_settings("MultiNodeBatchNormalization", comm, communication_backend)
        super().__init__(size, decay, eps, dtype, use_gamma, use_beta, initial_gamma, initial_beta)
        self.comm = comm

    def _normalized(self, x: Operand, gamma: Any, beta: Any, decay: float | None) -> Variable:
        call = type(self).__name__
        axes = reduced_axes(call, self.axis, TRAINING, *operands(call, x, gamma, beta))
        count = int(self.comm.allreduce(np.array([math.prod(x.shape[i] for i in axes)]))[0])

        def mean(values: Variable) -> Variable:
            sums = as_dtype(F.sum(values, axes, keepdims=True), np.float64)
            return as_dtype(_SumOverRanks(self.comm).apply([sums])[0] / count, values.dtype)

        center = mean(wide := as_wide(x))
        variance = mean(F.square(deviations := wide - center))
        if decay is not None:
            unbiased = variance.array * (count / max(count - 1, 1))
            for running, value in (self.avg_mean, center.array), (self.avg_var, unbiased):
                running += (value.reshape(running.shape) - running) * (1 - decay)
        scale, shift = (as_dtype(each, wide.dtype).reshape(center.shape) for each in (gamma, beta))
        return as_dtype(deviations * (scale * F.rsqrt(variance + self.eps)) + shift, x.dtype)


def _expect_settings(call: str, comm: Any, backend: str) -> None:
    _expect_communicator(call, comm)
    expect_choice(call, "communication_backend", backend, "auto", "mpi", "nccl")


def create_mnbn_model(
    link: Link, comm: CommunicatorBase, communication_backend: str = "auto"
) -> Link:
    """Returns a copy of a model with `MultiNodeBatchNormalization` for each `BatchNormalization`.

    Args:
        link: The model, which stays as it is. Subclasses of `BatchNormalization` are not replaced.
        comm: What `create_communicator` returned.
        communication_backend: "auto", "mpi" or "nccl", which all mean MPI.
    """
    _expect_settings("create_mnbn_model", comm, communication_backend)
    for each in (twin := copy.deepcopy(link)).links():
        if type(each) is BatchNormalization:
            each.__class__, vars(each)["comm"] = MultiNodeBatchNormalization, comm
    return twin
