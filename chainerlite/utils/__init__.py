"""Helpers for writing functions and links: array conversions, sparse matrices and sampling."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
