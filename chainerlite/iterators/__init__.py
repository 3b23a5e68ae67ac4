"""Iterators, which go through a dataset in batches.

Start with `SerialIterator`. `MultithreadIterator` suits a dataset that waits for a disk, and
`MultiprocessIterator` one that computes. Those two read ahead, and so draw each epoch's order
earlier. In their workers, a dataset sees the ``config.train`` of whoever asks for the batch.

After an error in an example, an iterator goes on with the next batch. A StopIteration from a
dataset, an order sampler or a converter becomes a RuntimeError, so that it cannot end an epoch
early.

.. rubric:: Other sources of batches

In place of an iterator, `StandardUpdater` and `Evaluator` take any iterable of batches, such as a
list or PyTorch's DataLoader. Each pass over it is an epoch. A tuple or a dictionary is a batch that
is already stacked, as is a list of tensors, or of arrays that could only be fields. Tensors become
arrays. Any other list holds examples.

A run that resumes reads past the batches that were done. It is exact if the loader draws from the
global generators of NumPy, Python or PyTorch, or from its attribute ``generator``, and if it starts
any workers anew for each pass.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
