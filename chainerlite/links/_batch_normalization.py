"""The batch normalization layer."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

from chainerlite import functions
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite._autograd.op import operands
from chainerlite._errors import normalize_axes, refuse_removed
from chainerlite.backend._arrays import Array, get_array_module, on_its_device
from chainerlite.configuration import config, get_dtype
from chainerlite.initializers import _get_initializer, generate_array
from chainerlite.link._link import Link


def typed_initializer(given: Any, default: float, dtype: Any) -> Any:
    """Returns an initializer that makes arrays of ``dtype``, and leaves the given one as it is."""
    initializer: Any = copy.copy(_get_initializer(default if given is None else given))
    initializer.dtype = dtype
    return initializer


class BatchNormalization(Link):
    """Normalizes each channel by the statistics of the batch (Ioffe and Szegedy, 2015).

    It computes ``y = (x - mean) / sqrt(var + eps) * gamma + beta``. While ``config.train`` is true,
    ``mean`` and ``var`` are those of the batch, and each call moves the running averages toward
    them. Otherwise it uses the running averages, so that an example's result does not depend on the
    rest of its batch.

    Args:
        size: The number of channels, or the shape of the axes after the first that are to keep
            statistics of their own. With None, ``axis`` is needed, and the first input decides.
        decay: The share of the running averages that a batch keeps, as in
            ``avg_mean = decay * avg_mean + (1 - decay) * mean``.
        eps: Keeps the divisor above zero.
        dtype: The dtype of the parameters and the averages. None means ``config.dtype``, or float32
            under mixed precision.
        use_gamma: Learn a scale. Otherwise it is 1.
        use_beta: Learn a shift. Otherwise it is 0.
        initial_gamma: The initializer of ``gamma``, by default 1.
        initial_beta: The initializer of ``beta``, by default 0.
        axis: The axis or axes to take statistics over. None means the first and all that follow the
            channels, which for images is ``(0, 2, 3)``.
        initial_avg_mean: The initializer of ``avg_mean``, by default 0.
        initial_avg_var: The initializer of ``avg_var``, by default 1.

    Attributes:
        gamma: The scale, (size,), or None without ``use_gamma``.
        beta: The shift, (size,), or None without ``use_beta``.
        avg_mean: The running mean, an array (size,) that is saved with the parameters.
        avg_var: The running average of the unbiased variance, likewise.
        N: The number of calls with ``finetune=True`` since `start_finetuning`.

    >>> layer = L.BatchNormalization(1)
    >>> layer(np.array([[2], [8]], np.float32)).array.round(3).tolist()
    [[-1.0], [1.0]]
    >>> round(layer.avg_mean.item(), 3)  # a tenth of the way from 0 to the batch's mean of 5
    0.5
    """

    gamma: Parameter | None = None
    beta: Parameter | None = None
    avg_mean: Array
    avg_var: Array
    N: int

    def __init__(
        self,
        size: Any = None,
        decay: float = 0.9,
        eps: float = 2e-5,
        dtype: Any = None,
        use_gamma: bool = True,
        use_beta: bool = True,
        initial_gamma: Any = None,
        initial_beta: Any = None,
        axis: Any = None,
        initial_avg_mean: Any = None,
        initial_avg_var: Any = None,
    ) -> None:
        super().__init__()
        if size is None and axis is None:
            raise RuntimeError("BatchNormalization: needs a size or an axis, got neither")
        self.decay = decay
        self.eps = eps
        self.axis = (axis,) if isinstance(axis, int) else axis
        self._dtype = dtype = get_dtype(dtype, map_mixed16="float32")
        self._initial_avg_mean = typed_initializer(initial_avg_mean, 0, dtype)
        self._initial_avg_var = typed_initializer(initial_avg_var, 1, dtype)
        for name, value in ("avg_mean", None), ("avg_var", None), ("N", 0):
            setattr(self, name, value)
            self.register_persistent(name)
        with self.init_scope():
            if use_gamma:
                self.gamma = Parameter(typed_initializer(initial_gamma, 1, dtype))
            if use_beta:
                self.beta = Parameter(typed_initializer(initial_beta, 0, dtype))
        if size is not None:
            self._initialize_params(size)

    @property
    def _highprec_dtype(self) -> Any:
        """Chainer 7's name for ``_dtype``, which subclasses read."""
        return self._dtype

    def _initialize_params(self, shape: Any) -> None:
        device = self._location
        self.avg_mean = generate_array(self._initial_avg_mean, shape, device.xp, device=device)
        self.avg_var = generate_array(self._initial_avg_var, shape, device.xp, device=device)
        for param in self.gamma, self.beta:
            if param is not None:
                param.initialize(shape)

    @on_its_device
    def forward(self, x: Operand, *, finetune: bool = False, **removed: Any) -> Variable:
        """Normalizes ``x`` (N, size, ...), and returns a result of the same shape.

        Args:
            finetune: In training, make the running averages the plain mean over all batches since
                `start_finetuning`. A pass over the data in this way measures the statistics of a
                trained model anew.
        """
        if removed:
            refuse_removed("BatchNormalization", removed)
        if self.avg_mean is None:
            (array,) = operands("batch_normalization", x)
            axes = normalize_axes("batch_normalization", self.axis, array.ndim)
            self._initialize_params(tuple(n for i, n in enumerate(array.shape) if i not in axes))
        mean, var, xp = self.avg_mean, self.avg_var, get_array_module(self.avg_mean)
        gamma = xp.ones_like(mean) if self.gamma is None else self.gamma
        beta = xp.zeros_like(mean) if self.beta is None else self.beta
        if not config.train:
            return functions.fixed_batch_normalization(
                x, gamma, beta, mean, var, self.eps, self.axis
            )
        if config.in_recomputing:  # this batch has already been counted
            return self._normalized(x, gamma, beta, None)
        y = self._normalized(x, gamma, beta, self.N / (self.N + 1) if finetune else self.decay)
        if finetune:
            self.N += 1
        return y

    def _normalized(self, x: Operand, gamma: Any, beta: Any, decay: float | None) -> Variable:
        """The step of training. With no ``decay`` it leaves the averages alone."""
        mean, var = (None, None) if decay is None else (self.avg_mean, self.avg_var)
        return functions.batch_normalization(
            x, gamma, beta, self.eps, mean, var, decay or 0, self.axis
        )

    def start_finetuning(self) -> None:
        """Makes the next ``finetune=True`` call start the averages afresh."""
        self.N = 0

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        shape = getattr(self.avg_mean, "shape", None)
        yield "size", shape[0] if shape and len(shape) == 1 else shape
        yield "decay", self.decay
        yield "eps", self.eps
        yield "dtype", self._dtype
        yield "use_gamma", self.gamma is not None
        yield "use_beta", self.beta is not None
