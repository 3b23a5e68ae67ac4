"""The training loop: a Trainer runs an updater, and calls extensions when their triggers fire."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
