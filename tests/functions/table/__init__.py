"""The op table: every public function, with inputs, a NumPy reference and bad calls."""

from tests.functions.table import arrays, elementwise, layers, losses, reductions, sequences

FAMILIES = arrays, elementwise, layers, losses, reductions, sequences
ROWS = [row for family in FAMILIES for row in family.ROWS]
ERRORS = [error for family in FAMILIES for error in family.ERRORS]
