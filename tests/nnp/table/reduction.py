"""Reductions, with ties and zeros."""

from tests.nnp.table.row import Row, integers

X, TIED = (2, 3, 4), integers(-1, 3, 2, 3, 4)
OVER = {"axes": (2, 0)}, {"axes": (-2,), "keep_dims": True}, {}

ROWS = [
    *(Row(kind, X, **over) for kind in ("Sum", "Mean", "Prod") for over in OVER),
    *(Row(kind, TIED, **over) for kind in ("Max", "Min") for over in OVER),
    Row("Max", TIED, outputs=2, axes=(2, 0), with_index=True),
    Row("Min", X, outputs=2, axes=(0, 1, 2), with_index=True, keep_dims=True),
    Row("Max", X, grads=(), axes=(1,), with_index=True, only_index=True),
    Row("Min", TIED, grads=(), axes=(-1,), only_index=True),
    Row("Norm", TIED, p=1, axes=(1,)),
    Row("Norm", X, p=2, axes=(0, 1, 2)),
    Row("Norm", X, p=3.5, axes=(-1,), keep_dims=True),
    *(Row(kind, x) for kind in ("ReduceSum", "ReduceMean") for x in (X, ())),
    *(
        Row(kind, TIED, axis=axis, exclusive=exclusive, reverse=reverse)
        for kind in ("CumSum", "CumProd")
        for axis, exclusive, reverse in ((0, False, False), (-1, True, False), (1, True, True))
    ),
    Row("CumProd", (2, 1), axis=1, exclusive=True),
    Row("CumSum", X, axis=2, reverse=True),
]
