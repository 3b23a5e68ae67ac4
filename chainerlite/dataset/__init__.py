"""The interfaces of datasets and iterators, the making of batches, and the download cache."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
