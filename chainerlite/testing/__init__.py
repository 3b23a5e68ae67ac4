"""Helpers for test suites that were written with ``chainer.testing``, under unittest or pytest."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
