"""An evaluation counts each example once, in whatever dataset a shard has been wrapped."""

import numpy as np
import pytest

from chainerlite import datasets
from chainerlite.distributed import scatter_dataset
from tests.distributed.evaluating import evaluator
from tests.distributed.launching import on_ranks


@on_ranks(2)
def test_the_example_that_fills_a_shard_is_found_under_any_wrapper(comm):
    x = np.float64([1, 2, 40, 8, 16])
    shard = scatter_dataset(x, comm)
    for wrapped in (
        datasets.TupleDataset(shard),
        datasets.TransformDataset(datasets.DictDataset(x=shard, t="abc"), lambda row: row["x"]),
        datasets.ConcatenatedDataset(shard, [], shard),
        datasets.ConcatenatedDataset(*datasets.split_dataset(shard, 1, [2, 0, 1])),
    ):
        assert evaluator(comm, wrapped, 2)()["main/x"] == pytest.approx(x.mean())
