"""Hooks that normalize a link's weight at each call, or time links.

Add a normalizing hook to one link with ``link.add_hook``. The stored parameter stays as it is, and
its gradient flows through the normalization.
"""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from chainerlite import _lazy, functions as F
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite._io.state import Stored
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, get_array_module, on_its_device, to_host
from chainerlite.configuration import config
from chainerlite.link import Link, LinkHook
from chainerlite.link._hook import _ForwardPostprocessCallbackArgs, _ForwardPreprocessCallbackArgs
from chainerlite.utils._timing import Timer

__all__ = ["SpectralNormalization", "TimerHook", "WeightStandardization"]


class TimerHook(Timer, LinkHook):
    """Times the forward computation of each link, by the name of its class.

    In a ``with`` block it times every link, and after ``link.add_hook`` that one. The time of a
    chain includes that of its children. On a GPU it waits for the device before and after each
    call.

    Attributes:
        call_history: A (name, seconds) pair for each call, in the order in which they ended.

    >>> model = chainer.Sequential(L.Linear(3, 4), F.relu, L.Linear(4, 2))
    >>> with chainer.link_hooks.TimerHook() as timer:
    ...     y = model(np.ones((5, 3), np.float32))
    >>> timer.summary()["Linear"]["occurrence"]
    2
    """

    name = "TimerHook"
    _heading = "LinkName"

    def forward_preprocess(self, args: _ForwardPreprocessCallbackArgs) -> None:
        self._start(args.link._location)

    def forward_postprocess(self, args: _ForwardPostprocessCallbackArgs) -> None:
        self._stop(type(args.link).__name__)

    def _forward_failed(self, link: Link) -> None:
        self._running.pop()


def _is_a(link: Link, *names: str) -> bool:
    """``isinstance`` by name, since the stock links lie beside this module and not below it."""
    return any(kind.__name__ in names for kind in type(link).__mro__)


class _Reweighting(LinkHook):
    """Gives a link a function of its weight in place of the weight, for the length of a call."""

    def __init__(self, eps: float, weight_name: str, name: str | None) -> None:
        self.eps = eps
        self.weight_name = weight_name
        if name is not None:
            self.name = name
        self._swaps: dict[int, tuple[Variable, Variable]] = {}  # by the id of a running link

    def normalize_weight(self, link: Link) -> Variable:
        """Returns the normalized weight of ``link``, which has the shape of the stored one."""
        raise NotImplementedError

    def __enter__(self) -> NoReturn:
        name = type(self).__name__
        raise NotImplementedError(f"{name}: works on one link; use link.add_hook({name}())")

    def added(self, link: Link) -> None:  # type: ignore[override]
        if not isinstance(getattr(link, self.weight_name, None), Variable):
            raise ValueError(
                f"{type(self).__name__}: needs a link with a weight {self.weight_name!r}, got "
                f"{type(link).__name__} with {sorted(link._params)}"
            )

    def forward_preprocess(self, args: _ForwardPreprocessCallbackArgs) -> None:
        link = args.link
        weight = getattr(link, self.weight_name)
        if weight.array is None:
            self._initialize_link(link, *args.args, **args.kwargs)
        substitute = self.normalize_weight(link)
        self._swaps[id(link)] = weight, substitute
        setattr(link, self.weight_name, substitute)

    def _initialize_link(self, link: Any, /, x: Operand = None, *rest: Any, **named: Any) -> None:
        if len(getattr(x, "shape", ())) < 2:
            raise ValueError(
                f"{type(self).__name__}: needs an input of shape (batch, size, ...) to give "
                f"{self.weight_name} its shape, got {getattr(x, 'shape', x)}"
            )
        if _is_a(link, "Linear"):
            n_batch_axes = named.get(
                "n_batch_axes", rest[0] if rest and type(rest[0]) is int else 1
            )
            link._initialize_params(math.prod(x.shape[n_batch_axes:]))
        else:
            link._initialize_params(x.shape[1])

    def forward_postprocess(self, args: _ForwardPostprocessCallbackArgs) -> None:
        self._put_back(args.link)

    def _put_back(self, link: Link) -> None:
        weight, substitute = self._swaps.pop(id(link))
        # Of several hooks on one weight, the first has the parameter and also finishes first.
        if isinstance(weight, Parameter) or getattr(link, self.weight_name) is substitute:
            setattr(link, self.weight_name, weight)

    _forward_failed = _put_back


class WeightStandardization(_Reweighting):
    """Gives the weights of each output a mean of 0 and a variance of 1 (Qiao et al., 2019).

    The link computes with ``(W - mean) / sqrt(var + eps)``, where the mean and the variance are
    taken over all axes of ``W`` but the first.

    Args:
        eps: Keeps the divisor above zero.
        weight_name: The attribute of the link that holds the weight.
        name: The hook's name on the link, by default that of its class. Hooks on two weights of one
            link need two names.
    """

    name = "WeightStandardization"

    def __init__(self, *, eps: float = 1e-5, weight_name: str = "W", name: str | None = None):
        super().__init__(eps, weight_name, name)

    def normalize_weight(self, link: Link) -> Variable:
        W = getattr(link, self.weight_name)
        rows = W.reshape(len(W), -1)
        ones, zeros = (W._location._full(rows.shape[1:], value, W.dtype) for value in (1, 0))
        return F.layer_normalization(rows, ones, zeros, self.eps).reshape(W.shape)


class SpectralNormalization(_Reweighting):
    """Divides a weight by its greatest singular value (Miyato et al., 2018).

    The link computes with ``W / sigma``. Each call estimates ``sigma`` by power iteration from a
    vector that the link keeps and saves as ``W_u``, and that moves only while ``config.train`` is
    true. Give each link a hook of its own.

    Args:
        n_power_iteration: How many rounds of power iteration each call makes.
        eps: Is added to the norm of a vector before it is divided by that norm.
        use_gamma: Multiply the result by a new scalar parameter ``gamma`` of the link. It starts as
            the true singular value, so that at first the link computes about what it did.
        factor: A number to multiply the result by, or None for 1.
        weight_name: The attribute of the link that holds the weight. The vector has this name with
            ``_u`` after it.
        name: The hook's name on the link, by default that of its class.

    >>> hook = chainer.link_hooks.SpectralNormalization(n_power_iteration=9)
    >>> link = L.Linear(2, 2, initialW=np.diag([4, 1])).add_hook(hook)
    >>> link(np.ones((1, 2), np.float32)).array.round(3).tolist()
    [[1.0, 0.25]]
    """

    name = "SpectralNormalization"

    def __init__(
        self,
        n_power_iteration: int = 1,
        eps: float = 1e-6,
        use_gamma: bool = False,
        factor: float | None = None,
        weight_name: str = "W",
        name: str | None = None,
    ) -> None:
        if n_power_iteration < 1:
            raise ValueError(
                f"SpectralNormalization: needs n_power_iteration above 0, got {n_power_iteration}"
            )
        super().__init__(eps, weight_name, name)
        self.n_power_iteration = n_power_iteration
        self.use_gamma = use_gamma
        self.factor = factor
        self.vector_name = f"{weight_name}_u"
        self.axis = 0  # the one that counts the outputs
        self.u: Array = None  # the singular vectors of the last call, for F.forget to use again
        self.v: Array = None

    def added(self, link: Link) -> None:  # type: ignore[override]
        super().added(link)
        if _is_a(link, "Deconvolution1D", "Deconvolution2D", "Deconvolution3D", "DeconvolutionND"):
            self.axis = 1
        if getattr(link, self.weight_name).array is not None:
            self._complete(link)

    def deleted(self, link: Link) -> None:  # type: ignore[override]
        for name in [self.vector_name] + ["gamma"] * self.use_gamma:
            if name in vars(link):
                delattr(link, name)

    def _complete(self, link: Link) -> None:
        """Gives the link its vector and its gamma, where it lacks them."""
        W = getattr(link, self.weight_name)
        device = W._location
        if getattr(link, self.vector_name, None) is None:
            if W.size == 0:
                raise ValueError(f"SpectralNormalization: needs a weight, got shape {W.shape}")
            u = device.send(np.random.normal(size=W.shape[self.axis]).astype(W.dtype))
            setattr(link, self.vector_name, u)
            link.register_persistent(self.vector_name)
        if self.use_gamma and getattr(getattr(link, "gamma", None), "array", None) is None:
            matrix = widened(self.reshape_W(to_host(W.array)))
            with link.init_scope():
                link.gamma = Parameter(device.send(np.asarray(np.linalg.norm(matrix, 2), W.dtype)))

    def _load_values(self, link: Link, stored: Stored) -> None:
        if hasattr(link, self.vector_name) or self.vector_name not in stored:
            return
        W, u = getattr(link, self.weight_name), stored.read(self.vector_name, None)
        gamma = stored.read("gamma", np.ones((), W.dtype)) if self.use_gamma else None

        def add() -> None:
            link.add_persistent(self.vector_name, W._location.send(u))
            if gamma is not None:
                with link.init_scope():
                    link.gamma = Parameter(W._location.send(gamma))

        stored.then(add, lambda: self.deleted(link))

    def reshape_W(self, W: Operand) -> Operand:
        """Returns the weight ``W`` as a matrix with a row for each output."""
        if self.axis:
            W = W.transpose(self.axis, *[i for i in range(W.ndim) if i != self.axis])
        return W if W.ndim == 2 else W.reshape(len(W), -1)

    def _unit(self, vector: Array) -> Array:
        xp = get_array_module(vector)
        wide = widened(vector)  # squares overflow
        return (wide / (xp.sqrt((wide * wide).sum()) + float(self.eps))).astype(vector.dtype)

    @on_its_device
    def _iterate(self, matrix: Array, kept: Array) -> None:
        u = kept.astype(matrix.dtype, copy=False)
        for _ in range(self.n_power_iteration):
            self.v = self._unit(u @ matrix)
            self.u = u = self._unit(matrix @ self.v)
        if config.train and not config.in_recomputing:
            kept[...] = u

    def normalize_weight(self, link: Any) -> Variable:
        self._complete(link)
        W = getattr(link, self.weight_name)
        matrix = self.reshape_W(W)
        if not config.in_recomputing or self.v is None:
            self._iterate(matrix.array, getattr(link, self.vector_name))
        sigma = (self.u[None] @ matrix @ self.v[:, None]).reshape(())
        if self.factor is not None:
            sigma = sigma / self.factor
        return W * (link.gamma / sigma) if self.use_gamma else W / sigma


__getattr__ = _lazy.with_fallback(__name__)
