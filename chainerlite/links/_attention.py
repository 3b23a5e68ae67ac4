"""The layer of attention with several heads."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.op import operands
from chainerlite._errors import describe, expect_count, invalid
from chainerlite.functions._connections.attention import attend
from chainerlite.link._chain import Chain
from chainerlite.links._linear import Linear

_CALL = "MultiHeadAttention"


class MultiHeadAttention(Chain):
    """The attention layer of a Transformer, with several heads (Vaswani et al., 2017).

    It projects the queries, keys and values, and splits their features among the heads. Each head
    computes ``softmax(q @ k.T / sqrt(size / n_heads)) @ v``, and the joined results are projected
    again. The weights have the layout of PyTorch's ``MultiheadAttention``.

    Args:
        size: The number of features of the inputs and of the result.
        n_heads: The number of heads. It must divide ``size``.
        dropout: The ratio of dropout on the attention weights, while ``config.train`` is true.
        nobias: Leave out the biases of the projections, which otherwise start at 0.
        initialW: The initializer of their weights, by default `LeCunNormal`.

    Attributes:
        in_proj: The `Linear` layer of the queries, keys and values, in that order. Its weights are
            ``(3 * size, size)``.
        out_proj: The `Linear` layer of the result, with weights (size, size).

    >>> attention = L.MultiHeadAttention(8, n_heads=2)
    >>> attention(np.ones((5, 10, 8), np.float32), is_causal=True).shape
    (5, 10, 8)
    """

    def __init__(
        self,
        size: int,
        n_heads: int,
        dropout: float = 0.0,
        nobias: bool = False,
        initialW: Any = None,
    ) -> None:
        super().__init__()
        if expect_count(_CALL, "size", size) % expect_count(_CALL, "n_heads", n_heads):
            raise ValueError(f"{_CALL}: needs n_heads that divide the size {size}, got {n_heads}")
        self.size, self.n_heads, self.dropout = size, n_heads, dropout
        with self.init_scope():
            self.in_proj = Linear(size, 3 * size, nobias, initialW)
            self.out_proj = Linear(size, size, nobias, initialW)

    def forward(
        self,
        query: Operand,
        key: Operand | None = None,
        value: Operand | None = None,
        *,
        key_mask: Operand | None = None,
        attn_mask: Operand | None = None,
        is_causal: bool = False,
    ) -> Variable:
        """Returns (N, L, size): what each of L queries gathers from S values.

        Args:
            query: The queries, (N, L, size).
            key: The keys, (N, S, size). None takes the queries, which makes it self-attention.
            value: The values, (N, S, size). None takes the keys.
            key_mask: Booleans (N, S), which are False for padding.
            attn_mask: Booleans that are True where a query may see a key, or floats to add to the
                scores. Its shape is (L, S), (N, L, S) or (N, n_heads, L, S).
            is_causal: Let query ``i`` see only the keys up to ``i``. It combines with the masks.
        """
        key = query if key is None else key
        value = key if value is None else value
        q, k, v = operands(_CALL, query, key, value)
        if q.shape[2:] != (self.size,) or k.shape != v.shape or k.shape[::2] != q.shape[::2]:
            needs = f"query (batch, L, {self.size}), and key and value (batch, S, {self.size})"
            raise invalid(_CALL, needs, describe(query=q, key=k, value=v))
        if key_mask is not None:
            _, mask = operands(_CALL, query, key_mask)
            if mask.shape != k.shape[:2] or mask.dtype.kind != "b":
                raise invalid(_CALL, f"a boolean key_mask {k.shape[:2]}", describe(key_mask=mask))
            key_mask = key_mask[:, None, None]
        if attn_mask is not None and operands(_CALL, attn_mask)[0].ndim == 3:
            attn_mask = attn_mask[:, None]
        masks = {"key_mask": key_mask, "attn_mask": attn_mask}
        query, key, value = map(self._heads, self._projected(query, key, value))
        y = attend(_CALL, query, key, value, masks, self.dropout, is_causal)
        return self.out_proj(y.transpose(0, 2, 1, 3).reshape(q.shape), n_batch_axes=2)

    def _projected(self, query: Operand, key: Operand, value: Operand) -> Any:
        if query is key is value:
            return F.split_axis(self.in_proj(query, n_batch_axes=2), 3, 2)
        W, b = self.in_proj.W, self.in_proj.b
        biases = [None] * 3 if b is None else F.split_axis(b, 3, 0)
        return map(F.linear, (query, key, value), F.split_axis(W, 3, 0), biases, [2] * 3)

    def _heads(self, x: Variable) -> Variable:
        shape = *x.shape[:2], self.n_heads, self.size // self.n_heads
        return x.reshape(shape).transpose(0, 2, 1, 3)

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        yield "size", self.size
        yield "n_heads", self.n_heads
        yield "dropout", self.dropout
