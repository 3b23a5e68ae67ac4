"""Reshaping, joining, splitting and indexing."""

import numpy as np
from numpy.exceptions import AxisError

from chainerlite import Variable, functions as F
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, beside, labels, ones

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
ORDER = labels(2, 0, 1)
CROPS = "Chainer drops the gradient of the border"
CONDITION = np.array([[True, False, True], [False, False, True]])


def joining(name, inputs, reference, axis):
    def call(F, *xs):
        return getattr(F, name)(xs, axis)

    return Row(name, inputs, lambda *xs: reference(xs, axis), call=call)


def of_list(name, *inputs):
    return Row(
        name, inputs, lambda *xs: getattr(np, name)(xs), call=lambda F, *xs: getattr(F, name)(xs)
    )


def as_numpy(name, shape, *arguments, unlike_chainer="", **keywords):
    return Row(
        name,
        [shape],
        lambda x: getattr(np, name)(x, *arguments, **keywords),
        call=lambda F, x: getattr(F, name)(x, *arguments, **keywords),
        unlike_chainer=unlike_chainer,
    )


def scattering(shape, index):
    def reference(a, b):
        y = a.copy()
        np.add.at(y, index, b)
        return y

    shapes = [shape, np.zeros(shape)[index].shape]
    return Row("scatter_add", shapes, reference, call=lambda F, a, b: F.scatter_add(a, index, b))


def spread(x):
    y = np.zeros((len(x), x.shape[1] // 4, 2 * x.shape[2], 2 * x.shape[3]))
    for k, channels in enumerate(np.split(x, 4, 1)):
        y[:, :, k // 2 :: 2, k % 2 :: 2] = channels
    return y


def gathered(x):
    return np.concatenate([x[:, :, i::2, j::2] for i in range(2) for j in range(2)], 1)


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
    joining("concat", [(2, 3), (1, 3)], np.concatenate, 0),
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
    Row("split_axis", [(2,)], lambda x: -x, call=lambda F, x: -F.split_axis(x, 1, 0, False)),
    Row("split_axis", [(6,)], lambda x: x[2:4], call=lambda F, x: F.split_axis(x, 3, 0)[1]),
    *[
        Row("get_item", [(3, 4, 2)], lambda x, i=index: x[i], slices=index, waits=index is MASK)
        for index in INDEXES
    ],
    Row("select_item", [(3, 4), labels(3, 0, 3)], lambda x, t: x[np.arange(3), t]),
    Row("where", [CONDITION, (2, 3), (2, 3)], np.where),
    Row("where", [CONDITION, (3,), ()], np.where),
    of_list("hstack", (2, 1), (2, 3)),
    of_list("hstack", (2,), (1,)),
    of_list("vstack", (1, 2), (3, 2)),
    of_list("vstack", (2,), (2,)),
    of_list("dstack", (2, 1, 1), (2, 1, 2)),
    of_list("dstack", (3,), (3,)),
    as_numpy("flip", (2, 3, 2), -2),
    as_numpy("fliplr", (2, 3)),
    as_numpy("flipud", (3, 2)),
    as_numpy("moveaxis", (2, 3, 4), (0, -1), (1, 0)),
    as_numpy("rollaxis", (2, 3, 4), 0, 3),
    as_numpy("rollaxis", (2, 3, 4), -1),
    as_numpy("diagonal", (3, 4), 2),
    as_numpy("diagonal", (3, 2, 4), -1, -1, 0),
    as_numpy("repeat", (2, 3), 2),
    as_numpy("repeat", (2, 3), 3, 0),
    as_numpy("repeat", (2, 3), (2, 0, 1), -1),
    as_numpy("tile", (2, 3), 2),
    as_numpy("tile", (2, 1), (2, 1, 3)),
    as_numpy("pad", (2, 3), ((1, 0), (2, 1)), "constant", constant_values=-1),
    as_numpy("pad", (2, 3), (1, 2), "edge", unlike_chainer=CROPS),
    as_numpy("pad", (2, 3), ((0, 1), (2, 5)), "reflect", unlike_chainer=CROPS),
    as_numpy("pad", (3, 2), 3, "symmetric", unlike_chainer=CROPS),
    as_numpy("pad", (3, 2), (3, 1), "wrap", unlike_chainer=CROPS),
    as_numpy("pad", (3, 1), 3, "reflect", reflect_type="odd", unlike_chainer=CROPS),
    Row("permutate", [(3, 2)], lambda x: x[ORDER], indices=ORDER),
    Row("permutate", [(2, 3)], lambda x: x[:, [1, 2, 0]], indices=ORDER, axis=1, inv=True),
    Row(
        "permutate",
        [(2, 4)],
        lambda x: x[:, ORDER],
        call=lambda F, x: F.permutate(x, beside(x, ORDER), -1),
        unlike_chainer="Chainer takes any negative axis for 0",
    ),
    Row("depth2space", [(2, 8, 1, 2)], spread, r=2),
    Row("space2depth", [(2, 2, 2, 4)], gathered, r=2),
    scattering((3, 2), [2, 0, 2]),
    scattering((3, 4), (slice(1, None), -1)),
    scattering((2, 3), (np.array([[0], [0]]), np.array([1, 1, 2]))),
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
    Error(lambda: F.swapaxes(X, 0, 2), AxisError, "swapaxes: .* got axis 2"),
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
    Error(lambda: F.broadcast(), InvalidType, "broadcast: needs at least one input"),
    Error(lambda: F.split_axis(X, [4], 1), InvalidType, "split_axis: needs at least 4 slices"),
    Error(lambda: Variable(X)[..., ...], ValueError, "get_item: needs at most one ellipsis"),
    Error(lambda: F.hstack([X, X.T]), InvalidType, "hstack: .*apart from axis 1"),
    Error(lambda: F.vstack([ones(2), X]), InvalidType, r"vstack: .*xs\[1\] float32 \(2, 3\)"),
    Error(lambda: F.dstack([]), InvalidType, "dstack: needs at least one input"),
    Error(lambda: F.flip(X, 2), InvalidType, "flip: .* got axis 2"),
    Error(lambda: F.fliplr(ones(2)), InvalidType, "fliplr: .* 1-dimensional"),
    Error(lambda: F.flipud(ones()), InvalidType, "flipud: .* 0-dimensional"),
    Error(lambda: F.moveaxis(X, (0, 1), 0), ValueError, "moveaxis: needs a destination for each"),
    Error(lambda: F.rollaxis(X, 0, 3), InvalidType, "rollaxis: .* got axis 3"),
    Error(lambda: F.diagonal(X, 0, 1, -1), ValueError, "diagonal: needs each axis once"),
    Error(lambda: F.repeat(X, (1, 2), 1), ValueError, "repeat: needs 1 or 3 repeats .* got 2"),
    Error(lambda: F.repeat(X, 1.5), TypeError, "repeat: repeats must be an integer"),
    Error(lambda: F.tile(X, (1, -1)), ValueError, r"tile: reps must be 0 or more, got \(1, -1\)"),
    Error(lambda: F.pad(X, -1, "edge"), ValueError, "pad: needs widths of 0 or more, got -1"),
    Error(lambda: F.pad(X, 0.5, "edge"), TypeError, "pad: pad_width must be made of integers"),
    Error(lambda: F.pad(X, (1, 2, 3), "edge"), ValueError, "pad: needs one width, one pair"),
    Error(lambda: F.pad(X, 1, "mirror"), ValueError, "pad: cannot pad x .*'mirror'"),
    Error(lambda: F.pad(X, 1, "wrap", end_values=1), ValueError, "pad: .*end_values"),
    Error(lambda: F.permutate(X, labels(1, 1)), ValueError, "permutate: .* 0 to 1 once, got no 0"),
    Error(lambda: F.permutate(X, ORDER), IndexError, "permutate: needs 3 slices along axis 0"),
    Error(lambda: F.permutate(X, ones(2)), ValueError, "permutate: needs a vector of integers"),
    Error(lambda: F.depth2space(X, 2), InvalidType, "depth2space: needs images"),
    Error(lambda: F.depth2space(ones(1, 6, 1, 1), 2), ValueError, r"divide by r \* r = 4, got"),
    Error(lambda: F.space2depth(ones(1, 1, 2, 3), 2), ValueError, "space2depth: .* divide by r"),
    Error(lambda: F.scatter_add(X, 0, ones(1)), ValueError, r"scatter_add: .*shape \(3,\) of"),
    Error(lambda: F.scatter_add(X, (0, 0, 0), X), InvalidType, "scatter_add: needs 3 axes"),
    Error(lambda: F.scatter_add(X, 2, ones(3)), IndexError, "scatter_add: cannot index a"),
]
