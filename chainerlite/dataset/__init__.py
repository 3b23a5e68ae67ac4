"""Base classes for datasets and iterators, the making of batches, and the download cache.

A dataset is anything with a length whose items are examples. An iterator draws lists of examples
from it, and a converter, usually `concat_examples`, stacks each list into arrays. The ready-made
datasets are in `chainerlite.datasets`, and the iterators in `chainerlite.iterators`.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
