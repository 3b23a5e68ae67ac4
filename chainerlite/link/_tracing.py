"""Records a link's call, and decides from two such recordings whether a replay would be right."""

from __future__ import annotations

import copy
import dataclasses
import dis
import functools
import inspect
import os
import sys
from collections.abc import Callable, Container, Mapping
from types import CodeType
from typing import Any, Generic, TypeVar

from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite._trace.graph import Graph, Origin, first_difference, is_same
from chainerlite._trace.nesting import NotPlainError, flattened
from chainerlite._trace.recorder import Recorder
from chainerlite.backend._arrays import Array, is_array
from chainerlite.link._link import Link
from chainerlite.link._visible_state import Place, VisibleState
from chainerlite.reporter._reporter import _Scope, report

Compiled = TypeVar("Compiled")

MOST_KEYS = 32  # that a cache keeps
_MOST_TRIES = 4  # the first may make the layers, and then two have to agree
_ABSENT = object()
_LIBRARIES = "chainerlite.", "numpy.", "contextlib", "copy"  # whose lines are not the user's
# For code that runs a part of a model which is no link: how to tell that part from its locals.
ORIGINS: dict[CodeType, Callable[[Mapping[str, Any]], Origin]] = {}


@dataclasses.dataclass
class Recording:
    """One call. The graph's outputs are the leaves of its result, and if live of its side effects.

    Attributes:
        writes: The attributes that it set to Variables, each with the type of what was there.
        reports: Each call of ``report``, as the structure of its values and the observer.
        escape: What it did that a replay would not, and where. None if nothing.
        error: What it raised, in which case it has been undone.
    """

    result: Any = None
    escape: str | None = None
    error: Exception | None = None
    keeps_state: bool = False
    structure: Any = None
    writes: list[tuple[dict[str, Any], str, type]] = dataclasses.field(default_factory=list)
    reports: list[tuple[Any, Any]] = dataclasses.field(default_factory=list)
    leaves: list[Any] = dataclasses.field(default_factory=list)
    copies: list[tuple[Array, Array]] = dataclasses.field(default_factory=list)
    graph: Graph = dataclasses.field(init=False)
    state: VisibleState = dataclasses.field(init=False)


class Listener(list[tuple[dict[str, Any], Any]]):
    """Stands in for the reporter."""

    def report(self, values: Mapping[str, Any], observer: Any = None) -> None:
        self.append((dict(values), observer))


@functools.lru_cache(maxsize=1024)
def _globals_of(code: CodeType) -> list[str]:
    found = dis.get_instructions(code)
    return [each.argval for each in found if each.opname in ("LOAD_GLOBAL", "STORE_GLOBAL")]


class _Locator:
    """Reads from the stack which link and which line are running, and notes the globals in use."""

    def __init__(self, links: list[tuple[str, Link]]) -> None:
        self._links = {id(link): path for path, link in reversed(links)}
        self._root = type(links[0][1]).__name__
        self._top = id(sys._getframe(1))  # the frame itself would keep the call's results alive
        self._seen: dict[Any, dict[str, Any]] = {}

    def __call__(self) -> Origin:
        frame, origin, line = sys._getframe(1), None, ""
        while frame is not None and id(frame) != self._top:
            code, module = frame.f_code, frame.f_globals
            if not module.get("__name__", "").startswith(_LIBRARIES):
                self._seen[code] = module
                line = line or f"{os.path.basename(code.co_filename)}, line {frame.f_lineno}"
            if origin is None and code in ORIGINS:
                origin = ORIGINS[code](frame.f_locals)
            if origin is None and code is Link.__call__.__code__:
                link = frame.f_locals["self"]
                if id(link) in self._links:
                    origin = Origin(self._links[id(link)].strip("/"), type(link).__name__)
            frame = frame.f_back  # type: ignore[assignment]
        return (origin or Origin("", self._root))._replace(line=line)

    def names(self) -> list[Place]:
        used = ((module, name) for code, module in self._seen.items() for name in _globals_of(code))
        return list({(id(m), name): (m, name) for m, name in used if name in m}.values())


def argument_names(link: Link) -> tuple[str, ...]:
    """Returns those of the positional parameters of its ``forward``, or of its ``inputs``."""
    if isinstance(names := getattr(link, "inputs", None), tuple) and {*map(type, names)} == {str}:
        return names
    is_own = type(link).__call__ is not Link.__call__
    parameters = inspect.signature(link if is_own else link.forward).parameters.values()
    return tuple(each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)


def _held(links: list[tuple[str, Link]]) -> list[tuple[str, Operand]]:
    return [
        (f"{path.rstrip('/')}/{name}", value)
        for path, link in reversed(links)
        for name, value in vars(link).items()
        if name in link._params or (name in link._persistent and is_array(value))
    ]


def record(
    link: Link,
    call: Callable[..., Any],
    inputs: list[Operand],
    is_live: bool,
    foreign: Container[type] = (),
) -> Recording:
    """Makes the call, with a Variable for each input. Its reports are passed on if ``is_live``."""
    links = list(link.namedlinks())
    before, held = [dict(vars(each)) for _, each in links], _held(links)
    recorder = Recorder(locate := _Locator(links), held, is_live, foreign)
    found, listener = Recording(), Listener()
    here = Origin(kind=type(link).__name__)
    with recorder, _Scope(listener, None):  # type: ignore[arg-type]
        for x in {id(x): x for _, x in held if isinstance(x, Variable)}.values():
            recorder.watch(x)
        try:
            found.result = call(*map(recorder.input, inputs))
        except Exception as error:
            found.error = error
    if found.error is not None:
        recorder.undo()
        for (_, each), attributes in zip(links, before, strict=True):
            _restore(each, attributes)
        said = f"{type(found.error).__name__}: {found.error}".splitlines()[0]
        found.escape = f"{here}: given Variables, it raises {said}"
        return found
    try:
        found.structure = flattened(found.result, found.leaves)
        if is_live:
            found.reports = [(flattened(each, found.leaves), who) for each, who in listener]
    except NotPlainError as error:
        recorder.give_up(f"returns or reports a {error}, which may hold anything", here)
    replaced = _note_writes(found, links, before, is_live)
    found.graph = graph = recorder.graph(found.leaves)
    for slot, x in graph.parameters.items():
        if id(x) in replaced and any(slot in node.inputs for node in graph.nodes):
            found.keeps_state = True
            recorder.give_up(f"keeps {replaced[id(x)][0]!r} between calls", replaced[id(x)][1])
    ignored = {(id(own), name) for own, name, _ in found.writes}
    live = {id(x) for x in graph.constants.values()}
    found.state = VisibleState(list(link.namedlinks()), locate.names(), ignored, live)
    found.escape, found.copies = recorder.escape, recorder.copies()
    for values, observer in listener if is_live else ():
        report(values, observer)
    return found


def _restore(link: Link, attributes: dict[str, Any]) -> None:
    """Layers and persistent values that the call has made stay."""
    own = vars(link)
    for name, value in list(own.items()):
        if name not in link._persistent and not isinstance(value, Link | Parameter):
            if name in attributes:
                own[name] = attributes[name]
            else:
                del own[name]


def _note_writes(
    found: Recording, links: list[tuple[str, Link]], before: list[dict[str, Any]], is_live: bool
) -> dict[int, tuple[str, Origin]]:
    """Returns the Variables that were written over, by their ids."""
    replaced = {}
    for (path, link), attributes in zip(links, before, strict=True):
        for name, new in vars(link).items():
            old = attributes.get(name, _ABSENT)
            if new is not old and isinstance(new, Variable) and name not in link._params:
                found.writes.append((vars(link), name, type(old)))
                found.leaves += [new] * is_live
                replaced[id(old)] = name, Origin(path.strip("/"), type(link).__name__)
    return replaced


def disagreement(first: Recording, second: Recording) -> str | None:
    """Says why the second of two calls in a row cannot stand for those to come, if it cannot."""
    if (changed := first.state.change()) is not None:
        second.keeps_state = True
        return f"{changed} changes from one call to the next"
    if not all(is_same(*pair) for pair in first.copies):
        second.keeps_state = True
        return "an array that it computes with changes from one call to the next"
    if (origin := first_difference(first.graph, second.graph)) is not None:
        return f"{origin}: it computes something else from one call to the next"
    if (first.structure, first.reports) != (second.structure, second.reports):
        return "it returns or reports something else from one call to the next"
    return None


@dataclasses.dataclass
class Entry(Generic[Compiled]):
    """What is known of the calls with one kind of arguments."""

    compiled: Compiled | None = None
    reason: str | None = None  # for which the latest of them was not compiled
    tries: int = 0
    takes_arrays: bool = False  # the call fails on Variables
    _last: Recording | None = None

    @property
    def is_open(self) -> bool:
        return self.tries < _MOST_TRIES

    def learn(self, found: Recording, compile: Callable[[Recording], Compiled]) -> None:
        last, self._last, self.reason = self._last, None, found.escape
        self.takes_arrays = found.error is not None
        self.tries = _MOST_TRIES if self.takes_arrays else self.tries + 1
        if found.escape is None and last is not None:
            self.reason = disagreement(last, found)
            if self.reason is None:
                self.compiled = compile(found)
                return
        if found.escape is None and self.is_open:
            self._last = copy.copy(found)
            self._last.result, self._last.leaves = None, []


class Cache(dict[Any, Entry[Compiled]]):
    """Drops its oldest entry when it is full."""

    def __missing__(self, key: Any) -> Entry[Compiled]:
        if len(self) >= MOST_KEYS:
            self.pop(next(iter(self)), None)
        return self.setdefault(key, Entry())

    def reasons(self) -> list[str]:
        return list(
            dict.fromkeys(
                r for each in list(self.values()) for r in (each.reason or "").splitlines()
            )
        )
