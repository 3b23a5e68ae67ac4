"""Reshaping, joining, splitting and indexing."""

import numpy as np

from chainerlite import Variable
from chainerlite import functions as F
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, labels, ones

MASK = np.array([True, False, True])
INDEXES = [
    1,
    -1,
    (1, 2, 0),
    slice(None, None, -2),
    (..., None, slice(1, 3)),
    [2, 0, 2],
    [],
    ([0, 0, 1], slice(None), [1, 1, 0]),
    MASK,
    (slice(None), np.array([[0, 3], [3, 3]])),
]
CONDITION = np.array([[True, False, True], [False, False, True]])


def joining(name, inputs, reference, axis):
    def call(F, *xs):
        return getattr(F, name)(xs, axis)

    return Row(name, inputs, lambda *xs: reference(xs, axis), call=call)


def method(function, shape):
    return Row("operator", [shape], function, call=lambda F, x: function(x))


ROWS = [
    Row("reshape", [(2, 3, 2)], lambda x: x.reshape(3, 4), shape=(3, -1)),
    Row("reshape", [(1, 1)], lambda x: x.reshape(()), shape=()),
    Row("flatten", [(2, 3)], np.ravel),
    Row("transpose", [(2, 3, 4)], np.transpose),
    Row("transpose", [(2, 3, 4)], lambda x: x.transpose(2, 0, 1), axes=(-1, 0, 1)),
    Row("swapaxes", [(2, 3, 4)], lambda x: x.swapaxes(0, 2), axis1=0, axis2=-1),
    Row("expand_dims", [(2, 3)], lambda x: x[..., None], axis=-1),
    Row("squeeze", [(1, 3, 1)], np.squeeze),
    Row("squeeze", [(1, 3, 1)], lambda x: x[..., 0], axis=2),
    Row("broadcast_to", [(3, 1)], lambda x: np.broadcast_to(x, (2, 3, 4)), shape=(2, 3, 4)),
    Row("broadcast", [(3, 1), (2,)], lambda a, b: tuple(np.broadcast_arrays(a, b))),
    Row("identity", [(2,)], lambda x: x),
    Row("identity", [(2,), ()], lambda a, b: (a, b)),
    Row("cast", [(2, 3)], lambda x: x, call=lambda F, x: F.cast(F.cast(x, "float64"), x.dtype)),
    joining("concat", [(2, 1), (2, 0), (2, 3)], np.concatenate, 1),
    joining("concat", [(2, 3)], np.concatenate, -2),
    joining("stack", [(2, 3), (2, 3)], np.stack, -1),
    joining("stack", [(), (), ()], np.stack, 0),
    Row("separate", [(2, 3)], lambda x: tuple(x.T), axis=1),
    Row("separate", [(2,)], tuple),
    *[
        Row(
            "split_axis",
            [(2, 6)],
            lambda x, cuts=cuts: tuple(np.split(x, cuts, 1)),
            indices_or_sections=cuts,
            axis=1,
        )
        for cuts in (1, 3, [1, 1, 4], np.array([2, 6]), [-2])
    ],
    Row("split_axis", [(6,)], lambda x: x[2:4], call=lambda F, x: F.split_axis(x, 3, 0)[1]),
    *[
        Row("get_item", [(3, 4, 2)], lambda x, i=index: x[i], slices=index, waits=index is MASK)
        for index in INDEXES
    ],
    Row("select_item", [(3, 4), labels(3, 0, 3)], lambda x, t: x[np.arange(3), t]),
    Row("where", [CONDITION, (2, 3), (2, 3)], np.where),
    Row("where", [CONDITION, (3,), ()], np.where),
    method(lambda x: x.T, (2, 3)),
    method(lambda x: x.reshape(3, 2).transpose(1, 0)[1:], (2, 3)),
    method(lambda x: x.reshape((-1,)).transpose().mean(), (2, 3)),
    method(tuple, (2, 3)),
]

X = ones(2, 3)
ERRORS = [
    Error(lambda: F.reshape(X, (4, -1)), InvalidType, r"reshape: .* \(4, -1\), got .* \(2, 3\)"),
    Error(lambda: F.reshape(X, (-1, -1)), InvalidType, "reshape: needs"),
    Error(lambda: F.reshape(X, (2.0, 3)), TypeError, "reshape: shape must be made of integers"),
    Error(lambda: F.transpose(X, (0, 0)), ValueError, "transpose: needs each axis once"),
    Error(lambda: F.transpose(X, (0,)), ValueError, "transpose: needs all 2 axes"),
    Error(lambda: F.swapaxes(X, 0, 2), InvalidType, "swapaxes: .* got axis 2"),
    Error(lambda: F.expand_dims(X, 3), InvalidType, "expand_dims: .* got axis 3"),
    Error(lambda: F.squeeze(X, 0), ValueError, r"squeeze: needs size 1 along axis 0, got"),
    Error(lambda: F.broadcast_to(X, (3,)), InvalidType, r"broadcast_to: .* to \(3,\), got"),
    Error(lambda: F.broadcast(X, ones(2)), InvalidType, "broadcast: needs shapes"),
    Error(lambda: F.concat([X, ones(3, 3)]), InvalidType, r"concat: .*xs\[1\] float32 \(3, 3\)"),
    Error(lambda: F.concat([X, X.astype("d")]), InvalidType, "concat: .*one dtype.*float64"),
    Error(lambda: F.concat([]), InvalidType, "concat: needs at least one input"),
    Error(lambda: F.stack([X, X.T]), InvalidType, "stack: .*one shape"),
    Error(lambda: F.separate(ones()), InvalidType, "separate: .* 0-dimensional"),
    Error(lambda: F.split_axis(X, 2, 1), InvalidType, "split_axis: needs axis 1 to divide by 2"),
    Error(lambda: F.split_axis(X, [2, 1], 1), ValueError, "split_axis: .* rising order"),
    Error(lambda: F.split_axis(X, 1.5, 1), TypeError, "split_axis: needs an integer"),
    Error(lambda: Variable(X)[2], IndexError, r"get_item: cannot index x float32 \(2, 3\)"),
    Error(lambda: F.select_item(X, labels(0, 3)), ValueError, "select_item: .* 0 to 2 .* got 3"),
    Error(lambda: F.select_item(X, labels(0, -1)), ValueError, "select_item: .* got -1"),
    Error(lambda: F.select_item(X, labels(0)), InvalidType, r"select_item: needs x \(N, K\)"),
    Error(lambda: F.where(X, X, X), InvalidType, "where: needs a bool condition"),
    Error(lambda: F.flatten(3.0), TypeError, "flatten: input 0 .* got float"),
]
