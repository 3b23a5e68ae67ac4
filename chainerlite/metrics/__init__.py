"""Statistics of a whole dataset, which merge across batches, ranks and resumed runs."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
