"""The base classes of transforms, and their composition."""

from __future__ import annotations

import abc
import contextlib
import copy
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeAlias

from chainerlite.dataset._reading import one_pass, stray

_Step: TypeAlias = Callable[..., Any]


class Transform(abc.ABC):
    """The base of transforms. A subclass defines `apply_to`, and `settings` if it has any.

    Two transforms are equal if their ``repr`` is, and they are not hashable. ``copy.copy`` builds a
    new one from the settings. If those leave out an argument of the constructor, the copy also gets
    the other attributes.

    ``a + b`` is a flat `Compose` that applies ``a`` and then ``b``. Either may be a plain callable.
    The chain holds a copy of each step that is a transform or has ``__copy__``. Adding None gives a
    copy of the other operand, so ``sum(transforms, None)`` works.

    Attributes:
        IDENTITY_CLASS: A class whose instances count as None in a sum with this transform.
    """

    IDENTITY_CLASS: ClassVar[Any] = None

    _takes_tuples = False  # whole, where a Compose would spread them over the arguments

    @abc.abstractmethod
    def apply_to(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the transformed input, given the ``args`` and ``kwargs`` of a call."""

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments by name, which ``repr`` shows and a copy is built from."""
        return {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the result of `apply_to` for ``args`` and ``kwargs``."""
        try:
            return self.apply_to(*args, **kwargs)
        except StopIteration as error:
            raise stray(repr(self), error) from error

    def __repr__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in self.settings.items())
        return f"{type(self).__name__}({arguments})"

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other) if isinstance(other, Transform) else NotImplemented

    def __copy__(self) -> Self:
        settings = self.settings
        try:
            twin = type(self)(**settings)
        except TypeError as error:
            raise TypeError(
                f"copying {self!r}: needs settings that are the constructor's arguments; {error}"
            ) from error
        # An argument that the settings leave out must not go back to its default.
        if inspect.signature(type(self)).parameters.keys() - settings.keys():
            vars(twin).update({k: v for k, v in vars(self).items() if k not in settings})
        return twin

    def __add__(self, other: _Step | None) -> _Step:
        return _sum(self, other)

    def __radd__(self, other: _Step | None) -> _Step:
        return _sum(other, self)


class ImageTransform(Transform):
    """The base of transforms that apply themselves to each leaf of their input.

    A subclass's ``apply_to`` takes one leaf. None stays None, and a mapping gives a dictionary. Any
    sequence but a string gives a tuple, and so do several arguments.

    >>> class Double(chainer.transforms.ImageTransform):
    ...     def apply_to(self, x):
    ...         return 2 * x
    >>> Double()({"views": [1, 2], "mask": None})
    {'views': (2, 4), 'mask': None}
    """

    _takes_tuples = True

    def __call__(self, image: Any, *more: Any) -> Any:
        return self._on_leaves((image, *more) if more else image)

    def _on_leaves(self, nest: Any) -> Any:
        if nest is None:
            return None
        if isinstance(nest, Mapping):
            return {key: self._on_leaves(each) for key, each in nest.items()}
        if isinstance(nest, Sequence) and not isinstance(nest, str):
            return tuple([self._on_leaves(each) for each in one_pass(nest)])
        return Transform.__call__(self, nest)


class Compose(Transform):
    """Applies ``transforms``, a list of transforms or plain callables, from left to right.

    A tuple that one step returns is spread over the arguments of the next. An `ImageTransform` or
    one of the transforms of images gets it whole, since it goes through tuples itself. If a step
    raises TypeError, the message gains the step and the chain. A chain has a ``len``, and can be
    indexed and sliced.

    >>> chainer.transforms.Compose([divmod, max])(14, 5)
    4
    """

    def __init__(self, transforms: Iterable[_Step]) -> None:
        if not isinstance(transforms, Iterable):
            raise TypeError(f"Compose: transforms must be a list of callables, got {transforms!r}")
        self.transforms = list(map(_checked, transforms))

    @property
    def settings(self) -> dict[str, Any]:
        return {"transforms": list(self.transforms)}

    @property
    def _takes_tuples(self) -> bool:  # type: ignore[override]
        return not self.transforms or getattr(self.transforms[0], "_takes_tuples", False)

    def apply_to(self, *args: Any, **kwargs: Any) -> Any:
        """Gives ``args`` and ``kwargs`` to the first step, and returns the result of the last."""
        result = args[0] if len(args) == 1 else args
        for i, step in enumerate(self.transforms):
            if i:
                spread = isinstance(result, tuple) and not getattr(step, "_takes_tuples", False)
                args, kwargs = result if spread else (result,), {}
            try:
                result = step(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{error}\nin step {i}, {step!r}, of {self!r}") from error
        return result

    def append(self, transform: _Step) -> None:
        """Adds ``transform`` as the last step."""
        self.transforms.append(_checked(transform))

    def insert(self, index: int, transform: _Step) -> None:
        """Adds ``transform`` as a step before the one at ``index``."""
        self.transforms.insert(index, _checked(transform))

    def __len__(self) -> int:
        return len(self.transforms)

    def __iter__(self) -> Iterator[_Step]:
        return iter(self.transforms)

    def __getitem__(self, index: Any) -> Any:
        found = self.transforms[index]
        return Compose(found) if isinstance(index, slice) else found


def _checked(step: Any) -> _Step:
    if not callable(step):
        raise TypeError(f"Compose: a step must be callable, got {step!r}")
    return step


def _sum(*operands: Any) -> Any:
    neutral = tuple(x.IDENTITY_CLASS or () for x in operands if isinstance(x, Transform))
    given = [x for x in operands if x is not None]
    active = [x for x in given if not isinstance(x, neutral)] or given[:1]
    for x in active:
        if not callable(x):
            cure = "; sum needs a start of None" if isinstance(x, int) and x == 0 else ""
            raise TypeError(f"adding to a transform: needs a callable or None, got {x!r}{cure}")
    if len(active) == 1:
        return _copied(active[0])
    return Compose([_copied(step) for x in active for step in _steps(x)])


def _steps(x: _Step) -> list[_Step]:
    # A subclass that does something of its own would lose that if it were taken apart.
    stock = Compose.apply_to, Compose.__call__
    if isinstance(x, Compose) and (type(x).apply_to, type(x).__call__) == stock:
        return [step for each in x for step in _steps(each)]
    return [x]


def _copied(step: _Step) -> _Step:
    """Returns a copy of what knows how to make one, and anything else as it is."""
    if hasattr(type(step), "__copy__"):
        with contextlib.suppress(TypeError, copy.Error):
            return copy.copy(step)
    return step
