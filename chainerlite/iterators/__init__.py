"""Iterators, which go through a dataset in batches."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.iterators._forever import ForeverDataIterator
    from chainerlite.iterators._prefetching import MultiprocessIterator, MultithreadIterator
    from chainerlite.iterators._serial import OrderSampler, SerialIterator, ShuffleOrderSampler
else:
    _lazy.defer_imports()

__all__ = [
    "ForeverDataIterator",
    "MultiprocessIterator",
    "MultithreadIterator",
    "OrderSampler",
    "SerialIterator",
    "ShuffleOrderSampler",
]
