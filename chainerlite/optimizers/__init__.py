"""Optimizers, which turn gradients into updates of the parameters."""

from chainerlite.optimizers._adam import Adam
from chainerlite.optimizers._sgd import SGD, MomentumSGD

__all__ = ["SGD", "Adam", "MomentumSGD"]
