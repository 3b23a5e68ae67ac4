"""Triggers: callables that take the trainer and say whether the time has come."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
