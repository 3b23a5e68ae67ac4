"""nnabla has no ``channel_last`` on a CPU, so its results for channels first are transposed."""

import numpy as np
import pytest

from tests.nnp.recordings import recorded
from tests.nnp.single import Single, variable
from tests.nnp.table import FAMILIES
from tests.nnp.table.row import seed


def channel_axes(row):
    """Returns the axis that holds the channels of each input, or -1 if it stays as it is."""
    if row.kind in ("RoiAlign", "WarpByGrid"):
        return [1, -1]
    if "base_axis" not in row.fields:
        return [-1 - len(row.fields.get("kernel") or row.fields["output_size"])] * len(row.inputs)
    more = [row.fields["base_axis"] if x.ndim > 1 else -1 for x in row.inputs[2:]]
    return [row.fields["base_axis"], 1, *more]


TWINS = [
    pytest.param(family, row, id=row.name)
    for family in ("weighted", "convolutions", "pooling", "resampling", "detection")
    for row in FAMILIES[family]
    if "channel_last" in row.all_fields() and row.inputs[0].ndim >= -channel_axes(row)[0]
]


@pytest.mark.parametrize(("family", "row"), TWINS)
def test_it_computes_the_transpose_of_channels_first(family, row):
    axes = channel_axes(row)
    moved = [np.moveaxis(x, axis, -1) for x, axis in zip(row.inputs, axes, strict=True)]
    xs = [variable(x) for x in (moved[:1] if 1 in row.stored else moved)]
    shapes, weights = [x.shape for x in xs], moved[len(xs) :]
    single = Single(row.kind, *shapes, stored=weights, channel_last=True, **row.fields)
    expected, y = recorded(family)[row.name], single(*xs)
    y.grad = np.moveaxis(seed(expected["y0"].shape), axes[0], -1)
    y.backward()
    got = {"y0": np.moveaxis(y.array, -1, axes[0])}
    for i, x in enumerate([*xs, *single.stored]):
        got[f"x{i}"] = np.moveaxis(x.array, -1, axes[i])
        got[f"gx{i}"] = np.moveaxis(np.zeros(x.shape) if x.grad is None else x.grad, -1, axes[i])
    row.compare({name: got[name] for name in expected}, expected)
