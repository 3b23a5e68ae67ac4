"""Gathering, scattering, sorting and packing."""

import numpy as np

from tests.nnp.table.row import Row, integers

MASK = [[1, 0, 1], [0, 0, 1]]
REPEATED = [[0, -1, 0, 2], [1, 0, 1, -2]]  # names two places of a (3, 2) twice each
RISING = [[0, 1, 1, 1, 3], [-1, 0, 2, 2, 4]]
EVERYTHING = {"with_index": True, "with_inverse": True, "with_counts": True, "outputs": 4}
FIRST, NO_GRADS = {"grads": (0,)}, {"grads": ()}

ROWS = [
    Row("Gather", (2, 3, 4), integers(0, 3, 2, 4), axis=-2, **FIRST),
    Row("Gather", (2, 3, 4, 2), integers(0, 4, 2, 5), axis=2, batch_dims=1, **FIRST),
    Row("Gather", (3, 2), np.array(1), **FIRST),
    Row("GatherNd", (3, 2, 2), REPEATED, **FIRST),
    Row("GatherNd", (3,), integers(-3, 3, 1, 2, 4), **FIRST),
    Row("ScatterNd", (4, 2), REPEATED, shape=(3, 2, 2), **FIRST),
    Row("ScatterNd", (4,), REPEATED, shape=(3, 2), add=True, **FIRST),
    Row("ScatterNd", (4,), REPEATED, (3, 2), shape=(3, 2), stored=(2,), **NO_GRADS),
    Row("ScatterNd", (4,), REPEATED, (3, 2), shape=(3, 2), add=True, stored=(2,), **NO_GRADS),
    Row("ScatterAdd", (3, 4), integers(0, 4, 2, 5), (3, 6), axis=-1, grads=(0, 2)),
    Row("ScatterAdd", (3,), integers(0, 3, 4), (4,), grads=(0, 2)),
    Row("Where", [0, 0.5, -2], (3, 3), (3, 3), grads=(1, 2)),
    Row("Where", np.array(0), (), (), grads=(1, 2)),
    Row("BoolGather", (2, 3), MASK, **FIRST),
    Row("BoolGather", (2, 3, 2, 2), MASK, **FIRST),
    Row("BoolScatter", (4, 2, 2), MASK, **FIRST),
    Row("BoolScatter", (3,), MASK, (2, 3), stored=(2,), grads=(0, 2)),
    Row("BoolFill", (2, 2, 3), [[0], [0.5]], value=-4, **FIRST),
    Row("NonZero", integers(-1, 2, 2, 3, 2), **NO_GRADS),
    Row("NonZero", [0, 0], **NO_GRADS),
    Row("Assign", (2, 3), (2, 3), stored=(0,)),
    Row("Sort", (3, 4, 2), axis=-2, **NO_GRADS),
    Row("Sort", integers(0, 3, 8, 2), reverse=True, with_index=True, outputs=2, **NO_GRADS),
    Row("Sort", integers(0, 3, 2, 8), axis=1, only_index=True, **NO_GRADS),
    Row("TopKData", (2, 3, 2), k=3, base_axis=1, largest=True),
    Row("TopKData", (2, 3, 4), k=2, base_axis=-1, reduce=True, abs=True, largest=True),
    Row("TopKData", (2, 3), k=4, reduce=True, with_index=True, outputs=2),
    Row("SearchSorted", RISING, integers(-2, 6, 2, 12), **NO_GRADS),
    Row("SearchSorted", RISING, integers(-2, 6, 2, 12), right=True, **NO_GRADS),
    Row("Unique", integers(-2, 3, 3, 4), flatten=True, sorted=True, **EVERYTHING, **NO_GRADS),
    Row("Unique", integers(0, 2, 2, 7), axis=-1, **EVERYTHING, **NO_GRADS),
    Row("Unique", integers(0, 4, 9), with_counts=True, outputs=2, **NO_GRADS),
    Row("PackPaddedSequence", (4, 3, 2), [3, 1, 1], outputs=2, **FIRST),
    Row("PackPaddedSequence", (3, 2), [2, 1, 0], batch_first=True, outputs=2, **FIRST),
    Row("PadPackedSequence", (5, 2), [3, 1, 1, 0], total_length=-1, outputs=2, **FIRST),
    Row("PadPackedSequence", (3,), [2, 1], batch_first=True, total_length=4, outputs=2, **FIRST),
]
