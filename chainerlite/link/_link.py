"""Link, the base of everything that owns parameters."""

from __future__ import annotations

import contextlib
import copy
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from chainerlite import initializers
from chainerlite._autograd import Parameter, Variable
from chainerlite._errors import expect_choice
from chainerlite._io.state import State, Stateful, Stored
from chainerlite.backend._arrays import copyto, is_array, to_host
from chainerlite.link import _table
from chainerlite.link._hook import LinkHook, active_link_hooks, call_between_hooks
from chainerlite.link._moving import Movable
from chainerlite.link._numbering import Name

if TYPE_CHECKING:
    from chainerlite.link._sequential import Sequential


class Link(Movable, Stateful):
    """The base class of layers and models: a function that owns parameters.

    A subclass assigns each `Parameter` inside `init_scope`, and defines ``forward``. Optimizers
    then update those parameters, and serializers save them. Other state that is to be saved, such
    as a running mean, goes through `add_persistent`. A link that holds other links is a `Chain`.

    Args:
        params: Chainer 1's way to declare parameters, as ``W=shape`` or ``W=(shape, dtype)``.
            They are filled with NaN.

    Attributes:
        name: What the link is called in its parent, or None.
        device: The `Device` that the parameters are on.

    >>> class Scale(chainer.Link):
    ...     def __init__(self):
    ...         super().__init__()
    ...         with self.init_scope():
    ...             self.factor = chainer.Parameter(2, shape=())
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale()(np.ones(2, np.float32))
    variable([2., 2.])
    """

    forward: Callable[..., Any]
    name: Any = Name()
    _within_init_scope = False
    _local_link_hooks: dict[str, LinkHook] | None = None
    _has_calling_mixin = False  # one listed after Link, with __call__ in place of forward

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        later = cls.__mro__[cls.__mro__.index(Link) + 1 :]
        cls._has_calling_mixin = any(vars(base).get("__call__") for base in later)

    def __init__(self, **params: Any) -> None:
        self._params: set[str] = set()
        self._persistent: set[str] = set()
        for name, spec in params.items():
            has_dtype = (
                isinstance(spec, tuple)
                and len(spec) == 2
                and not isinstance(spec[1], int | np.integer)
            )
            self.add_param(name, *(spec if has_dtype else (spec,)))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Returns ``self.forward(*args, **kwargs)``, and calls any `LinkHook` around it.

        ``args`` and ``kwargs`` are whatever the subclass's ``forward`` takes.
        """
        forward = super().__call__ if self._has_calling_mixin else self.forward  # type: ignore[misc]
        if self._local_link_hooks or active_link_hooks.get():
            return call_between_hooks(self, forward, args, kwargs)
        return forward(*args, **kwargs)

    @classmethod
    def from_params(cls, *args: Any, **kwargs: Any) -> Self:
        """Builds a link around existing parameter arrays.

        A subclass that supports this defines its own ``args`` and ``kwargs``. The others raise
        NotImplementedError.
        """
        raise NotImplementedError(f"{cls.__name__} does not define from_params")

    # Hooks

    @property
    def local_link_hooks(self) -> dict[str, LinkHook]:
        """The hooks that watch this link alone, by name."""
        if self._local_link_hooks is None:
            self._local_link_hooks = {}
        return self._local_link_hooks

    def add_hook(self, hook: LinkHook, name: str | None = None) -> Self:
        """Has the `LinkHook` ``hook`` watch this link, under ``name`` or its own name.

        Returns the link.
        """
        LinkHook._attach(self, self.local_link_hooks, hook, name)
        return self

    def delete_hook(self, name: str) -> None:
        """Removes the hook that was added under ``name``."""
        LinkHook._detach(self, self.local_link_hooks, name)

    # Registering

    @contextlib.contextmanager
    def init_scope(self) -> Iterator[None]:
        """Returns a ``with`` block in which assigning a `Parameter` to this link registers it.

        A `Chain` registers links in the same way. What is assigned outside the block is a plain
        attribute, which is not trained, saved or moved to a device.
        """
        self._expect_init()
        outer, self._within_init_scope = self._within_init_scope, True
        try:
            yield
        finally:
            self._within_init_scope = outer

    def _expect_init(self) -> None:
        if "_params" not in vars(self):
            raise RuntimeError(f"{type(self).__name__}: its __init__ must call super().__init__()")

    @property
    def within_init_scope(self) -> bool:
        """Whether a block of `init_scope` is open."""
        return self._within_init_scope

    def __setattr__(self, name: str, value: Any) -> None:
        if self._within_init_scope and isinstance(value, Parameter):
            value.name = name
            self._params.add(name)
            self._persistent.discard(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._params.discard(name)
        self._persistent.discard(name)
        super().__delattr__(name)

    def _expect_free(self, name: str) -> None:
        if name in vars(self):
            raise AttributeError(f"{type(self).__name__} already has an attribute {name!r}")

    def add_param(
        self, name: str, shape: Any = None, dtype: Any = np.float32, initializer: Any = None
    ) -> None:
        """Creates a `Parameter` and registers it, as an assignment inside `init_scope` would.

        Args:
            name: The attribute to set, which must not exist yet.
            shape: The shape of the array, or None to initialize it later.
            dtype: The dtype of the array. It is used only if there is no initializer.
            initializer: Whatever `Parameter` takes. None fills the array with NaN.
        """
        self._expect_free(name)
        if initializer is None:
            initializer = initializers.NaN(dtype)
        with self.init_scope():
            setattr(self, name, Parameter(initializer, shape))

    def add_persistent(self, name: str, value: Any) -> None:
        """Sets the new attribute ``name`` to ``value``, and has it saved with the parameters.

        The value is an array or a number. It is not trained, but an array moves with the link.
        """
        self._expect_free(name)
        setattr(self, name, value)
        self.register_persistent(name)

    def register_persistent(self, name: str) -> None:
        """Makes the existing attribute ``name`` a persistent value. See `add_persistent`."""
        if not hasattr(self, name):
            raise AttributeError(f"register_persistent: {type(self).__name__} has no {name!r}")
        self._persistent.add(name)
        self._params.discard(name)

    # Walking the tree

    def _child_links(self) -> Iterable[Link]:
        return ()

    def _named_children(self) -> Iterable[tuple[str, Link]]:
        """A container defines this and `_child_links`, and gets all the walks below."""
        return ()

    def children(self) -> Iterator[Link]:
        """Yields the links directly below this one."""
        return iter(self._child_links())

    def params(self, include_uninit: bool = True) -> Iterator[Parameter]:
        """Yields every parameter of this link and those below it, once however many links hold it.

        If ``include_uninit`` is false, those that have no array yet are left out.
        """
        own = [self.__dict__[name] for name in sorted(self._params)]
        below = (param for child in self._child_links() for param in child.params(include_uninit))
        seen = set()
        for param in itertools.chain(own, below):
            if id(param) not in seen and (include_uninit or param.is_initialized):
                seen.add(id(param))
                yield param

    def namedparams(self, include_uninit: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Yields a ``(path, parameter)`` pair for every parameter of this link and those below it.

        A path looks like ``/conv/W``. A parameter that several links hold comes once for each. If
        ``include_uninit`` is false, those that have no array yet are left out.
        """
        for name in sorted(self._params):
            param = self.__dict__[name]
            if include_uninit or param.is_initialized:
                yield f"/{name}", param
        for name, child in self._named_children():
            for path, param in child.namedparams(include_uninit):
                yield f"/{name}{path}", param

    def links(self, skipself: bool = False) -> Iterator[Link]:
        """Yields this link, unless ``skipself`` is true, and then every link below it."""
        return (link for _, link in self.namedlinks(skipself))

    def namedlinks(self, skipself: bool = False) -> Iterator[tuple[str, Link]]:
        """Yields a ``(path, link)`` pair for every link below this one, as in ``/block/conv``.

        This link comes first, with the path ``/``, unless ``skipself`` is true.
        """
        if not skipself:
            yield "/", self
        for name, child in self._named_children():
            yield f"/{name}", child
            for path, link in child.namedlinks(True):
                yield f"/{name}{path}", link

    def _paired_params(self, call: str, other: Link) -> Iterator[tuple[Parameter, Variable]]:
        for name in sorted(self._params):
            if not isinstance(theirs := vars(other).get(name), Variable):
                got = sorted(other._params)
                raise KeyError(f"{call}: needs a source with a parameter {name!r}, got {got}")
            yield vars(self)[name], theirs

    def _paired_children(self, call: str, other: Link) -> Iterator[tuple[Link, Link]]:
        theirs = dict(other._named_children())
        for name, child in self._named_children():
            if name not in theirs:
                raise KeyError(f"{call}: needs a source with a link {name!r}, got {list(theirs)}")
            yield child, theirs[name]

    def _paired_links(self, call: str, other: Link) -> Iterator[tuple[Link, Link]]:
        yield self, other
        for mine, theirs in self._paired_children(call, other):
            yield from mine._paired_links(call, theirs)

    # Parameters and gradients

    def count_params(self) -> int:
        """Returns the number of values in all the parameters. A shared array counts once.

        A parameter that has no shape yet is left out, with a warning.
        """
        for path, param in self.namedparams():
            if param.array is None:
                message = f"count_params: {path} is not initialized yet, so it is not counted"
                warnings.warn(message, stacklevel=2)
        return sum({id(param.array): param.size for param in self.params(False)}.values())

    def cleargrads(self) -> None:
        """Sets every parameter's gradient to None. Call it before each backward pass."""
        for param in list_params(self):
            param.cleargrad()

    def zerograds(self) -> None:
        """Sets every gradient to zeros. `cleargrads` is faster."""
        for param in self.params():
            param.zerograd()

    def addgrads(self, link: Link) -> None:
        """Adds the gradients of ``link``, which has the same structure, to those of this one.

        The two may be on different devices.
        """
        pairs = {
            (id(getattr(param, "_shared", param)), id(source)): (param, source)  # tied ones once
            for mine, theirs in self._paired_links("addgrads", link)
            for param, source in mine._paired_params("addgrads", theirs)
        }
        for param, source in pairs.values():
            param.addgrad(source)

    def enable_update(self) -> None:
        """Lets the optimizer update the parameters again, after `disable_update`."""
        for param in self.params():
            param._freeze(False)

    def disable_update(self) -> None:
        """Freezes the parameters, for this optimizer and any later one, until `enable_update`.

        Their gradients are still computed, and batch normalization still collects its statistics.
        """
        for param in self.params():
            param._freeze(True)

    @property
    def update_enabled(self) -> bool:
        """Whether an optimizer updates at least one parameter."""
        return any(p.update_rule is not None and p.update_rule.enabled for p in self.params())

    # Copying and saving

    def copy(self, mode: str = "share") -> Self:
        """Returns a copy of this link and all those below it.

        Args:
            mode: With "share" the copy has the same parameter arrays, but gradients of its own,
                until either is moved to another device. With "copy" it has copies of the arrays,
                and with "init" its parameters are initialized anew.
        """
        if mode == "share":
            twin = copy.copy(self)
            twin._params, twin._persistent = set(self._params), set(self._persistent)
            if self._local_link_hooks is not None:
                twin._local_link_hooks = dict(self._local_link_hooks)
            for name in self._params:
                param = vars(twin)[name] = copy.copy(vars(self)[name])
                param.grad, param._rule = None, copy.copy(param._rule)  # to be frozen by itself
            twin._share_children()
            twin.name = None
            return twin
        expect_choice("copy", "mode", mode, "share", "copy", "init")
        twin = copy.deepcopy(self)
        if mode == "init":
            twin._initialize_again()
        return twin

    def _initialize_again(self) -> None:
        for name in sorted(self._params):
            if (param := vars(self)[name]).is_initialized:
                param.initialize(param.shape)
        for child in self._child_links():
            child._initialize_again()

    def _share_children(self) -> None:
        """Replaces the children, which a shallow copy has in common with its source."""

    def repeat(self, n_repeat: int, mode: str = "init") -> Sequential:
        """Returns a `Sequential` of ``n_repeat`` copies of this link, each made by ``copy(mode)``.

        By default each has its own, newly initialized parameters. See `copy` for ``mode``.
        """
        from chainerlite.link._sequential import Sequential  # which is itself a Link

        return Sequential(*[self.copy(mode) for _ in range(n_repeat)])

    def copyparams(self, link: Link, copy_persistent: bool = True) -> None:
        """Copies the parameter values of ``link``, which has the same structure, into this one.

        The two may be on different devices. With ``copy_persistent``, persistent values such as the
        statistics of batch normalization are copied too.
        """
        for param, values in self._paired_params("copyparams", link):
            param.copydata(values)
            param._is_loaded = True
        mine, theirs = vars(self), vars(link)
        for name in self._persistent if copy_persistent else ():
            if is_array(mine[name]) and is_array(theirs[name]):
                copyto(mine[name], theirs[name])
            elif is_array(theirs[name]):
                mine[name] = self._location.send(np.array(to_host(theirs[name])))
            else:
                mine[name] = copy.deepcopy(theirs[name])
        for child, source in self._paired_children("copyparams", link):
            child.copyparams(source, copy_persistent)

    def _state_to_save(self) -> State:
        own = vars(self)
        return {
            **{name: own[name].array for name in sorted(self._params)},
            **{name: own[name] for name in sorted(self._persistent)},
            **self._order_to_save(),
            **{f"{name}/": child for name, child in self._named_children()},
        }

    def _state_to_load(self, stored: Stored) -> State:
        for hook in (self._local_link_hooks or {}).values():
            hook._load_values(self, stored)
        for name in sorted(self._params):
            self._load_param(stored, name, vars(self)[name])
        loaded = {}
        for name in sorted(self._persistent):
            value = stored.in_place(name, before := vars(self)[name])
            is_new = before is None and is_array(value) and self._moved_to_gpu is not None
            loaded[name] = self._location.send(value) if is_new else value
        names = self._stored_names(stored)
        for name, child in self._named_children():
            stored[names.get(name, name)].load(child)
        return loaded

    def _load_param(self, stored: Stored, name: str, param: Parameter) -> None:
        stored.assign(param, {"_is_loaded": True})
        array = stored.in_place(name, param.array)
        if param.array is not None or array is None:
            return
        if (known := self._known_sizes(name)) is not None and not _fits(known, array.shape):
            stored.refuse(name, f"needs shape {known}, got {array.shape}")

        def initialize() -> None:
            with stored.naming(name):
                param.initialize(array.shape)
                copyto(param.array, array)

        def forget() -> None:
            param.array = param.grad = None

        stored.then(initialize, forget)

    def _order_to_save(self) -> State:
        """Returns what a later load needs for `_stored_names`."""
        return {}

    def _stored_names(self, stored: Stored) -> dict[str, str]:
        """Returns the name that the file has for each child, where that is another."""
        return {}

    def _known_sizes(self, name: str) -> tuple[int | None, ...] | None:
        """Returns the shape of a parameter that has no array yet, with None where it is open."""
        return None

    # Printing

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        """The ``(name, value)`` pairs that printing the link shows. A subclass yields its own."""
        return iter(())

    def _printable_parts(self) -> Iterable[tuple[str, Any]]:
        return self._named_children()

    def _specs_text(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.printable_specs)

    def __repr__(self) -> str:
        try:
            return Link.__str__(self)
        except AttributeError:  # as in a debugger, before __init__ has finished
            return object.__repr__(self)

    def _repr_html_(self) -> str:
        return _table.as_html(self)

    def __str__(self) -> str:
        specs = self._specs_text()
        parts = [
            f"\n({name}): {part},".replace("\n", "\n  ") for name, part in self._printable_parts()
        ]
        return f"{type(self).__name__}({specs}{''.join(parts)}" + ("\n)" if parts else ")")


def list_params(link: Link) -> list[Parameter]:
    """``link.params()`` for each training step, with no generators. It may repeat a tied one."""
    own = link.__dict__
    if getattr(type(link), "params", None) is not Link.params or "params" in own:
        return list(link.params())
    found = list(map(own.__getitem__, sorted(link._params))) if link._params else []
    for child in link._child_links():
        found += list_params(child)
    return found


def _fits(known: tuple[int | None, ...], shape: tuple[int, ...]) -> bool:
    return len(known) == len(shape) and all(k in (None, shape[i]) for i, k in enumerate(known))


def expect_instance(call: str, layer: object) -> None:
    if isinstance(layer, type) and issubclass(layer, Link):
        name = layer.__name__
        raise TypeError(f"{call}: needs a link, got the class {name}; make one with {name}(...)")
