"""Comparisons and logic, with ties."""

import numpy as np

from tests.nnp.table.row import Row, integers

TIED = integers(-1, 2, 4, 1, 3), integers(-1, 2, 1, 4, 3)
ODD = np.array([np.nan, np.inf, -np.inf, 0, 0.1, -1, 3])
ORDERS = "Equal NotEqual GreaterEqual Greater LessEqual Less".split()
LOGIC = "LogicalAnd", "LogicalOr", "LogicalXor"

ROWS = [
    *(Row(kind, *TIED, grads=()) for kind in (*ORDERS, *LOGIC)),
    *(Row(f"{kind}Scalar", ODD, grads=(), val=0.1) for kind in ORDERS),
    Row("EqualScalar", np.array(0.1), grads=(), val=0.1),
    *(Row(f"{kind}Scalar", ODD, grads=(), val=val) for kind in LOGIC for val in (False, True)),
    *(Row(kind, ODD, grads=()) for kind in ("LogicalNot", "IsNaN", "IsInf")),
    Row("ResetNaN", ODD[[0, 1, 4]], val=2.5),
    Row("ResetInf", ODD, val=2.5),
    *(Row(kind, *xs) for kind in ("Minimum2", "Maximum2") for xs in (TIED, ((), ()))),
    *(Row(kind, ODD[[0, 3, 4, 5, 6]], val=0.1) for kind in ("MinimumScalar", "MaximumScalar")),
]
