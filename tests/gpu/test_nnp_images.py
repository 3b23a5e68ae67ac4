"""nnabla's functions of images and sequences keep a GPU busy, and draw as on the host."""

import numpy as np
import pytest

import chainerlite
from chainerlite import functions as F
from tests.nnp.random_cases import EVERYTHING, PLACES
from tests.nnp.single import Single, variable
from tests.nnp.table import FAMILIES

ROWS = [
    row
    for family in ("convolutions", "normalization", "pooling", "recurrent", "resampling")
    for row in FAMILIES[family]
]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_neither_pass_waits(gpu, no_waiting, row):
    single = Single(row.kind, *(x.shape for x in row.inputs), **row.fields)
    single.network.to_device(gpu)
    xs = [chainerlite.Variable(gpu.send(x)) for x in row.inputs]
    with no_waiting():
        F.sum(single(*xs)).backward()


def test_a_seed_augments_as_on_the_host(gpu):
    on_host, on_gpu = (
        Single("ImageAugmentation", PLACES.shape, seed=1, **EVERYTHING) for _ in range(2)
    )
    on_gpu.network.to_device(gpu)
    y = on_gpu(chainerlite.Variable(gpu.send(PLACES)))
    np.testing.assert_allclose(y.array.get(), on_host(variable(PLACES)).array, atol=1e-4)
