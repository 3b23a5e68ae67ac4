"""Reporter: carries values from wherever they are computed to the current observation."""

from __future__ import annotations

import contextlib
import copy
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from contextvars import ContextVar
from typing import Any, Self, TypeAlias

import numpy as np

from chainerlite._autograd import Variable
from chainerlite.backend._arrays import is_device_array
from chainerlite.configuration import _is_in_generator, _settings
from chainerlite.reporter._basis import Number, Vector, with_basis
from chainerlite.reporter._dict_summary import DictSummary
from chainerlite.reporter._metrics import is_metric, merged

Observation: TypeAlias = MutableMapping[str, Any]


class _Scope:
    """One ``with`` block. Each thread and each asyncio task has a chain of its own."""

    __slots__ = ("observation", "outer", "reporter")

    def __init__(self, reporter: Reporter, observation: Observation | None) -> None:
        self.reporter = reporter
        self.observation = observation  # None leaves the reporter with the one it has

    def __enter__(self) -> None:
        self.outer: _Scope | None = _current.get()
        _current.set(self)

    def __exit__(self, *exc_info: object) -> None:
        if _current.get() is self:
            _current.set(self.outer)
        else:
            self._end_out_of_turn(_is_in_generator())

    def _end_out_of_turn(self, is_in_generator: bool) -> None:
        """A generator that yields inside a block leaves it open, and may end it at any time."""
        scope = _current.get()
        while scope is not None and scope.outer is not self:
            scope = scope.outer
        if scope is None:  # it ended with a block that was round it
            return
        if is_in_generator:
            scope.outer = self.outer
        else:
            _current.set(self.outer)


_current: ContextVar[_Scope | None] = ContextVar("reporter", default=None)


class _Names:
    """The full names of one observer's keys, each built and hashed only once."""

    def __init__(self, prefix: str, observer: Any) -> None:
        self.prefix = prefix
        self.full: dict[str, str] = {}
        # Python reuses the ids of dead objects, so an id alone does not tell who is reporting.
        try:
            self.observer: Callable[[], Any] = weakref.ref(observer)
        except TypeError:  # it takes no weak references, so it is kept alive, and its id with it
            self.observer = lambda: observer

    def add(self, key: str) -> str:
        if len(self.full) >= 4096:  # keys that never come again must not pile up
            self.full.clear()
        name = self.full[key] = f"{self.prefix}/{key}"
        return name


class Reporter:
    """Collects reported values in a dictionary, under the names of those who report them.

    That dictionary is the observation. An observer is an object, usually a link, that has been
    registered under a name, and what it reports as ``key`` is stored as ``name/key``. A `Trainer`
    has a reporter of its own, with the model and all its layers registered.

    `report` goes to the current reporter: that of the innermost ``with reporter:`` or
    ``with reporter.scope(observation):`` block. Each thread and each asyncio task has its own
    blocks, and a new thread starts with none. A block also ends when an exception leaves it.

    Args:
        average_repeats: When a key is reported again in one observation, keep the mean of its
            scalars, as a float, or the merge of its metrics. Otherwise the later value replaces the
            earlier one.

    >>> reporter, model, observation = chainer.Reporter(), chainer.Link(), {}
    >>> reporter.add_observer("main", model)
    >>> with reporter.scope(observation):
    ...     chainer.report({"loss": 0.25}, model)
    >>> observation
    {'main/loss': 0.25}
    """

    _average_repeats = False  # for a pickle from before that argument

    def __init__(self, *, average_repeats: bool = False) -> None:
        self._average_repeats = average_repeats
        self._observers: dict[int, _Names] = {}
        self._observation: Observation = {}

    def __getstate__(self) -> dict[str, Any]:
        # A copy of an observer has another id, so the table is built again.
        observers = [(names.prefix, names.observer()) for names in self._observers.values()]
        return {**vars(self), "_observers": [pair for pair in observers if pair[1] is not None]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _observers={})
        self.add_observers("", state["_observers"])

    def __enter__(self) -> Self:
        """Makes this the current reporter."""
        _Scope(self, None).__enter__()
        return self

    def __exit__(self, *exc_info: object) -> None:
        scope = innermost = _current.get()
        while scope is not None and (scope.reporter is not self or scope.observation is not None):
            scope = scope.outer
        if scope is not None and scope is innermost:
            _current.set(scope.outer)
        elif scope is not None:
            scope._end_out_of_turn(_is_in_generator())

    def scope(self, observation: Observation) -> contextlib.AbstractContextManager[None]:
        """Returns a block in which this is the current reporter and writes to ``observation``."""
        return _Scope(self, observation)

    @property
    def observation(self) -> Observation:
        """The dictionary that receives what this thread or task reports."""
        scope: Any = _current.get()
        if scope is None or scope.reporter is not self or scope.observation is None:
            scope = self._innermost_scope()
        return self._observation if scope is None else scope.observation

    @observation.setter
    def observation(self, observation: Observation) -> None:
        if (scope := self._innermost_scope()) is None:
            self._observation = observation
        else:
            scope.observation = observation

    def _innermost_scope(self) -> Any:
        scope = _current.get()
        while scope is not None and (scope.reporter is not self or scope.observation is None):
            scope = scope.outer
        return scope

    def add_observer(self, name: str, observer: Any) -> None:
        """Registers the object ``observer``, so that the keys it reports get ``name`` and a slash.

        The reporter does not keep a link alive.
        """
        self._observers[id(observer)] = _Names(name, observer)

    def add_observers(self, prefix: str, observers: Iterable[tuple[str, Any]]) -> None:
        """Registers several observers, each under ``prefix + name``.

        Args:
            prefix: What goes in front of each name. No slash is added.
            observers: Pairs of a name and an object, such as ``model.namedlinks(skipself=True)``.
        """
        for name, observer in observers:
            self.add_observer(prefix + name, observer)

    def _add_missing_observers(self, other: Reporter) -> None:
        live = {
            key: names for key, names in self._observers.items() if names.observer() is not None
        }
        self._observers = other._observers | live

    def report(self, values: Mapping[str, Any], observer: Any = None) -> None:
        """Writes values to this reporter's `observation`.

        A scalar array or Variable is copied, so a later change to it does not reach the log.
        Variables and PyTorch's tensors are cut from their graph, unless
        ``config.keep_graph_on_report`` is set.

        Args:
            values: The values by their keys.
            observer: The object whose name goes in front of each key, or None to leave the keys as
                they are. One that is not registered is a KeyError.
        """
        observation: Any = self.observation
        if self._average_repeats:
            observation = _Averaging(observation)
        if observer is None:
            for key, value in values.items():
                observation[key] = value if type(value) is float else _as_it_is_now(value)
            return
        names = self._observers.get(id(observer))
        if names is None or names.observer() is not observer:
            raise KeyError(
                f"report: this {type(observer).__name__} is not registered with the current "
                "reporter; create it inside init_scope(), or call add_observer"
            )
        full = names.full
        for key, value in values.items():
            if type(value) is not float:
                value = _as_it_is_now(value)
            try:
                name = full[key]
            except KeyError:
                name = names.add(key)
            observation[name] = value


class _Mean(Number):
    """The mean of what was reported under a key, which remembers those values."""

    repeats: DictSummary


class _Averaging:
    """Writes to an observation, and averages scalars and (scalar, weight) pairs on the way."""

    def __init__(self, observation: Observation) -> None:
        self._observation = observation

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self._observation:
            value = _averaged(key, self._observation[key], value)
        self._observation[key] = value


def _averaged(key: str, old: Any, new: Any) -> Any:
    if is_metric(old) and is_metric(new):
        return merged(key, old, new)
    both = DictSummary()
    if type(old) is _Mean:
        both += old.repeats
    else:
        both._add_observation({key: old})
    both._add_observation({key: new})
    if both._skipped or (key in both) == (key in both._vectors):
        return new
    if pool := both._vectors.get(key):
        return with_basis(pool.compute(), pool) if pool.count else new
    if not (summary := both[key]).weight:
        return new
    if type(old) is tuple or type(new) is tuple:
        return summary._moments().mean, summary.weight
    mean = _Mean(value := summary._as_value())
    mean._basis, mean.repeats = value._basis, both
    return mean


@contextlib.contextmanager
def averaged_with(earlier: Observation) -> Iterator[None]:
    """A block whose reports are averaged with those of the earlier blocks, in ``earlier``.

    A Variable stays one, with the graph of the last if that is kept.
    """
    if (scope := _current.get()) is None:
        yield
        return
    with scope.reporter.scope(own := dict[str, Any]()):
        yield
    for key, value in own.items():
        _Averaging(earlier)[key] = value
        if isinstance(value, Variable) and isinstance(mean := earlier[key], Number | Vector):
            value = copy.copy(value)
            value._array = value._location.send(np.array(mean, np.result_type(value.dtype, "f")))
            value._basis = mean._basis
        else:
            value = earlier[key]
        scope.reporter.observation[key] = value


def _as_it_is_now(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value if value.ndim else value.copy()
    if isinstance(value, Variable):
        if _settings()["keep_graph_on_report"]:
            return value
        twin = Variable._wrap(_as_it_is_now(value.array), value._requires_grad)
        twin._name, twin._basis = value._name, value._basis
        return twin
    if type(value) is tuple:  # a value and its weight
        return tuple(map(_as_it_is_now, value))
    if is_device_array(value) and value.ndim == 0:
        with value.device:
            return value.copy()
    if hasattr(value, "detach") and hasattr(value, "clone"):  # a tensor such as PyTorch's
        if _settings()["keep_graph_on_report"]:
            return value
        return value.detach() if getattr(value, "ndim", 0) else value.detach().clone()
    return value


def get_current_reporter() -> Reporter:
    """Returns the `Reporter` of the innermost scope in this thread or task.

    Outside any scope it raises IndexError.
    """
    if (scope := _current.get()) is None:
        raise IndexError("there is no current reporter; enter `with reporter:` or reporter.scope()")
    return scope.reporter


def report(values: Mapping[str, Any], observer: Any = None) -> None:
    """Writes values to the observation of the current `Reporter`.

    If there is none it does nothing, so a model that reports runs just as well outside a `Trainer`.
    `Reporter.report` says how the values are stored.

    Args:
        values: The values by their keys. A log averages scalars, pairs ``(value, weight)`` and
            vectors, and merges the metrics of `chainerlite.metrics`.
        observer: The link that reports, usually ``self``. Its registered name goes in front of each
            key, as in ``main/loss``. With None the keys stay as they are.

    >>> chainer.report({"loss": 1.0})  # no reporter is listening
    >>> with chainer.Reporter() as reporter:
    ...     chainer.report({"loss": 0.5})
    >>> reporter.observation
    {'loss': 0.5}
    """
    if (scope := _current.get()) is not None:
        scope.reporter.report(values, observer)


def report_scope(observation: Observation) -> contextlib.AbstractContextManager[None]:
    """Returns a ``with`` block in which `report` writes to the dictionary ``observation``.

    The current reporter and its observers stay the same. If there is none, it raises IndexError.
    """
    return get_current_reporter().scope(observation)
