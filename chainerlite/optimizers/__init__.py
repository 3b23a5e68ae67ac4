"""Optimizers, which turn gradients into updates of the parameters, and their rules."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
