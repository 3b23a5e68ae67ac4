"""Each converter gives the real nnabla's values and gradients on a GPU."""

from tests.nnp.recordings import every_row, recorded


@every_row
def test_it_computes_what_nnabla_does(gpu, family, row):
    row.compare(row.results(gpu), recorded(family)[row.name])
