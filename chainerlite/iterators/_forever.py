"""An iterator that starts its loader again whenever that runs out."""

from __future__ import annotations

from typing import Any

from chainerlite._io.state import State
from chainerlite.dataset import Iterator, send_to_device
from chainerlite.dataset._nested import destination
from chainerlite.dataset._reading import one_pass, stray
from chainerlite.iterators._serial import Batching

_END = object()


class ForeverDataIterator(Iterator):
    """Yields a loader's batches without end, by starting it again whenever it runs out.

    No batch is kept, so a loader that shuffles does so anew for each pass. Its ``len`` is the
    number of batches in a pass. It can be saved if the loader has a ``serialize``.

    Args:
        data_loader: Anything that gives a new pass for each ``iter``, or an iterator with a
            ``reset`` method, such as a `SerialIterator` that does not repeat. A pass with no batch,
            as from a generator that has ended, is a ValueError.
        device: Where `send_to_device` is to move each batch. None leaves it where it is.

    >>> batches = chainer.iterators.ForeverDataIterator(["a", "b"])
    >>> [next(batches) for _ in range(5)]
    ['a', 'b', 'a', 'b', 'a']
    """

    def __init__(self, data_loader: Any, device: Any = None) -> None:
        self.data_loader = data_loader
        self.device = destination("ForeverDataIterator", device)
        self._pass = one_pass(data_loader)

    def __next__(self) -> Any:
        if (batch := next(self._pass, _END)) is _END:
            self._start_again()
            if (batch := next(self._pass, _END)) is _END:
                raise ValueError(
                    "ForeverDataIterator: needs a batch in every pass, but the "
                    f"{type(self.data_loader).__name__} is empty or can be read only once; give a "
                    "list, a SerialIterator, or an object whose __iter__ starts again"
                )
        return send_to_device(batch, self.device)

    def _start_again(self) -> None:
        try:
            if self._pass is self.data_loader and hasattr(self.data_loader, "reset"):
                self.data_loader.reset()
            self._pass = one_pass(self.data_loader)
        except StopIteration as error:
            raise stray("ForeverDataIterator: starting the loader again", error) from error

    def __len__(self) -> int:
        """The number of batches in one pass."""
        loader = self.data_loader
        if isinstance(loader, Batching) and not hasattr(loader, "__len__"):
            return loader._epoch_batches
        return len(loader)

    def __bool__(self) -> bool:
        return True  # without asking for a length, which the loader may not have

    def finalize(self) -> None:
        """Finalizes the loader, if that is an `Iterator`."""
        if isinstance(self.data_loader, Iterator):
            self.data_loader.finalize()

    def _state_to_save(self) -> State:
        if not hasattr(self.data_loader, "serialize"):
            raise TypeError(
                "ForeverDataIterator: saving the position needs a loader with a serialize method, "
                f"such as a SerialIterator, got {type(self.data_loader).__name__}"
            )
        return {"/": self.data_loader}
