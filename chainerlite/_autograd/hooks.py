"""Function hooks, and what they have in common with link hooks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, ClassVar, Self

from chainerlite.backend._arrays import Array
from chainerlite.configuration import _process, _scope, _thread

active_hooks: ContextVar[Mapping[str, FunctionHook]] = ContextVar(
    "function_hooks", default=MappingProxyType({})
)


def unwatched_settings() -> Mapping[str, Any] | None:
    """Returns the settings in force, or None if a hook or debug mode has to see each op."""
    scope = _scope.get()  # this is `_settings`, with no call and none of `_Scope.__missing__`
    if _thread.__dict__ or "debug" in scope:
        return None if scope["debug"] or active_hooks.get() else scope
    return None if _process["debug"] or active_hooks.get() else scope or _process


def get_function_hooks() -> dict[str, FunctionHook]:
    """Returns the function hooks whose ``with`` blocks are open, by name."""
    return dict(active_hooks.get())


class Hook:
    """Watches everything of its kind inside ``with hook:``, or the one that it is added to."""

    name: str
    added: Callable[..., None]
    deleted: Callable[..., None]
    _active: ClassVar[ContextVar[Any]]  # the hooks of this kind whose blocks are open, by name

    def __enter__(self) -> Self:
        outer = self._active.get()
        if self.name in outer:
            raise KeyError(f"a hook named {self.name!r} is already active")
        self._active.set({**outer, self.name: self})
        try:
            self.added(None)
        except BaseException:
            self._active.set(outer)
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._active.set({k: hook for k, hook in self._active.get().items() if hook is not self})
        self.deleted(None)

    @classmethod
    def _attach(cls, owner: Any, hooks: dict[str, Any], hook: Any, name: str | None) -> None:
        """The body of ``add_hook``, for an owner that takes hooks of this class."""
        if not isinstance(hook, cls):
            raise TypeError(f"add_hook: needs a {cls.__name__}, got {type(hook).__name__}")
        name = hook.name if name is None else name
        if name in hooks:
            raise KeyError(f"{type(owner).__name__} already has a hook named {name!r}")
        hooks[name] = hook
        try:
            hook.added(owner)
        except BaseException:
            del hooks[name]
            raise

    @staticmethod
    def _detach(owner: Any, hooks: dict[str, Any], name: str) -> None:
        if name not in hooks:
            raise KeyError(f"{type(owner).__name__} has no hook named {name!r}")
        hooks[name].deleted(owner)
        del hooks[name]


class FunctionHook(Hook):
    """The base class for callbacks around the forward and backward steps of functions.

    Inside ``with hook:`` it watches every function of this thread. `FunctionNode.add_hook` has it
    watch a single one. `chainerlite.function_hooks` has hooks that print, time and profile.

    Attributes:
        name: What the hook is registered under. Two that are active at once need different names.

    >>> class Shapes(chainer.FunctionHook):
    ...     def forward_preprocess(self, function, in_data):
    ...         print(function.label, in_data[0].shape)
    >>> with Shapes():
    ...     y = F.relu(np.ones((2, 3), np.float32))
    ReLU (2, 3)
    """

    name = "FunctionHook"
    _active = active_hooks

    def added(self, function: Any) -> None:
        """Called when the hook is added to ``function``, or with None on entering its block."""

    def deleted(self, function: Any) -> None:
        """Called when the hook is taken off ``function``, or with None on leaving its block."""

    def forward_preprocess(self, function: Any, in_data: tuple[Array, ...]) -> None:
        """Called before ``function``, a `FunctionNode`, runs on the input arrays ``in_data``."""

    def forward_postprocess(self, function: Any, in_data: tuple[Array, ...]) -> None:
        """Called after ``function`` has run on the input arrays ``in_data``."""

    def backward_preprocess(
        self, function: Any, in_data: tuple[Array, ...], out_grad: tuple[Array, ...]
    ) -> None:
        """Called before the gradients of a function's inputs are computed.

        Args:
            function: The `FunctionNode` whose turn it is.
            in_data: Its input arrays, with None for those that it did not keep.
            out_grad: The gradient array of each output, or None for one that has no gradient.
        """

    def backward_postprocess(
        self, function: Any, in_data: tuple[Array, ...], out_grad: tuple[Array, ...]
    ) -> None:
        """Called after the gradients of the inputs of ``function`` have been computed.

        ``in_data`` and ``out_grad`` are as in `backward_preprocess`.
        """

    def _applied(self, op: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Called with a built-in op's inputs as they were given, and its Variables."""

    def _applied_node(self, node: Any, inputs: Any, outputs: Any) -> None:
        """Likewise for a user's own function."""
