"""Function hooks: callbacks around every forward and backward computation."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, Self

from chainerlite.backend._arrays import Array

active_hooks: ContextVar[Mapping[str, FunctionHook]] = ContextVar(
    "function_hooks", default=MappingProxyType({})
)


class FunctionHook:
    """Watches functions: all of them inside ``with hook:``, or one through ``add_hook``.

    In the backward callbacks, an input that the function did not keep is None.
    """

    name = "FunctionHook"

    def __enter__(self) -> Self:
        hooks = active_hooks.get()
        if self.name in hooks:
            raise KeyError(f"a function hook named {self.name!r} is already active")
        active_hooks.set({**hooks, self.name: self})
        self.added(None)
        return self

    def __exit__(self, *exc_info: object) -> None:
        active_hooks.set({k: hook for k, hook in active_hooks.get().items() if hook is not self})
        self.deleted(None)

    def added(self, function: Any) -> None:
        """Called when the hook is added to ``function``, or with None on entering its block."""

    def deleted(self, function: Any) -> None:
        """Called when the hook is taken off ``function``, or with None on leaving its block."""

    def forward_preprocess(self, function: Any, in_data: tuple[Array, ...]) -> None:
        """Called before a forward computation."""

    def forward_postprocess(self, function: Any, in_data: tuple[Array, ...]) -> None:
        """Called after a forward computation."""

    def backward_preprocess(
        self, function: Any, in_data: tuple[Array, ...], out_grad: tuple[Array, ...]
    ) -> None:
        """Called before a backward computation."""

    def backward_postprocess(
        self, function: Any, in_data: tuple[Array, ...], out_grad: tuple[Array, ...]
    ) -> None:
        """Called after a backward computation."""
