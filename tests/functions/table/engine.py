"""The functions that arrange the graph."""

import numpy as np

from chainerlite import functions as F
from chainerlite.backend import get_device_from_array
from tests.functions.table.row import Error, Row, ones


def _copy_beside(F, x):
    return F.copy(x, str(get_device_from_array(x)))


ROWS = [
    Row("copy", [(2, 3)], lambda x: x, call=_copy_beside),
    Row(
        "forget",
        [(2, 3), (2, 3)],
        lambda a, b: np.tanh(a * b) + a,
        call=lambda F, *xs: F.forget(lambda a, b: F.tanh(a * b) + a, *xs),
    ),
    Row(
        "forget",
        [(3,)],
        lambda x: (np.exp(x), x),
        call=lambda F, x: F.forget(lambda x: (F.exp(x), x), x),
    ),
]

ERRORS = [
    Error(lambda: F.copy(ones(2), "gpu"), ValueError, "copy: device must be -1 or"),
    Error(lambda: F.forget(3, ones(2)), TypeError, "forget: func must be callable, got int"),
    Error(
        lambda: F.forget(lambda x: (x, x.array), ones(2)),
        RuntimeError,
        "forget: func must return a Variable or a tuple of them, got Variable, ndarray",
    ),
]
