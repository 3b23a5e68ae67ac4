"""Every row of the op table gives Chainer's values, dtypes and gradients."""

import chainer
import pytest

from tests.functions.running import each_dtype
from tests.functions.table import ROWS
from tests.oracle.comparing import same

IN_CHAINER = [row for row in ROWS if hasattr(chainer.functions, row.name) or row.name == "operator"]


@each_dtype
@pytest.mark.parametrize(
    "row", [row for row in IN_CHAINER if not row.unlike_chainer], ids=lambda row: row.name
)
def test_a_row(row, dtype):
    same(lambda library, *xs: row.call(library.functions, *xs), *row.arrays(dtype))
