"""Each converter gives the real nnabla's values and gradients."""

from chainerlite.nnp._registry import converters
from tests.nnp.recordings import every_row, recorded
from tests.nnp.table import FAMILIES

TESTED_APART = """BitShift Dropout FFT IFFT Rand RandBeta RandBinomial RandGamma Randint Randn
    RandomChoice RandomCrop RandomErase RandomFlip RandomShift Sink
    SyncBatchNormalization""".split()


@every_row
def test_it_computes_what_nnabla_does(family, row):
    row.compare(row.results(), recorded(family).get(row.name, {}))


def test_every_type_has_a_row_unless_nnabla_has_no_fixed_result_for_it():
    with_rows = {row.kind for rows in FAMILIES.values() for row in rows}
    stock = {kind for kind, each in converters.items() if each.is_stock}
    assert sorted(stock - with_rows) == TESTED_APART
