"""Datasets as tables, whose rows and columns can be sliced, joined and transformed lazily."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
