"""Iterators, which go through a dataset in batches."""

from chainerlite.iterators._forever import ForeverDataIterator
from chainerlite.iterators._prefetching import MultiprocessIterator, MultithreadIterator
from chainerlite.iterators._serial import OrderSampler, SerialIterator, ShuffleOrderSampler

__all__ = [
    "ForeverDataIterator",
    "MultiprocessIterator",
    "MultithreadIterator",
    "OrderSampler",
    "SerialIterator",
    "ShuffleOrderSampler",
]
