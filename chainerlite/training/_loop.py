"""Loop, which gives a hand-written loop the extensions of a Trainer."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, Self

from chainerlite._autograd import no_backprop_mode
from chainerlite.configuration import using_config
from chainerlite.dataset._reading import one_pass
from chainerlite.training._evaluating import (
    BatchSummary,
    count_batches,
    count_loaded,
    expect_an_end,
    report_results,
)
from chainerlite.training._progress import Progress
from chainerlite.training._resuming import restorer
from chainerlite.training._statistics import warn_of_skipped
from chainerlite.training._trainer import Trainer
from chainerlite.training._turns import Turns

_END = object()
_ENDED = "a loader that has ended; a generator can be read only once"


class Loop(Trainer):
    """A Trainer whose steps you write yourself, with chainerlite or with PyTorch.

    Use it in a ``with`` block, in place of calling ``run``. Iterating over it gives the numbers of
    the epochs, from 0. Each batch of `batches` is an iteration, and an epoch with no call of
    `batches` is one. The last iteration of an epoch lasts until the epoch's code has ended, so that
    it takes in a `validation` and whatever else is reported after the batches. What is reported
    after the last epoch is not logged.

    A run that resumes in the middle of an epoch runs the start of the epoch's code again, and reads
    past the batches that are done. That is exact unless the loader keeps random state between
    epochs that is not in ``state``, as persistent workers do, or has no ``len`` and draws for each
    batch. Local variables are not saved.

    Args:
        model: A link or a PyTorch module, a dictionary of them by name, or None.
        optimizer: An optimizer of either library, a dictionary of them, or None. A single model or
            optimizer has the name "main".
        stop_trigger: Such as ``(10, "epoch")``. With None, the loop goes on until a ``break``.
        out: The folder for the extensions' files.
        extensions: Extensions to add at once. ``extend`` adds others before the first epoch.
        state: By name, whatever else a snapshot is to hold: objects with ``serialize`` or
            ``state_dict``, such as PyTorch's schedulers, and random generators.
        average_repeats: Average the values of a key that is reported several times in one
            iteration. Otherwise the last one stays.

    >>> from chainerlite.training import Loop, extensions
    >>> shown = [extensions.LogReport(), extensions.PrintReport(["epoch", "size"])]
    >>> with Loop(None, None, (2, "epoch"), "result", shown) as loop:
    ...     for epoch in loop:
    ...         for batch in loop.batches([[1, 2, 3], [4]]):
    ...             chainer.report({"size": len(batch) + epoch})
    epoch       size
    1           2
    2           3
    """

    updater: Progress
    _block: contextlib.ExitStack | None = None
    _turns: Turns
    _is_open = False  # an iteration that is going to count is under way
    _length: int | None = None  # of this epoch's loader, once it has one; 0 if unknown
    _has_more = False  # the loader has not run out

    def __init__(
        self,
        model: Any,
        optimizer: Any,
        stop_trigger: Any = None,
        out: str | os.PathLike[str] = "result",
        extensions: Iterable[Any] | None = None,
        *,
        state: Mapping[str, Any] | None = None,
        average_repeats: bool = False,
    ) -> None:
        progress = Progress(model, optimizer, state or {})
        super().__init__(progress, stop_trigger, out, extensions, average_repeats=average_repeats)
        self._scopes = contextlib.ExitStack()  # of the iteration, and of validations inside it
        self._restorers: list[Callable[[], Any]] = []  # while an epoch is being replayed

    def run(self, show_loop_exception_msg: bool = True) -> None:
        raise TypeError("Loop: has no run; write `with loop:`, and in it `for epoch in loop:`")

    def __enter__(self) -> Self:
        self._block = contextlib.ExitStack()
        return self

    def __exit__(self, *exc_info: Any) -> None:
        block, self._block = self._block or contextlib.ExitStack(), None
        block.callback(self._scopes.close)
        if exc_info[0] is not None:
            block.__exit__(*exc_info)
            return
        with block:  # after a break
            if self._is_open and (self._length is not None or self.observation):
                self._end_iteration(ends_epoch=not self._has_more)

    def __iter__(self) -> Iterator[int]:
        """Yields the number of each epoch, from 0 or from where a snapshot left off."""
        if self._block is None:
            raise RuntimeError("Loop: needs to be used inside `with loop:`, which ends the run")
        self._turns = self._block.enter_context(self._running(True))
        self._open(self._turns.catch_up())
        while self._is_open:
            self._length, self._has_more = None, False
            if self.updater.batches:
                parts = self.updater.foreign_parts().values()
                self._restorers = [restorer(self), *(part.restorer() for part in parts)]
            self.updater.start_epoch()
            yield self.updater.epoch
            if self._is_open:
                self._end_iteration(ends_epoch=True)

    def _open(self, counts: bool) -> None:
        """After the last iteration, the rest of an epoch's code still gets an observation."""
        self._is_open, last = counts, self.observation
        self._scopes.enter_context(self._turns.next_iteration())
        self._validations: list[Generator[Any, None, None]] = []
        if not counts:
            self.observation.update(last)

    def _end_iteration(self, ends_epoch: bool) -> None:
        while self._validations:  # one that was left with a break
            self._validations.pop().close()
        self._is_open = False
        with self._scopes:
            self.updater.advance(ends_epoch, self._length or 0)
            self._turns.call_extensions()
        if not (goes_on := self._turns.should_go_on()):
            self._turns.stop_for_any_signal()  # before any code at the end of the epoch
        self._open(goes_on)

    @property
    def batch_index(self) -> int:
        """The place of this batch in its epoch, from 0. Unlike ``enumerate``, it resumes."""
        return self.updater.batches

    def batches(self, loader: Iterable[Any]) -> Iterator[Any]:
        """Yields an epoch's batches, and calls the extensions after each. Call it once an epoch.

        ``loader`` is any iterable that gives a new pass each time, such as a list, PyTorch's
        DataLoader or a `SerialIterator` with ``repeat=False``. Its batches come as they are. In a
        run that resumes in the middle of an epoch, those that are done are read and dropped.
        """
        if not self._is_open or self._length is not None:
            raise RuntimeError("Loop.batches: needs to be called once inside `for epoch in loop:`")
        self.updater.start_loader(loader)
        source = _from_the_start("Loop.batches", loader)
        self._length, self._has_more = count_batches(loader), True
        return self._batches(source, self._length)

    def _batches(self, source: Iterator[Any], length: int) -> Iterator[Any]:
        progress = self.updater
        collections.deque(itertools.islice(source, progress.batches), 0)
        batch = self._fetch(source, progress.batches < length, self._finish_replaying)
        if batch is _END:
            raise ValueError(
                f"Loop.batches: needs more than {progress.batches} batches in epoch "
                f"{progress.epoch}, got {_ENDED}"
            )
        while batch is not _END and self._is_open:
            yield batch
            batch = self._fetch(source, progress.batches + 1 < length, self._end_batch)
        self._has_more = False

    def _fetch(self, source: Iterator[Any], has_more: bool, between: Callable[[], None]) -> Any:
        """Reading may draw random numbers, so it comes last if the length says there is more."""
        if has_more:
            between()
            return next(source, _END) if self._is_open else _END
        if (batch := next(source, _END)) is not _END:
            between()
        return batch

    def _end_batch(self) -> None:
        self._end_iteration(ends_epoch=False)

    def _finish_replaying(self) -> None:
        """Takes back what the code at the start of the epoch has done for the second time."""
        if self._restorers:
            self.observation.clear()
        while self._restorers:
            self._restorers.pop()()

    def validation(self, loader: Iterable[Any], name: str = "validation") -> Iterator[Any]:
        """Yields batches, and then reports the numbers of them all, as an `Evaluator` does.

        For chainerlite's links ``config.train`` is off meanwhile, and no graph is made. A plain
        value is weighted by the examples of its batch, which are counted from the loader or from
        the arrays. For batches of another kind, report ``(value, examples)``.

        Args:
            loader: An iterable of batches, as for `batches`.
            name: What was reported as ``key`` is in ``observation`` as ``name/key``, as soon as the
                batches end.
        """
        if self._block is None or not self._is_looping:
            raise RuntimeError("Loop.validation: needs to be called inside `for epoch in loop:`")
        batches = self._validation(_from_the_start("Loop.validation", loader), loader, name)
        self._validations.append(batches)
        self._scopes.callback(batches.close)
        return _closing(batches)

    def _validation(
        self, source: Iterator[Any], loader: Any, name: str
    ) -> Generator[Any, None, None]:
        summary, is_left, index = BatchSummary(weighted=True), False, -1
        for index, batch in enumerate(source):
            observation: dict[str, Any] = {}
            with self.reporter.scope(observation), using_config("train", False), no_backprop_mode():
                try:
                    yield batch
                except GeneratorExit:
                    is_left = True
            if not is_left or observation:
                summary.add(observation, count_loaded(batch, loader, index))
            if is_left:
                break
        if index < 0:
            raise ValueError(f"Loop.validation: needs a batch, got {_ENDED}")
        results, skipped = summary.results(), summary.skipped()
        warn_of_skipped(self, {key: held for key, held in skipped.items() if key not in results})
        report_results({f"{name}/{key}": value for key, value in results.items()})


def _closing(batches: Generator[Any, None, None]) -> Iterator[Any]:
    """A ``break`` drops this generator, and so closes the other at once."""
    yield from batches


def _from_the_start(call: str, loader: Any) -> Iterator[Any]:
    expect_an_end(call, loader)
    if hasattr(loader, "reset"):
        loader.reset()
    return one_pass(loader)
