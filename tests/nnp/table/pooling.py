"""Pooling and its reverse."""

from tests.nnp.table.row import Row, integers

PLANE = {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 0)}
SPACE = {"kernel": (2, 4, 3), "stride": (3, 1, 2), "pad": (1, 2, 1)}
TIES = integers(-3, 0, 2, 2, 5, 4)


def windows(kind, **fields):
    return [
        Row(kind, TIES, **PLANE, ignore_border=True, **fields),
        Row(kind, (2, 5, 4), **PLANE, **fields),
        Row(kind, (2, 1, 2, 4, 3, 5), **SPACE, **fields),
        Row(kind, (1, 7), kernel=(2, 3), pad=(0, 0), ignore_border=True, **fields),
    ]


ROWS = [
    *windows("MaxPooling"),
    *windows("SumPooling"),
    *windows("AveragePooling"),
    *windows("AveragePooling", including_pad=True),
    Row("MaxPoolingBackward", (2, 2, 3, 3), TIES, **PLANE, ignore_border=True),
    Row("MaxPoolingBackward", (2, 2, 5, 3), (2, 4, 3, 5), **SPACE),
    Row("GlobalAveragePooling", (2, 3, 4, 2)),
    Row("GlobalAveragePooling", (2, 3, 4)),
    Row("Unpooling", (3,), kernel=(2,)),
    Row("Unpooling", (2, 3, 2, 2), kernel=(3, 2)),
    Row("Unpooling", (2, 2, 1, 3), kernel=(1, 2, 2)),
]
