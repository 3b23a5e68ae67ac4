"""The op table: every public function, with inputs, a NumPy reference and bad calls."""

from tests.functions.table import (
    algebra,
    arrays,
    elementwise,
    engine,
    layers,
    losses,
    rare,
    reductions,
    sampling,
    sequences,
    special,
    structured,
    transformers,
    windows,
)

FAMILIES = (
    algebra,
    engine,
    sampling,
    structured,
    windows,
    arrays,
    elementwise,
    layers,
    losses,
    reductions,
    sequences,
    transformers,
    special,
    rare,
)
ROWS = [row for family in FAMILIES for row in family.ROWS]
ERRORS = [error for family in FAMILIES for error in family.ERRORS]
