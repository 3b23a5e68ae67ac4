"""The base classes of optimizers and of their rules, and the hooks under their older names."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.optimizer._optimizer import GradientMethod, Optimizer
    from chainerlite.optimizer._rule import Hyperparameter, HyperparameterProxy, UpdateRule
    from chainerlite.optimizer_hooks import (
        GradientClipping,
        GradientHardClipping,
        GradientNoise,
        Lasso,
        WeightDecay,
    )
else:
    _lazy.defer_imports()

__all__ = [
    "GradientClipping",
    "GradientHardClipping",
    "GradientMethod",
    "GradientNoise",
    "Hyperparameter",
    "HyperparameterProxy",
    "Lasso",
    "Optimizer",
    "UpdateRule",
    "WeightDecay",
]
