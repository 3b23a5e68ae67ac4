"""Probability distributions whose densities and samples are differentiable."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
