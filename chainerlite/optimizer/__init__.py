"""The base classes of optimizers and of their rules."""

from chainerlite.optimizer._optimizer import GradientMethod, Optimizer
from chainerlite.optimizer._rule import Hyperparameter, HyperparameterProxy, UpdateRule

__all__ = ["GradientMethod", "Hyperparameter", "HyperparameterProxy", "Optimizer", "UpdateRule"]
