"""static_graph, which replays a link's ``forward`` from a trace."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar, overload

import numpy as np

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.hooks import get_function_hooks, unwatched_settings
from chainerlite._trace.graph import Graph, Origin
from chainerlite._trace.nesting import NotPlainError, flattened, nested
from chainerlite._trace.recorder import Recorder
from chainerlite._trace.replay import Replay
from chainerlite.backend._devices import get_device_from_array
from chainerlite.configuration import _process, _scope, _thread
from chainerlite.link._hook import active_link_hooks
from chainerlite.link._link import Link
from chainerlite.link._tracing import Cache, Entry, Recording, record
from chainerlite.reporter._reporter import report

Forward = TypeVar("Forward", bound=Callable[..., Any])

_USUAL = {"_array", "_node", "_requires_grad"}  # among the attributes of a Variable
_STOCK = {"_basis", "_ignore_label"}
_parameter_form = attrgetter(
    "_array.shape", "_array.dtype", "_array.__class__", "_node.requires_grad"
)


def _form(x: Operand) -> Any:
    wants = None
    if isinstance(x, Variable):
        x, wants = x._array, (x._requires_grad, (x._node or x.node).requires_grad)
    if type(x) is np.ndarray:
        return x.shape, x.dtype, wants
    return x is not None and (x.shape, x.dtype, wants, get_device_from_array(x))


class _Compiled:
    def __init__(self, found: Recording) -> None:
        self._replay, self._state = Replay(found.graph), found.state
        self._structure, self._reports, self._writes = found.structure, found.reports, found.writes
        self._parameters = list(found.graph.parameters.values())
        for each in self._parameters:
            each.node  # noqa: B018 (which makes it)
        self._forms = list(map(_parameter_form, self._parameters))
        notes = enumerate(map(vars, found.leaves))
        self._notes = [(i, name, own[name]) for i, own in notes for name in _STOCK & own.keys()]

    def holds(self) -> bool:
        """Says whether the model is as it was when it was recorded."""
        for attributes, name, kind in self._writes:
            if type(attributes.get(name)) is not kind:
                return False
        try:
            forms = list(map(_parameter_form, self._parameters))
        except AttributeError:  # one has lost its array
            return False
        return forms == self._forms and self._state.change() is None

    def __call__(self, inputs: list[Operand]) -> Any:
        outputs = self._replay(inputs)
        for i, name, value in self._notes:
            vars(outputs[i]).setdefault(name, value)
        result = nested(self._structure, leaves := iter(outputs))
        for structure, observer in self._reports:
            report(nested(structure, leaves), observer)
        for attributes, name, _ in self._writes:
            attributes[name] = next(leaves)
        return result


def _objection(link: Link, found: Recording, is_recording: bool) -> str | None:
    """Says what else, besides an escape, a replay of this call would get wrong."""
    graph: Graph = found.graph
    for path, each in link.namedlinks():
        if each._local_link_hooks:
            return f"{Origin(path.strip('/'), type(each).__name__)}: it has hooks"
    made = {slot for node in graph.nodes for slot in node.outputs}
    for slot, y in zip(graph.outputs, found.leaves, strict=True):
        if slot not in made:
            return "it returns or reports a value that no op has made"
        if others := vars(y).keys() - _USUAL - _STOCK:
            return f"it gives a Variable the attribute {min(others)!r}"
    if len({value.device for value in graph.values if value.dtype.kind == "f"}) > 1:
        return "it computes on several devices"
    if not is_recording and any(node.op._needs_grad for node in graph.nodes):
        return "it turns on the graph inside no_backprop_mode"
    return None


def _decorated(forward: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(forward)
    def replayed(link: Link, *args: Any, **kwargs: Any) -> Any:
        settings = unwatched_settings()
        if settings is None or active_link_hooks.get() or not settings["use_static_graph"]:
            return forward(link, *args, **kwargs)
        cache = _cache_of(link)
        inputs: list[Operand] = []
        try:
            structure = flattened((args, kwargs) if kwargs else args, inputs)
            # A model may read any setting, also one of its own.
            config = *_process.values(), *vars(_thread).items(), *_scope.get().items()
            entry = cache[key := (forward, not kwargs, structure, config, *map(_form, inputs))]
        except (NotPlainError, TypeError) as error:
            cache[forward].reason = f"an argument or a setting may hold anything: {error}"
            return forward(link, *args, **kwargs)
        if (compiled := entry.compiled) is not None:
            if compiled.holds():
                return compiled(inputs)
            entry = cache[key] = Entry()
        if not entry.is_open:
            return forward(link, *args, **kwargs)

        def call(*xs: Variable) -> Any:
            given = nested(structure, iter(xs))
            return forward(link, *given[0], **given[1]) if kwargs else forward(link, *given)

        found = record(link, call, inputs, is_live=True)
        found.escape = found.escape or _objection(link, found, settings["enable_backprop"])
        if found.error is None:
            entry.learn(found, _Compiled)
            return found.result
        result = forward(link, *args, **kwargs)  # which raises, unless it wanted bare arrays
        entry.learn(found, _Compiled)
        return result

    return replayed


class _Holder:
    """Lies among a link's attributes. A copy or a pickle of the link starts with nothing."""

    __slots__ = "cache", "owner"

    def __init__(self, link: Link) -> None:
        self.owner, self.cache = weakref.ref(link), Cache[_Compiled]()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def _cache_of(link: Link) -> Cache[_Compiled]:
    holder = vars(link).get("_lite_traces")
    if holder is None or holder.owner() is not link:
        holder = vars(link)["_lite_traces"] = _Holder(link)
    return holder.cache


@overload
def static_graph(forward: Forward, /) -> Forward: ...
@overload
def static_graph(**options: Any) -> Callable[[Forward], Forward]: ...
def static_graph(forward: Any = None, /, **options: Any) -> Any:
    """Decorates a link's ``forward``, so that its ops are replayed with little bookkeeping.

    That helps a model of many small ops. The first two calls with each kind of arguments and
    settings are recorded. Later ones replay the forward and backward passes with the parameters as
    they are by then, and give the same bits. A call that a replay would get wrong runs plainly, and
    `why_not_traced` says why. ``options`` are Chainer's, and have no effect.

    >>> class Layer(chainer.ChainList):
    ...     @chainer.static_graph
    ...     def forward(self, x):
    ...         return F.relu(F.tanh(self[0](x)))
    >>> layer = Layer(L.Linear(3, 2))
    >>> [layer(np.ones((5, 3), np.float32)).creator.label for _ in range(3)]
    ['ReLU', 'ReLU', 'StaticGraph']
    """
    return _decorated if forward is None else _decorated(forward)


def why_not_traced(model: Any) -> list[str]:
    """Returns the reasons for which calls so far, or parts of them, have had to run plainly.

    ``model`` is a `Predictor`, or a link that uses `static_graph` or holds links that do. A
    reason names the link and, where it can, the line.
    """
    if not isinstance(model, Link):
        return model._why_not_traced()
    holders = (vars(link).get("_lite_traces") for link in model.links())
    return [reason for each in holders if each is not None for reason in each.cache.reasons()]


def static_code(function: Any = None, /, **options: Any) -> Any:
    """Decorates a ``function`` whose side effects have to happen at every call of a model.

    A `static_graph` that calls it is not replayed, but runs plainly each time. ``options`` are
    Chainer's, and have no effect.
    """
    if function is None:
        return static_code

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        for hook in get_function_hooks().values():
            if isinstance(hook, Recorder):
                hook.give_up(f"calls {function.__name__}, which is static_code")
        return function(*args, **kwargs)

    return wrapper
