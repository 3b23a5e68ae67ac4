"""The layer that turns integers into vectors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

from chainerlite import functions, initializers
from chainerlite._autograd import Operand, Parameter, Variable, as_array
from chainerlite._errors import describe
from chainerlite.link._link import Link


class EmbedID(Link):
    """Looks up a learned vector for each integer, such as the number of a word: ``y = W[x]``.

    Args:
        in_size: The number of different integers. They run from 0 to ``in_size - 1``.
        out_size: The length of each vector.
        initialW: The initializer of ``W``, by default ``initializers.Normal(1.0)``.
        ignore_label: An integer, such as -1 for padding, that gives zeros and no gradient.

    Attributes:
        W: The table of vectors, (in_size, out_size).

    >>> embed = L.EmbedID(100, 3, ignore_label=-1)
    >>> y = embed(np.array([[7, 42], [7, -1]]))
    >>> y.shape, y.array[1, 1].tolist()
    ((2, 2, 3), [0.0, 0.0, 0.0])
    """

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
        """Returns a layer whose table starts as a copy of ``W`` (in_size, out_size).

        ``ignore_label`` is as in the constructor.
        """
        if W.ndim != 2:
            raise ValueError(f"EmbedID.from_params: needs W (words, features), got {describe(W=W)}")
        in_size, out_size = W.shape
        return cls(in_size, out_size, initialW=as_array(W), ignore_label=ignore_label)

    def forward(self, x: Operand) -> Variable:
        """Returns ``(*x.shape, out_size)`` for integers ``x`` with at least one axis."""
        return functions.embed_id(x, self.W, self.ignore_label)

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        yield from zip(("in_size", "out_size"), self.W.shape, strict=True)
        yield "ignore_label", self.ignore_label
