"""The optimizer that takes each step with the mean of every rank's gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from chainerlite.distributed import _weights
from chainerlite.distributed.communicators import CommunicatorBase, _expect_communicator
from chainerlite.link import Link
from chainerlite.optimizer._optimizer import Optimizer, compute_gradients
from chainerlite.optimizer_hooks import GradientNoise

__all__ = ["create_multi_node_optimizer"]


def create_multi_node_optimizer(
    actual_optimizer: Optimizer,
    communicator: CommunicatorBase,
    double_buffering: bool = False,
    zero_fill: bool = True,
) -> _MultiNodeOptimizer:
    """Wraps an optimizer, so that its ``update`` first averages the gradients over the ranks.

    The hooks and the step see the averaged gradients, so the ranks' weights stay equal bit for bit.
    With a loss scale, an overflow on one rank makes all of them skip the step. With `GradientNoise`
    the weights are broadcast after each step. For a random hook of your own, call
    ``communicator.bcast_data(model)``.

    The weights of rank 0 are broadcast by ``setup``, and again at the first ``update``. A parameter
    that gets its shape in the forward pass takes the values of the lowest rank that creates it,
    before they are used. If that pass is outside ``update(lossfun, ...)`` and the ranks drew
    different values, the next update only broadcasts them and takes no step.

    Args:
        actual_optimizer: The optimizer that takes the steps, before or after its ``setup``.
        communicator: What `create_communicator` returned.
        double_buffering: It has no effect: gradients are never a step late.
        zero_fill: Make zeros of a gradient that is None on every rank. One that is None on only
            some ranks always counts as zeros there.

    Returns:
        An object to use in place of ``actual_optimizer``, whose attributes it has.
    """
    call = "create_multi_node_optimizer"
    if not isinstance(actual_optimizer, Optimizer):
        raise TypeError(f"{call}: needs an Optimizer, got {type(actual_optimizer).__name__}")
    _expect_communicator(call, communicator)
    if actual_optimizer.target is not None:
        communicator.bcast_data(actual_optimizer.target)
    return _MultiNodeOptimizer(actual_optimizer, communicator, zero_fill)


class _MultiNodeOptimizer:
    actual_optimizer: Any
    communicator: CommunicatorBase
    zero_fill: bool
    # For each parameter, whether it had an array when the ranks last agreed on them.
    _agreed: dict[str, bool] | None

    def __init__(self, actual: Optimizer, communicator: CommunicatorBase, zero_fill: bool) -> None:
        vars(self).update(
            actual_optimizer=actual, communicator=communicator, zero_fill=zero_fill, _agreed=None
        )

    def __getattr__(self, name: str) -> Any:
        if name == "actual_optimizer" or name.startswith("__"):  # a copy is being made
            raise AttributeError(name)
        return getattr(self.actual_optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            vars(self)[name] = value
        else:
            setattr(self.actual_optimizer, name, value)

    def setup(self, link: Link) -> Self:
        self.actual_optimizer.setup(link)
        self.communicator.bcast_data(link)
        self._agreed = None  # a script may yet load weights on rank 0 alone
        return self

    def update(self, lossfun: Callable[..., Any] | None = None, *args: Any, **kwds: Any) -> None:
        actual, comm = self.actual_optimizer, self.communicator
        actual._expect_setup("update")
        if lossfun is not None:
            if self._agreed is None:
                self._share_weights()
            lazy = {path for path, has_array in (self._agreed or {}).items() if not has_array}
            params = {k: p for k, p in self.target.namedparams() if k in lazy} if lazy else {}
            with _weights.initializing_together(comm, params):
                compute_gradients(actual, lossfun, args, kwds)
        notes = comm._meet("update", 2 * actual.t + (self._agreed != self._initialized()))
        if len(set(steps := [note // 2 for note in notes])) > 1:
            raise RuntimeError(
                f"update: needs every rank to be at the same step, got {steps}; load snapshots of "
                "one iteration on all of them, as extensions.multi_node_snapshot does"
            )
        if any(note % 2 for note in notes) and self._share_weights():
            return  # some rank's gradients were taken at other weights
        comm.multi_node_mean_grad(self.target, self.zero_fill)
        actual.update(None, *args, **kwds)
        if self._adds_noise():  # which each rank draws for itself
            comm.bcast_data(self.target)

    def _initialized(self) -> dict[str, bool]:
        return {path: param.is_initialized for path, param in self.target.namedparams()}

    def _share_weights(self) -> bool:
        replaced = _weights.share(self.communicator, "sharing the first weights", self.target)
        self._agreed = self._initialized()
        return replaced

    def _adds_noise(self) -> bool:
        owners = [self.actual_optimizer, *(param.update_rule for param in self.target.params())]
        return any(
            isinstance(hook, GradientNoise)
            for owner in owners
            if hasattr(owner, "_hooks")
            for hook in owner._hooks.named().values()
        )
