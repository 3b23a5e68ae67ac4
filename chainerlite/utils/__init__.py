"""Helpers that work on arrays, sizes and arguments."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
