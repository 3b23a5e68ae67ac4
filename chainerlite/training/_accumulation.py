"""Gathers the gradient of one large batch from several small ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chainerlite._autograd import Variable
from chainerlite.backend._arrays import is_array
from chainerlite.optimizer._optimizer import expect_loss
from chainerlite.reporter._basis import basis_of
from chainerlite.reporter._reporter import averaged_with


class Accumulation:
    """The model's gradients are at each moment the mean over the batches so far."""

    def __init__(self, optimizer: Any) -> None:
        self._optimizer, self._total, self._reported = optimizer, 0.0, dict[str, Any]()
        optimizer._expect_setup("update")
        optimizer.target.cleargrads()

    def add(self, compute_loss: Callable[[], Variable], examples: int) -> None:
        """A stock loss counts by its labels, and any other by the examples."""
        with averaged_with(self._reported):
            expect_loss(loss := compute_loss())
        basis = basis_of(loss)
        count = float(basis) if isinstance(basis, int | float) or is_array(basis) else examples
        self._total += count
        share = count / (self._total or 1)
        for param in self._optimizer.target.params():
            if param.grad is not None:
                with param._location.create_context():
                    param.grad *= 1 - share
        (loss * share).backward(loss_scale=self._optimizer._loss_scale)
