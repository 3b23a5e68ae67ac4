"""LinkHook: callbacks around the call of a link."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from chainerlite._autograd.hooks import Hook
from chainerlite._io.state import Stored

if TYPE_CHECKING:
    from chainerlite.link._link import Link

active_link_hooks: ContextVar[Mapping[str, LinkHook]] = ContextVar(
    "link_hooks", default=MappingProxyType({})
)


@dataclasses.dataclass(eq=False)
class _ForwardPreprocessCallbackArgs:
    link: Link
    forward_name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclasses.dataclass(eq=False)
class _ForwardPostprocessCallbackArgs(_ForwardPreprocessCallbackArgs):
    out: Any


class LinkHook(Hook):
    """The base class for callbacks around the calls of links.

    Inside ``with hook:`` it watches every link that this thread calls. `Link.add_hook` has it watch
    a single one. A link that defines ``__call__`` in place of ``forward`` is not seen.

    Attributes:
        name: What the hook is registered under. Two that are active at once need different names.

    >>> class Shapes(chainer.LinkHook):
    ...     def forward_postprocess(self, args):
    ...         print(args.args[0].shape, args.out.shape)
    >>> with Shapes():
    ...     y = L.Linear(3)(np.ones((1, 2), np.float32))
    (1, 2) (1, 3)
    """

    name = "LinkHook"
    _active = active_link_hooks

    def added(self, link: Link | None) -> None:
        """Called when the hook is added to ``link``, or with None on entering its block."""

    def deleted(self, link: Link | None) -> None:
        """Called when the hook is taken off ``link``, or with None on leaving its block."""

    def forward_preprocess(self, args: _ForwardPreprocessCallbackArgs) -> None:
        """Called before a link runs.

        ``args`` describes the call: ``args.link`` is the link, and ``args.args`` and
        ``args.kwargs`` are what its ``forward`` is about to get.
        """

    def forward_postprocess(self, args: _ForwardPostprocessCallbackArgs) -> None:
        """Called after a link has run, but not if it raised.

        ``args`` is as in `forward_preprocess`, and also has the result as ``args.out``.
        """

    def _forward_failed(self, link: Link) -> None:
        """Called in place of `forward_postprocess` when an exception passes."""

    def _load_values(self, link: Link, stored: Stored) -> None:
        """Loads the values that the hook would give the link only at its first call."""


def call_between_hooks(
    link: Link, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    hooks = {**active_link_hooks.get(), **(link._local_link_hooks or {})}.values()
    unfinished = []
    try:
        before = _ForwardPreprocessCallbackArgs(link, "forward", args, kwargs)
        for hook in hooks:
            hook.forward_preprocess(before)
            unfinished.append(hook)
        out = forward(*args, **kwargs)
        after = _ForwardPostprocessCallbackArgs(link, "forward", args, kwargs, out)
        while unfinished:
            unfinished.pop(0).forward_postprocess(after)
    finally:
        for hook in reversed(unfinished):
            hook._forward_failed(link)
    return out
