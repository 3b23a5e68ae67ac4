"""Reshaping, joining, splitting, repeating and padding, and arrays made from settings."""

from tests.nnp.table.row import Row, integers

NONE = 2**31 - 1

ROWS = [
    Row("Reshape", (2, 3, 4), shape=(4, -1, 2)),
    Row("Reshape", (2, 3, 4), shape=(-1, 4)),
    Row("Reshape", (1, 1), shape=()),
    Row("Transpose", (2, 3, 4), axes=(2, 0, 1)),
    Row("Concatenate", (2, 3, 1), (2, 1, 1), (2, 2, 1), axis=-2),
    Row("Concatenate", (2,), (3,)),
    Row("Stack", (2, 3), (2, 3), axis=-1),
    Row("Stack", (), (), ()),
    Row("Split", (2, 3, 2), axis=-2, outputs=3),
    Row("Split", (2,), outputs=2),
    Row("Slice", (2, 5, 6), start=(-4, NONE), stop=(9, NONE), step=(2, -2)),
    Row("Slice", (5,), start=(3,), stop=(0,), step=(-1,)),
    Row("Slice", (2, 3), start=(2,), stop=(1,), step=(NONE,)),
    Row("Flip", (2, 3, 4), axes=(0, -1, 2)),
    Row("Flip", (2, 3)),
    Row("Broadcast", (3, 1), shape=(2, 3, 4)),
    Row("BroadcastTo", (2, 3, 4, 2), (3, 4), axis=1, grads=()),
    Row("BroadcastTo", (2, 3, 3), (3,), axis=-1, grads=()),
    Row("Tile", (2, 3), reps=(2, 1, 3)),
    Row("Tile", (2, 3), reps=(2,)),
    Row("Meshgrid", (2,), (3,), (4,), outputs=3),
    Row("Meshgrid", (2,), (3,), outputs=2, ij_indexing=True),
    Row("Meshgrid", (3,)),
    Row("Pad", (2, 3, 2), pad_width=(1, 0, 2, 3), mode="constant", constant_value=1.5),
    *[
        Row("Pad", (2, 3, 4), pad_width=widths, mode=mode)
        for widths in [(2, 1, 0, 3), (0, 7, 9, 1)]
        for mode in ["reflect", "repeat"]
    ],
    Row("Shift", (2, 3, 4), shifts=(1, -6), border_mode="reflect"),
    Row("Shift", (2, 3, 4), shifts=(-1, 5, 2), border_mode="nearest"),
    Row("Shift", (4,), shifts=(1,)),
    Row("Constant", val=2.5, shape=(2, 3)),
    Row("Constant"),
    Row("Arange", start=5, stop=0, step=-2),
    Row("Arange", start=1, stop=0, step=1),
    Row("Arange", start=0.1, stop=1.9, step=0.01),  # rounding lets one more value in
    Row("Arange", start=1.7, stop=1.3, step=-0.2),
    Row("Linspace", start=2, stop=-1, num=5),
    Row("Linspace", start=2, stop=3, num=1),
    Row("Shape", (2, 3, 4, 5), start=1, end=-1, grads=()),
    Row("Shape", (2, 3, 4), start=-2, grads=()),
    Row("EyeLike", (3, 4), k=-1),
    Row("OneHot", integers(-5, 5, 3, 4, 1), shape=(4,), grads=()),
    Row("OneHot", integers(-3, 3, 9, 2), shape=(2, 3), grads=()),
]
