"""Loggers, which keep what a hand-written loop prints and give its files a place."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
