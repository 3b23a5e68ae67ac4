"""Output layers for large vocabularies, which compare the right word with a few drawn ones."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np

from chainerlite import functions
from chainerlite._autograd import Derived, Operand, Parameter, Variable
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.configuration import get_dtype
from chainerlite.link._link import Link
from chainerlite.utils._walker_alias import WalkerAlias


class _Sampling(Link):
    sampler: WalkerAlias

    def to_cpu(self) -> Self:
        return super().to_cpu()._bring_sampler()

    def to_gpu(self, device: Any = None) -> Self:
        return super().to_gpu(device)._bring_sampler()

    def _bring_sampler(self) -> Self:
        # A copy moves, since the twins of copy("share") hold this sampler and stay behind.
        self.sampler = copy.copy(self.sampler)
        self.sampler.to_device(self._location)
        return self


class NegativeSampling(_Sampling):
    """An output layer and loss for a large vocabulary, as in word2vec (Mikolov et al., 2013).

    It tells the right word ``t`` from a few words that it draws at random, and so needs no score
    for every word. The loss of an example is ``softplus(-x @ W[t]) + sum(softplus(x @ W[drawn]))``.

    Args:
        in_size: The number of features of an input.
        counts: How often each word occurs, as a sequence with a number for each word.
        sample_size: How many words to draw for each example.
        power: Words are drawn in proportion to ``counts ** power``.
        dtype: The dtype in which that power is computed. ``W`` has ``config.dtype`` regardless.

    Attributes:
        W: A vector for each word, (words, in_size), which starts at 0.
        sampler: The `WalkerAlias` that draws the words.
    """

    def __init__(
        self, in_size: int, counts: Any, sample_size: int, power: float = 0.75, dtype: Any = None
    ) -> None:
        super().__init__()
        dtype = get_dtype(dtype)
        self.sample_size = sample_size
        self.sampler = WalkerAlias(np.power(np.array(counts, dtype), dtype.type(power)))
        with self.init_scope():
            self.W = Parameter(0, (len(counts), in_size))

    def forward(
        self, x: Operand, t: Operand, reduce: str = "sum", *, return_samples: bool = False
    ) -> Variable | tuple[Variable, Array]:
        """Returns the loss of a batch.

        Args:
            x: The vectors, (N, in_size).
            t: The right words, integers (N,). An example with -1 is ignored.
            reduce: "sum" for the sum over the examples, or "no" for the loss of each, (N,).
            return_samples: Return a pair of the loss and the words (N, 1 + sample_size), with ``t``
                in column 0.
        """
        sample, size = self.sampler.sample, self.sample_size
        return functions.negative_sampling(
            x, t, self.W, sample, size, reduce, return_samples=return_samples
        )


def _drawn(xp: ArrayModule, t: Array, sampler: WalkerAlias, size: int) -> Array:
    return sampler.sample((len(t), size))


class BlackOut(_Sampling):
    """An output layer and loss for a large vocabulary, by sampled softmax (Ji et al., 2016).

    ``p`` is the softmax of ``x @ W[word]`` over the right word ``t`` and a few that are drawn at
    random. The loss of an example is ``-log(p[t]) - sum(log(1 - p[drawn]))``.

    Args:
        in_size: The number of features of an input.
        counts: How often each word occurs, as a sequence with a number for each word. Words are
            drawn in proportion to it.
        sample_size: How many words to draw for each example.

    Attributes:
        W: A vector for each word, (words, in_size), which starts at 0.
        sample_data: Set it to integers (N, sample_size) to use those words in place of drawn ones.
    """

    sample_data: Any = None  # words to use in place of drawn ones

    def __init__(self, in_size: int, counts: Any, sample_size: int) -> None:
        super().__init__()
        self.sampler, self.sample_size = WalkerAlias(counts), sample_size
        with self.init_scope():
            self.W = Parameter(0, (len(counts), in_size))

    def forward(self, x: Operand, t: Operand) -> Variable:
        """Returns the mean loss of vectors ``x`` (N, in_size) and the right words ``t`` (N,)."""
        if (samples := self.sample_data) is None:
            samples = Derived(_drawn, True, sampler=self.sampler, size=self.sample_size)(t)
        return functions.black_out(x, t, self.W, samples)
