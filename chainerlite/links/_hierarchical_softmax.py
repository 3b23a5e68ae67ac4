"""A softmax over many words, as a path of binary choices down a tree."""

from __future__ import annotations

import heapq
from collections.abc import Mapping
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Derived, Operand, Parameter, Variable
from chainerlite._autograd.masking import Masked
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_dtype, as_wide
from chainerlite._errors import describe, expect_floats, expect_labels, invalid
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._labels import check_labels, nan_where
from chainerlite.initializers import Uniform
from chainerlite.link._link import Link

_CALL = "BinaryHierarchicalSoftmax"


def _tables(tree: Any) -> tuple[np.ndarray, np.ndarray, int]:
    """Returns the edge above each word and above each node, and the greatest depth.

    Nodes are numbered depth first. Edges 2n and 2n + 1 leave node n, and -1 is none.
    """
    words, nodes, deepest, waiting = dict[int, int](), list[int](), 0, [(tree, -1, 0)]
    while waiting:
        part, edge, depth = waiting.pop()
        if isinstance(part, tuple) and len(part) == 2:
            waiting += [(part[side], 2 * len(nodes) + side, depth + 1) for side in (1, 0)]
            nodes.append(edge)
        elif isinstance(part, int | np.integer) and part >= 0 and part not in words:
            words[int(part)], deepest = edge, max(deepest, depth)
        else:
            raise ValueError(f"{_CALL}: needs pairs, with each word once, got {part!r:.60}")
    leaves = np.full(max(words) + 1, -1, np.int64)
    leaves[list(words)] = list(words.values())
    return leaves, np.array([*nodes, -1], np.int64), deepest


def _paths(xp: ArrayModule, x: Array, t: Array, leaves: Array, parents: Array, depth: int) -> Any:
    """Returns the nodes above each word, the signs of their choices, and which are on the path."""
    bad = check_labels(_CALL, t, len(leaves), what="words")
    edges = [leaves[t if bad is None else t * ~bad]]
    if bad is None and depth and (edges[0] < 0).any():
        raise ValueError(f"{_CALL}: needs words of its tree, got {int(t[edges[0] < 0][0])}")
    for _ in range(depth - 1):
        edges.append(parents[edges[-1] // 2])
    path = xp.stack(edges, 1)
    if bad is not None:
        bad = (bad | (edges[0] < 0))[:, None]
    signs = nan_where(bad, (path % 2 * 2 - 1).astype(x.dtype))
    return (path // 2).clip(0, None), signs, path >= 0 if bad is None else (path >= 0) | bad


class BinaryHierarchicalSoftmax(Link):
    """An output layer and loss for a large vocabulary, whose words are the leaves of a tree.

    Each inner node goes left with the probability ``sigmoid(W[node] @ x)``, and the probability of
    a word is the product along its path. So an example costs as many dot products as the tree is
    deep, and not one for every word.

    Args:
        in_size: The number of features of an input.
        tree: Nested tuples of two, with the number of each word once, such as ``((0, 1), 2)``.
            `create_huffman_tree` makes one.
        dtype: The dtype of ``W``, or None for ``config.dtype``.

    Attributes:
        W: A vector for each inner node, (words - 1, in_size), which starts uniform from -1 to 1.
    """

    def __init__(self, in_size: int, tree: Any, dtype: Any = None) -> None:
        super().__init__()
        if not isinstance(tree, tuple):
            raise ValueError(f"{_CALL}: needs a tree of at least two words, got {tree!r:.60}")
        self._leaves, self._parents, self._depth = _tables(tree)
        with self.init_scope():
            self.W = Parameter(Uniform(1, dtype), (len(self._parents) - 1, in_size))

    @staticmethod
    def create_huffman_tree(word_counts: Mapping[Any, float]) -> Any:
        """Returns a ``tree`` in which common words have short paths.

        ``word_counts`` maps the number of each word to how often it occurs.

        >>> L.BinaryHierarchicalSoftmax.create_huffman_tree({0: 50, 1: 2, 2: 3})
        ((1, 2), 0)
        """
        if not word_counts:
            raise ValueError("create_huffman_tree: needs at least one word, got none")
        heap = sorted((count, i, word) for i, (word, count) in enumerate(word_counts.items()))
        while len(heap) > 1:
            (m, i, left), (n, j, right) = heapq.heappop(heap), heapq.heappop(heap)
            heapq.heappush(heap, (m + n, min(i, j), (left, right)))
        return heap[0][2]

    def device_resident_accept(self, visitor: Any) -> None:
        super().device_resident_accept(visitor)
        self._leaves, self._parents = map(visitor.visit_array, (self._leaves, self._parents))

    def forward(self, x: Operand, t: Operand) -> Variable:
        """Returns the sum of ``-log p(word)``, for ``x`` (N, in_size) and words ``t`` (N,)."""
        rows, words, W = operands(_CALL, x, t, self.W)
        expect_floats(_CALL, x=rows, W=W)
        expect_labels(_CALL, words)
        if rows.shape != (*words.shape, W.shape[1]) or words.ndim != 1:
            raise invalid(_CALL, f"x (N, {W.shape[1]}) and t (N,)", describe(x=rows, t=words))
        find, x = Derived(_paths, depth=self._depth), as_wide(x)
        nodes, signs, used = find(x, t, self._leaves, self._parents)
        scores = (as_wide(self.W[nodes]) @ x[:, :, None])[:, :, 0]
        return as_dtype(F.sum(Masked()(F.softplus(scores * signs), used)), rows.dtype)
