"""Parameter, a Variable that an optimizer updates and whose shape may come late."""

from __future__ import annotations

import math
import weakref
from typing import Any, Self

import numpy as np

from chainerlite import initializers
from chainerlite._autograd.variable import Variable
from chainerlite._errors import expect_choice
from chainerlite._migrations import parameter_state
from chainerlite.backend._arrays import Array, Shape, is_array, is_device_array
from chainerlite.backend._devices import Device, get_device_from_array
from chainerlite.configuration import get_dtype


class Parameter(Variable):
    """A `Variable` that a link owns, an optimizer updates and a serializer saves.

    Assign it to a `Link` inside ``init_scope``. The gradient of a newly initialized parameter is
    NaN, so that a forgotten ``cleargrads()`` shows at once.

    Args:
        initializer: What fills the array: an `Initializer`, a function that fills an array in
            place, a number or an array. None fills it with NaN. An array that is given without a
            ``shape`` becomes the parameter's own, and is not copied.
        shape: The shape of the array. With None there is no array until `initialize` is called or
            a file is loaded.
        name: Shown when the parameter is printed. A link replaces it with the attribute's name.
        layout: Must be None, since Chainer's memory layouts are not supported.

    Attributes:
        initializer: What `initialize` fills the array with.

    >>> chainer.Parameter(0, shape=3).array.tolist()
    [0.0, 0.0, 0.0]
    >>> W = chainer.Parameter(chainer.initializers.HeNormal())
    >>> W.is_initialized
    False
    >>> W.initialize((3, 2))
    >>> W.shape
    (3, 2)
    """

    initializer: Any = None
    _rule: Any = None
    _frozen = False  # while there is a rule, its ``enabled`` says this
    _is_loaded = False  # from a file or another link, and so no longer as it was initialized
    _cleared = False  # cleargrad() was called, so a late initialize() must not fill in NaN
    _zeroed = False  # likewise zerograd(), after which it fills in zeros

    def __init__(
        self,
        initializer: Any = None,
        shape: int | Shape | None = None,
        name: str | None = None,
        *,
        layout: None = None,
    ) -> None:
        expect_choice("Parameter", "layout", layout, None)
        super().__init__(name=name)
        self._shared = _SharedArray(self)
        if shape is None and is_array(initializer):
            self.initializer = initializers.Constant(initializer, initializer.dtype)
            self.array = initializer
            return
        self.initializer = initializers._get_initializer(
            math.nan if initializer is None else initializer
        )
        if is_device_array(initializer):
            self._destination = get_device_from_array(initializer)
        if shape is not None:
            self.initialize(shape)

    def initialize(self, shape: int | Shape) -> None:
        """Creates an array of that ``shape`` on the parameter's device, and fills it.

        Its dtype is the initializer's if that has one, and otherwise ``config.dtype``.
        """
        device = self._location
        self.array = initializers.generate_array(self.initializer, shape, device.xp, device=device)
        if self._cleared:
            self._grad = None
        else:
            unset = math.nan if self.dtype.kind == "f" and not self._zeroed else 0
            self._grad = device._full(self.shape, unset, self.dtype)

    @property
    def is_initialized(self) -> bool:
        """Whether the parameter has an array yet."""
        return self._array is not None

    @property
    def dtype(self) -> np.dtype:
        if self._array is None:
            return get_dtype(getattr(self.initializer, "dtype", None))
        return self._array.dtype

    def cleargrad(self) -> None:
        self._grad = None
        if self._array is None:
            self._cleared, self._zeroed = True, False

    def zerograd(self) -> None:
        if self._array is None:
            self._cleared, self._zeroed = False, True
        super().zerograd()

    def addgrad(self, var: Variable) -> None:
        if self._array is None and var._grad is not None:
            self.initialize(var.shape)
        super().addgrad(var)

    @property
    def update_rule(self) -> Any:
        """The `UpdateRule` that an optimizer's ``setup`` has given this parameter, or None.

        ``param.update_rule.hyperparam.lr = 0.1`` sets a value for this parameter alone, and
        ``param.update_rule.enabled = False`` freezes it. A frozen parameter stays frozen when it
        gets another rule.
        """
        return self._rule

    @update_rule.setter
    def update_rule(self, rule: Any) -> None:
        is_frozen, self._rule = self._is_frozen, rule
        self._frozen = is_frozen
        if is_frozen and rule is not None:
            rule.enabled = False

    @property
    def _is_frozen(self) -> bool:
        return self._frozen if self._rule is None else not getattr(self._rule, "enabled", True)

    def _freeze(self, frozen: bool) -> None:
        self._frozen = frozen
        if self._rule is not None:
            self._rule.enabled = not frozen

    def update(self) -> None:
        """Takes one step with the update rule that an optimizer gave it, if any."""
        if self._rule is not None:
            self._rule.update(self)

    def _set_array(self, array: Array | None) -> None:
        for holder in self._shared.holders():
            Variable._set_array(holder, array)

    def _move(self, device: Device) -> None:
        super()._move(device)
        self._shared.leave(self)  # its twins stay behind, which is how a model gets onto two GPUs
        self._shared = _SharedArray(self)

    def __copy__(self) -> Self:
        """Returns a parameter that has the same array, now and after either is assigned to."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__getstate__())
        self._shared.join(twin)
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(parameter_state(state))
        self._shared.join(self)


class _SharedArray:
    """The parameters that hold one array: the original, and those of ``link.copy("share")``."""

    def __init__(self, *holders: Parameter) -> None:
        self._holders = [weakref.ref(holder) for holder in holders]

    def holders(self) -> list[Parameter]:
        return [holder for ref in self._holders if (holder := ref()) is not None]

    def join(self, holder: Parameter) -> None:
        self._holders = [*map(weakref.ref, self.holders()), weakref.ref(holder)]

    def leave(self, holder: Parameter) -> None:
        self._holders = [ref for ref in self._holders if ref() is not holder]

    def __reduce__(self) -> tuple[Any, ...]:
        return _SharedArray, ()  # each copied parameter joins the copy by itself
