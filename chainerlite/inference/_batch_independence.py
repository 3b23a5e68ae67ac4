"""Finds out by trial whether a network's result for an example depends on the rest of its batch.

Any chain of functions can do that, such as a mean over the batch that is subtracted again, so the
functions' types and settings would not tell.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]

# Both are shares of the largest result. The same place in a batch of the same size is rounded
# alike. Another place may not be, and a quantized network magnifies that.
_SAME_PLACE, _OTHER_PLACE = 1e-5, 1e-2


class Mixing(NamedTuple):
    by_neighbours: bool = False  # as with a Softmax over the batch axis
    by_place: bool = False  # as with an EyeLike


def two_examples(arrays: Arrays, axes: Mapping[str, int]) -> tuple[Arrays, bool]:
    """Returns the first and the last, and whether they were alike, so that one had to be made up.

    Only the arrays that have a batch axis are cut down to the two. Their values are finite.
    """
    pairs = {
        name: np.nan_to_num(arrays[name].take([0, -1], axis), posinf=0, neginf=0)
        for name, axis in axes.items()
    }
    views = [np.moveaxis(x, axes[name], 0) for name, x in pairs.items()]
    if are_alike := all(np.array_equal(*pair) for pair in views):
        for pair in views:
            pair[1] = pair[0] == 0  # 0 and 1 serve as indexes too
    return arrays | pairs, are_alike


def probe(
    run: Callable[[Arrays], list[np.ndarray]], pairs: Arrays, axes: Mapping[str, int], size: int
) -> Mixing:
    """Runs four batches of `two_examples`: each alone, and each in front of the other.

    ``run`` returns the outputs for a batch, with the examples on their first axes.
    """

    def results(first: int, rest: int) -> list[np.ndarray]:
        picks = [first, *[rest] * (size - 1)]
        return run(pairs | {name: pairs[name].take(picks, axis) for name, axis in axes.items()})

    by_neighbours = by_place = False
    with np.errstate(all="ignore"):  # an example that was made up may be out of some domain
        batches = results(0, 0), results(1, 1), results(0, 1), results(1, 0)
        for aa, bb, ab, ba in zip(*batches, strict=True):
            for mixed, first, rest in (ab, aa, bb), (ba, bb, aa):
                by_neighbours |= _differ(mixed, np.concatenate([first[:1], rest[1:]]), _SAME_PLACE)
                by_place |= _differ(first[:1], first[1:2], _OTHER_PLACE)
    return Mixing(by_neighbours, by_place)


def _differ(a: np.ndarray, b: np.ndarray, share: float) -> bool:
    largest = np.abs(b[np.isfinite(b)]).max(initial=0)
    return a.shape != b.shape or not np.allclose(a, b, 0, share * largest, equal_nan=True)
