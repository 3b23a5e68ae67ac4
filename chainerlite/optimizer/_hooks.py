"""The list of hooks that an optimizer or an update rule calls around each step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chainerlite._errors import expect_choice


class Hooks:
    """Callables by name, each to run before ("pre") or after ("post") the update."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[str, Callable[..., Any]]] = {}
        self.by_timing: dict[str, list[Callable[..., Any]]] = {"pre": [], "post": []}

    def add(self, hook: Callable[..., Any], name: str | None, timing: str) -> None:
        if not callable(hook):
            raise TypeError(f"add_hook: needs a callable, got {type(hook).__name__}")
        expect_choice("add_hook", "timing", timing, "pre", "post", "auto")
        if timing == "auto":
            timing = getattr(hook, "timing", "pre")
            expect_choice("add_hook", "the hook's timing", timing, "pre", "post")
        name = name or getattr(hook, "name", None) or getattr(hook, "__name__", None)
        if name is None:
            raise ValueError(f"add_hook: needs a name for {hook!r}, which has none")
        if name in self._entries:
            raise KeyError(f"add_hook: there is already a hook named {name!r}")
        self._entries[name] = timing, hook
        self._sort()

    def remove(self, name: str) -> None:
        if self._entries.pop(name, None) is None:
            raise KeyError(f"remove_hook: no hook is named {name!r}, among {list(self._entries)}")
        self._sort()

    def named(self) -> dict[str, Callable[..., Any]]:
        return {name: hook for name, (_, hook) in self._entries.items()}

    def _sort(self) -> None:
        # New lists, so that a hook may remove itself while they are being gone through.
        for timing in self.by_timing:
            self.by_timing[timing] = [h for when, h in self._entries.values() if when == timing]
