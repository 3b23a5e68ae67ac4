"""The rows of the table, and the real nnabla's stored results for them."""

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
