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
    """Watches links: all of them inside ``with hook:``, or one through `Link.add_hook`.

    A link that defines ``__call__`` in place of ``forward`` is not seen.

    >>> import numpy as np
    >>> from chainerlite import links as L
    >>> class Shapes(LinkHook):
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
        """Called before a link runs. ``args`` has its ``link``, ``args`` and ``kwargs``."""

    def forward_postprocess(self, args: _ForwardPostprocessCallbackArgs) -> None:
        """Called after a link has run. ``args.out`` is the result."""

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
