"""The layers of batch renormalization and of decorrelated batch normalization."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite import functions
from chainerlite._autograd import Operand, Variable
from chainerlite._errors import expect_count
from chainerlite.backend._arrays import Array
from chainerlite.configuration import config
from chainerlite.link._link import Link
from chainerlite.links._batch_normalization import BatchNormalization
from chainerlite.utils._replay import remembered


class BatchRenormalization(BatchNormalization):
    """`BatchNormalization` for small batches, corrected toward its running averages (Ioffe, 2017).

    While ``config.train`` is true it computes the following, with no gradient through ``r`` and
    ``d``. Its parameters, and what it computes otherwise, are those of `BatchNormalization`::

        r = clip(sqrt((var + eps) / (avg_var + eps)), 1 / rmax, rmax)
        d = clip((mean - avg_mean) / sqrt(avg_var + eps), -dmax, dmax)
        y = ((x - mean) / sqrt(var + eps) * r + d) * gamma + beta

    Args:
        size: The number of channels.
        rmax, dmax: The limits of the corrections. At 1 and 0 nothing is corrected. They are
            attributes too, which are meant to be raised as training goes on.
        decay, eps, dtype, use_gamma, use_beta: As in `BatchNormalization`.
        initial_gamma, initial_avg_var: Initializers, by default 1.
        initial_beta, initial_avg_mean: Initializers, by default 0.
    """

    def __init__(
        self,
        size: Any,
        rmax: float = 1,
        dmax: float = 0,
        decay: float = 0.9,
        eps: float = 2e-5,
        dtype: Any = None,
        use_gamma: bool = True,
        use_beta: bool = True,
        initial_gamma: Any = None,
        initial_beta: Any = None,
        initial_avg_mean: Any = None,
        initial_avg_var: Any = None,
    ) -> None:
        initial = initial_gamma, initial_beta, None, initial_avg_mean, initial_avg_var
        super().__init__(size, decay, eps, dtype, use_gamma, use_beta, *initial)
        self.rmax, self.dmax = rmax, dmax

    def forward(self, x: Operand, finetune: bool = False, **removed: Any) -> Variable:
        """Normalizes ``x`` (N, size, ...), and returns a result of the same shape.

        ``finetune`` is as in `BatchNormalization.forward`.
        """
        return super().forward(x, finetune=finetune, **removed)

    def _normalized(self, x: Operand, gamma: Any, beta: Any, decay: float | None) -> Variable:
        running = self.avg_mean, self.avg_var
        if config._will_recompute or config.in_recomputing:  # both runs need the same corrections
            before = remembered(lambda: (self.avg_mean.copy(), self.avg_var.copy()))
            running = before if decay is None else running
        limits = self.rmax, self.dmax, self.eps
        return functions.batch_renormalization(
            x, gamma, beta, *limits, *running, decay or 0, update_statistics=decay is not None
        )


class DecorrelatedBatchNormalization(Link):
    """Whitens groups of channels by the statistics of the batch (Huang et al., 2018).

    Each group becomes ``covariance ** -0.5 @ (x - mean)``, so that its channels are uncorrelated
    and have a variance of 1. Unless ``config.train`` is true, running averages take the place of
    the batch's statistics. It has no parameters, so follow it with `Scale` to learn a scale and a
    shift.

    Args:
        size: The number of channels.
        groups: The number of groups, each of ``C = size / groups`` channels.
        decay: The share of the running averages that a batch keeps.
        eps: Is added to the diagonal of each covariance.
        dtype: The dtype of the averages.

    Attributes:
        avg_mean: The running mean, an array (groups, C) that starts at 0.
        avg_projection: The running average of the whitening matrices, an array (groups, C, C) that
            starts as identity matrices.
    """

    avg_mean: Array
    avg_projection: Array
    N: int

    def __init__(
        self,
        size: int,
        groups: int = 16,
        decay: float = 0.9,
        eps: float = 2e-5,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        each, left = divmod(size, expect_count(call := type(self).__name__, "groups", groups))
        if left:
            raise ValueError(f"{call}: needs a size that divides into {groups} groups, got {size}")
        self.groups, self.decay, self.eps = groups, decay, eps
        self.add_persistent("avg_mean", np.zeros((groups, each), dtype))
        self.add_persistent("avg_projection", np.tile(np.eye(each, dtype=dtype), (groups, 1, 1)))
        self.add_persistent("N", 0)

    def forward(self, x: Operand, *, finetune: bool = False) -> Variable:
        """Whitens ``x`` (N, size, ...), and returns a result of the same shape.

        ``finetune`` is as in `BatchNormalization.forward`.
        """
        mean, projection, options = self.avg_mean, self.avg_projection, dict[str, Any]()
        if not config.train:
            return functions.fixed_decorrelated_batch_normalization(
                x, mean, projection, self.groups
            )
        if not config.in_recomputing:
            decay = self.N / (self.N + 1) if finetune else self.decay
            options.update(running_mean=mean, running_projection=projection, decay=decay)
        y = functions.decorrelated_batch_normalization(
            x, groups=self.groups, eps=self.eps, **options
        )
        if finetune and options:
            self.N += 1
        return y

    def start_finetuning(self) -> None:
        """Makes the next ``finetune=True`` call start the averages afresh."""
        self.N = 0
