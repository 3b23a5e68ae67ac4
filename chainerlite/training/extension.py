"""Extension, the interface of whatever a Trainer calls between updates."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from chainerlite import _lazy
from chainerlite._io.state import Stateful
from chainerlite.serializer import Deserializer

if TYPE_CHECKING:
    from chainerlite.training._trainer import Trainer

__all__ = ["PRIORITY_EDITOR", "PRIORITY_READER", "PRIORITY_WRITER", "Extension", "make_extension"]

_T = TypeVar("_T")

# Higher runs first: those that write observations, those that edit them, those that read them.
PRIORITY_WRITER = 300
PRIORITY_EDITOR = 200
PRIORITY_READER = 100


class _Standing(enum.IntEnum):
    """Whose a file is, to a run that has been resumed. Of two answers, the greater holds."""

    UNKNOWN = 0
    OWN = 1
    LATER = 2  # the run's own, from after the snapshot that it goes on from
    FOREIGN = 3


class Extension(Stateful):
    """The base of what a `Trainer` calls between updates. A subclass defines ``__call__``.

    Any function of the trainer will do as an extension. This class supplies the defaults that
    `Trainer.extend` reads, and a subclass may set them:

    - ``trigger`` says when it is called, by default ``(1, "iteration")``.
    - ``priority`` orders the calls of one iteration, the highest first. ``PRIORITY_WRITER`` (300)
      is for those that add to the observation, ``PRIORITY_EDITOR`` (200) for those that change it,
      and the default ``PRIORITY_READER`` (100) for those that only read it.
    - ``name`` is set by the trainer, from `default_name` if it is None.

    One that has state overrides `serialize`, so that snapshots hold it.
    """

    trigger: Any = (1, "iteration")
    priority = PRIORITY_READER
    name: str | None = None

    @property
    def default_name(self) -> str:
        """The name to use if none is given, which is that of the class."""
        return type(self).__name__

    def __call__(self, trainer: Trainer) -> object:
        """Does the extension's work on ``trainer``, each time that the trigger fires."""
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")

    def initialize(self, trainer: Trainer) -> None:
        """Called with the ``trainer`` before the first update, after any snapshot is loaded."""

    def on_error(self, trainer: Trainer, exc: BaseException, tb: Any) -> None:
        """Called when training fails, before `finalize`.

        ``trainer`` is the one that failed, ``exc`` the exception and ``tb`` its traceback.
        """

    def finalize(self) -> None:
        """Called when training ends, in whichever way."""

    # The rest is what the stock extensions can ask of a Trainer besides.

    # Have `initialize` called though the trigger will never fire again.
    _initializes_when_finished = False
    # Be called again, in a run that resumes from a snapshot of this extension's own failure.
    _repeats_after_failure = False
    # Have the gradients saved, in a snapshot that is taken before this extension's turn.
    _reads_gradients = False
    # Have Ctrl-C and SIGTERM wait for the end of the iteration, and the next two methods called.
    _holds_signals = False

    def _agree_on_signal(self, number: int | None) -> int | None:
        """Returns the signal to stop for after this iteration, given this process's own."""
        return number

    def _save_before_stopping(self, trainer: Trainer) -> None:
        """Called when a signal ends the run."""

    def _take_observation(self, trainer: Trainer) -> None:
        """Called in the iterations in which the trigger does not fire, for one that averages."""

    def _load_before_initializing(self, trainer: Trainer) -> None:
        """Called before any extension's `initialize`, which is when a script would load."""

    def _view_of_snapshot(self, deserializer: Deserializer) -> Deserializer:
        """Returns what of a file the trainer is to load."""
        return deserializer

    def _output_names(self) -> list[str] | None:
        """Returns patterns of the files that it replaces, or None if it writes no files at all.

        An earlier run's files of those names are moved aside, at this run's first write.
        """
        return None

    def _standing_of(self, path: str, trainer: Trainer) -> _Standing:
        """Says whose one of those files is."""
        return _Standing.UNKNOWN


def _extensions_of(trainer: Trainer, kind: type[_T]) -> list[_T]:
    """A stand-in for a Trainer, with which an extension is called by hand, has none."""
    entries = getattr(trainer, "_extensions", None)
    found = [entry.extension for entry in entries.values()] if isinstance(entries, dict) else []
    return [each for each in found if isinstance(each, kind)]


def make_extension(
    trigger: Any = None,
    default_name: str | None = None,
    priority: int | None = None,
    finalizer: Callable[[], Any] | None = None,
    initializer: Callable[[Trainer], Any] | None = None,
    on_error: Callable[..., Any] | None = None,
) -> Callable[[Any], Any]:
    """Returns a decorator that gives a function of the trainer the attributes of an `Extension`.

    Args:
        trigger: When it is called. With None, in every iteration.
        default_name: Its name in the trainer. With None, that of the function.
        priority: The higher, the earlier it runs. With None, ``PRIORITY_READER``.
        finalizer: Called with no arguments when training ends.
        initializer: Called with the trainer before the first update.
        on_error: Called as ``on_error(trainer, exception, traceback)`` when training fails.

    >>> @chainer.training.make_extension(trigger=(1, "epoch"))
    ... def announce(trainer):
    ...     print("finished epoch", trainer.updater.epoch)
    >>> announce.trigger, announce.default_name
    ((1, 'epoch'), 'announce')
    """

    def decorate(function: Any) -> Any:
        function.trigger = Extension.trigger if trigger is None else trigger
        function.default_name = default_name or function.__name__
        function.priority = Extension.priority if priority is None else priority
        function.finalize = finalizer
        function.initialize = initializer
        function.on_error = on_error
        return function

    return decorate


__getattr__ = _lazy.with_fallback(__name__)
