"""The base classes of optimizers and of their rules, and the hooks under their older names."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__, unlisted="Hooks")
