"""The rows of the table as files of one function, with other data to give them."""

import numpy as np
import pytest

from tests.nnp.building import function
from tests.nnp.small_models import model
from tests.nnp.table import FAMILIES

ROWS = [row for rows in FAMILIES.values() for row in rows]
each_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)

_WITH_ORDERED_INDEXES = "GatherNd PackPaddedSequence PadPackedSequence RoiAlign ScatterNd".split()


def as_model(row):
    """Returns the file, the row's inputs, and the same values in other places."""
    xs = {f"x{i}": x for i, x in enumerate(row.inputs)}
    stored = {f"x{i}": xs[f"x{i}"] for i in row.stored}
    ys = [f"y{i}" for i in range(row.outputs)]
    step = function(row.kind, list(xs), ys, **row.fields)
    fed = {name: x for name, x in xs.items() if name not in stored}
    buffers = {name: x.shape for name, x in fed.items()} | dict.fromkeys(ys, (99,))  # no batches
    archive = model(buffers, stored, step, inputs=" ".join(fed), outputs=" ".join(ys))
    changed = list(fed)[: 1 if row.kind in _WITH_ORDERED_INDEXES else None]
    return archive, fed, fed | {name: np.array(np.flip(fed[name])) for name in changed}
