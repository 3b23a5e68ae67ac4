"""Each converter gives the real nnabla's values and gradients."""

import functools

import pytest

from tests.nnp import record
from tests.nnp.table import FAMILIES

every_row = pytest.mark.parametrize(
    ("family", "row"),
    [pytest.param(family, row, id=row.name) for family, rows in FAMILIES.items() for row in rows],
)


@functools.cache
def recorded(family):
    return record.read(record.DATA / f"{family}.npz")


@every_row
def test_it_computes_what_nnabla_does(family, row):
    row.compare(row.results(), recorded(family).get(row.name, {}))
