"""A frozen copy of any link."""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from chainerlite._autograd import Variable, as_array
from chainerlite._trace.nesting import NotPlainError, flattened, leaf_names, nested
from chainerlite._trace.planning import with_own_results
from chainerlite.backend._arrays import Array, is_array, to_host
from chainerlite.inference import _values
from chainerlite.inference._batch_independence import Arrays
from chainerlite.inference._batching import MisfitError
from chainerlite.inference._frozen import Frozen, predicting
from chainerlite.inference._modes import default_to_testing
from chainerlite.inference._options import Options
from chainerlite.inference._profiler import Spans
from chainerlite.inference._values import TraceLevel
from chainerlite.link._link import Link
from chainerlite.link._tracing import Entry, Listener, Recording, disagreement, record
from chainerlite.link._visible_state import VisibleState
from chainerlite.reporter._reporter import _Scope
from chainerlite.utils import _random

AnyLink = TypeVar("AnyLink", bound=Link)


def frozen(link: AnyLink, shares_weights: bool = False) -> AnyLink:
    """Returns a copy with no gradients and no optimizer's state, whose calls leave it alone.

    A ``train`` or ``test`` that such a call leaves out gets its value for testing.
    """
    memo: dict[int, Any] = {}
    for parameter in link.params():
        memo |= {id(each): None for each in (parameter.update_rule, parameter.grad)}
        if shares_weights:
            memo[id(parameter.array)] = parameter.array
    for each in link.links():
        for value in vars(each).values():
            try:
                if not (isinstance(value, Link | Variable) or is_array(value)):
                    copy.copy(value)
            except TypeError:  # such as a module, a lock or an open file
                memo[id(value)] = value
    default_to_testing(twin := copy.deepcopy(link, memo))
    return twin


class FrozenLink(Frozen):
    """``structures`` says, for the names of the arrays that a call gave, how they were nested."""

    def __init__(self, link: Link, device: _values.Device, options: Options) -> None:
        super().__init__(device, options)
        self.structures: dict[tuple[str, ...], Any] = {}
        self._link = frozen(link).to_device(self.device)
        self._empty = {path: p for path, p in self._link.namedparams() if p.array is None}
        dtypes = {p.dtype for p in self._link.params() if p.array is not None}
        self._takes_float64 = dtypes != {np.dtype(np.float32)}

    def _sent(self, batch: Arrays) -> dict[str, Array]:
        given = {}
        for name, x in batch.items():
            if x.dtype == np.float64 and not self._takes_float64:
                x = x.astype(np.float32)
            given[name] = x if self.device.xp is np else self.device.send(x)
        return given

    def _results(self, given: dict[str, Array], spans: Spans, structure: Any) -> dict[str, Array]:
        key = structure, *[(x.shape, x.dtype) for x in given.values()]
        if (compiled := (entry := self.cache[key]).compiled) is not None:
            program, names = compiled
            return dict(zip(names, self._replayed(program, given.values(), spans), strict=True))
        with self._lock, predicting(), self._op_spans(spans):  # a link may keep things
            result = self._plainly(entry, list(given.values()), structure, spans)
            self._expect_no_new_weights()
        return self._named(result)

    def shortcut(self, inputs: tuple[np.ndarray, ...], structure: Any) -> Callable[..., Any] | None:
        """Returns a function that gives the result for such arrays, once they have a program."""
        entry = self.cache.get((structure, *[(x.shape, x.dtype) for x in inputs]))
        if entry is None or entry.compiled is None or self.device.xp is not np:
            return None
        program, names = entry.compiled
        run, outputs = with_own_results(program), self.structures[names]
        is_bare = type(nested(outputs, itertools.repeat(inputs[0]))) is np.ndarray

        def result(*xs: np.ndarray) -> Any:
            if type(ys := run(*xs)) is tuple:
                return ys[0] if is_bare else nested(outputs, iter(ys))
            return ys if is_bare else nested(outputs, iter([ys]))

        return result

    def _plainly(self, entry: Entry[Any], inputs: list[Array], structure: Any, spans: Spans) -> Any:
        def compile(found: Recording) -> Any:
            with spans.of(TraceLevel.MODEL_TRACE, "rewrite", self.device):
                return self._compiled(found.graph), leaf_names(found.structure, "y")

        def call(*xs: Any) -> Any:
            with _Scope(Listener(), None):  # type: ignore[arg-type]
                return self._link(*nested(structure, iter(xs)))

        if not entry.is_open or entry.compiled or (entry.tries and not self._tunes):
            return call(*(inputs if entry.takes_arrays else _variables(inputs)))
        found = self._recorded(self._link, inputs, structure)
        result = found.result if found.error is None else call(*inputs)
        entry.learn(found, compile)
        return result

    @staticmethod
    def _recorded(link: Link, inputs: list[Array], structure: Any) -> Recording:
        return record(link, lambda *xs: link(*nested(structure, iter(xs))), inputs, is_live=False)

    def _named(self, result: Any) -> dict[str, Array]:
        try:
            structure = flattened(result, leaves := list[Any]())
        except NotPlainError as error:
            needs = "Variables or arrays, alone or in tuples, lists or dictionaries"
            raise TypeError(f"predict: the model must return {needs}, got a {error}") from None
        names = leaf_names(structure, "y")
        self.structures[names] = structure
        return dict(zip(names, map(as_array, leaves), strict=True))

    def _expect_no_new_weights(self) -> None:
        for path, parameter in self._empty.items():
            if parameter.array is not None:
                raise ValueError(
                    f"Predictor: {path} had no values when the model was frozen; load its weights "
                    "or call the model once, and then make the Predictor"
                )

    def trial(self, structure: Any, batch: Arrays) -> Arrays:
        """Runs a batch and leaves no mark. A model that keeps state must not be run in batches."""
        with self._lock, self.device.create_context(), predicting(), _without_a_trace():
            twin, inputs = frozen(self._link, True), list(self._sent(batch).values())
            first, second = (self._recorded(twin, inputs, structure) for _ in range(2))
            if first.error or second.error:  # it takes bare arrays, so only its state can tell
                state = VisibleState(twin.namedlinks(), (), (), ())
                try:
                    second.result = twin(*nested(structure, iter(inputs)))
                except Exception:  # the real call will say why
                    raise MisfitError from None
                second.keeps_state = state.change() is not None
            else:
                disagreement(first, second)
            if first.keeps_state or second.keeps_state:
                raise MisfitError
            return {name: to_host(y) for name, y in self._named(second.result).items()}


def _variables(inputs: list[Array]) -> list[Variable]:
    return [Variable(x, requires_grad=False) for x in inputs]


@contextlib.contextmanager
def _without_a_trace() -> Iterator[None]:
    state = _random.get_global_state()
    try:
        with _Scope(Listener(), None):  # type: ignore[arg-type]
            yield
    finally:
        _random.set_global_state(state)
