"""Notices when code reads the values or the graph of a Variable, which no replay could repeat.

A watched Variable has a subclass for its class, so that no other pays for this.
"""

from __future__ import annotations

import dis
import functools
import sys
import threading
import weakref
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from chainerlite._autograd import FunctionNode, Variable, VariableNode, as_array
from chainerlite._autograd.function_node import any_requires_grad

Alarm = Callable[[Variable, str], None]  # takes the Variable, and what was done to it

# These look only at shapes and dtypes, except inside an op. The op table's tests hold them to it.
_STOCK = tuple(
    f"chainerlite.{name}"
    for name in """_autograd.arithmetic _autograd.indexing _autograd.op _autograd.shaping
    _autograd.summation _autograd.function_node backend functions links nnp._running.network
    nnp._running.runner""".split()
)
_HARMLESS = {
    *(vars(Variable)[name].fget.__code__ for name in "shape ndim size dtype _location".split()),
    *(each.__code__ for each in (Variable.__len__, FunctionNode._enter, any_requires_grad)),
    VariableNode.__init__.__code__,
}
_PASSING_ON = {as_array.__code__, vars(Variable)["node"].fget.__code__}
_FORM = {"shape", "ndim", "size", "dtype"}
_FILLERS = {"EXTENDED_ARG", "PRECALL", "PUSH_NULL"}

_watched: dict[int, tuple[Alarm, int]] = {}  # by id, with the thread that records


@functools.lru_cache(maxsize=1024)
def _asks_for_the_form(code: CodeType, offset: int) -> bool:
    """Says whether the array that the code reads there serves only as in ``x.data.shape``."""
    steps = [each for each in dis.get_instructions(code) if each.opname not in _FILLERS]
    here = sum(each.offset <= offset for each in steps) - 1
    if here + 2 >= len(steps):
        return False
    following, last = steps[here + 1 : here + 3]
    if following.opname == "CALL" and following.arg == 1 and steps[here].opname == "LOAD_ATTR":
        is_of_a_name = steps[here - 1].opname.startswith("LOAD_FAST") and here > 1
        return is_of_a_name and steps[here - 2].argval in ("len", "get_array_module")
    if following.opname == "LOAD_CONST":
        return following.argval is None and last.opname == "IS_OP"
    is_attribute = following.opname == "LOAD_ATTR" and following.argval in _FORM
    return is_attribute or following.opname.endswith("_NONE")


def _is_harmless(frame: Any) -> bool:
    while frame.f_code in _PASSING_ON:
        frame = frame.f_back
    if frame.f_code in _HARMLESS or frame.f_globals.get("__name__", "").startswith(_STOCK):
        return True
    return _asks_for_the_form(frame.f_code, frame.f_lasti)


def _tell(x: Variable, deed: str, frame: FrameType | None = None) -> None:
    if (entry := _watched.get(id(x))) is not None:
        alarm, thread = entry
        if thread != threading.get_ident():
            alarm(x, "uses in another thread")
        elif frame is None or not _is_harmless(frame):
            alarm(x, deed)


def _watching(name: str, deed: str) -> property:
    def get(x: Variable) -> Any:
        _tell(x, deed, sys._getframe(1))
        return vars(x)[name]

    def put(x: Variable, value: Any) -> None:
        _tell(x, deed, sys._getframe(1))
        vars(x)[name] = value

    return property(get, put)


@functools.cache
def _watched_class(kind: Any) -> type[Variable]:
    def reduced(x: Variable, protocol: int) -> Any:
        _tell(x, "copies")
        return object.__new__, (kind,), x.__getstate__()

    members = {
        "_array": _watching("_array", "reads the values of"),
        "_node": _watching("_node", "works on the graph of"),
        "__reduce_ex__": reduced,
        "_unwatched": kind,
    }
    return type(kind.__name__, (kind,), members)


class Watch:
    """Calls ``alarm`` for the Variables that it is given, until `close`."""

    def __init__(self, alarm: Alarm) -> None:
        self._entry = alarm, threading.get_ident()
        self._variables: list[weakref.ref[Any]] = []

    def add(self, x: Variable) -> bool:
        """Returns False if it is watched already, which another thread may be doing."""
        if id(x) in _watched:
            return False
        _watched[key := id(x)] = self._entry
        self._variables.append(weakref.ref(x, lambda _: _watched.pop(key, None)))
        x.__class__ = _watched_class(type(x))  # type: ignore[arg-type]
        return True

    def close(self) -> None:
        for reference in self._variables:
            if (x := reference()) is not None:
                x.__class__ = x._unwatched
                del _watched[id(x)]
        self._variables = []
        del self._entry  # whose alarm leads back here, and holds all that was recorded
