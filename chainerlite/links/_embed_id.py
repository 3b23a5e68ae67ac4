"""The layer that turns integers into vectors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

from chainerlite import functions, initializers
from chainerlite._autograd import Operand, Parameter, Variable, as_array
from chainerlite._errors import describe
from chainerlite.link._link import Link


class EmbedID(Link):
    """`F.embed_id` with its table ``W`` (in_size, out_size), by default standard normal."""

    ignore_label: int | None = None

    def __init__(
        self, in_size: int, out_size: int, initialW: Any = None, ignore_label: int | None = None
    ) -> None:
        super().__init__()
        self.ignore_label = ignore_label
        with self.init_scope():
            initializer = initializers.Normal(1.0) if initialW is None else initialW
            self.W = Parameter(initializer, (in_size, out_size))

    @classmethod
    def from_params(cls, W: Operand, ignore_label: int | None = None) -> Self:
        """Returns a link whose table starts as a copy of ``W``."""
        if W.ndim != 2:
            raise ValueError(f"EmbedID.from_params: needs W (words, features), got {describe(W=W)}")
        in_size, out_size = W.shape
        return cls(in_size, out_size, initialW=as_array(W), ignore_label=ignore_label)

    def forward(self, x: Operand) -> Variable:
        return functions.embed_id(x, self.W, self.ignore_label)

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        yield from zip(("in_size", "out_size"), self.W.shape, strict=True)
        yield "ignore_label", self.ignore_label
