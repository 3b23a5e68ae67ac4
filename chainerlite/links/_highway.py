"""The highway layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chainerlite._autograd import Operand, Variable
from chainerlite.functions._activations.fixed import relu, sigmoid
from chainerlite.link._chain import Chain
from chainerlite.links._linear import Linear


class Highway(Chain):
    """``activate(plain(x)) * gate + x * (1 - gate)``, with ``gate = sigmoid(transform(x))``.

    ``plain`` starts from ``init_Wh`` and ``init_bh``, and ``transform`` from the other two. The
    negative ``init_bt`` makes a new layer pass on most of its input.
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
        candidate, gate = self.activate(self.plain(x)), sigmoid(self.transform(x))
        return candidate * gate + (1 - gate) * x
