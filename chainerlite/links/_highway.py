"""The highway layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chainerlite._autograd import Operand, Variable
from chainerlite.functions._activations.fixed import relu, sigmoid
from chainerlite.link._chain import Chain
from chainerlite.links._linear import Linear


class Highway(Chain):
    """Mixes a layer's output with its input, by a learned gate (Srivastava et al., 2015).

    It computes::

        gate = sigmoid(transform(x))
        y = gate * activate(plain(x)) + (1 - gate) * x

    Args:
        in_out_size: The number of features of both the input and the result.
        nobias: Leave out the biases of both layers.
        activate: The function to apply to the output of ``plain``.
        init_Wh: The initializer of the weights of ``plain``, by default `LeCunNormal`.
        init_Wt: The same for ``transform``.
        init_bh: The initializer of the bias of ``plain``, by default 0.
        init_bt: The initializer of the bias of ``transform``. A negative one makes a new layer pass
            on most of its input.

    Attributes:
        plain: A `Linear` layer with weights (in_out_size, in_out_size).
        transform: The gate's `Linear` layer, of the same size.
    """

    def __init__(
        self,
        in_out_size: int,
        nobias: bool = False,
        activate: Callable[[Variable], Variable] = relu,
        init_Wh: Any = None,
        init_Wt: Any = None,
        init_bh: Any = None,
        init_bt: Any = -1,
    ) -> None:
        super().__init__()
        self.activate = activate
        with self.init_scope():
            self.plain = Linear(in_out_size, in_out_size, nobias, init_Wh, init_bh)
            self.transform = Linear(in_out_size, in_out_size, nobias, init_Wt, init_bt)

    def forward(self, x: Operand) -> Variable:
        """Returns (N, in_out_size) for ``x`` of that shape."""
        candidate, gate = self.activate(self.plain(x)), sigmoid(self.transform(x))
        return candidate * gate + (1 - gate) * x
