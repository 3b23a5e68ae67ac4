"""The functions that rearrange arrays, on generated calls."""

import itertools
import math

import numpy as np
import pytest

from tests.oracle.calls import agree, calling, in_debug_mode, ints, on_list
from tests.oracle.comparing import same, same_error, same_or_refused

SHAPES = [(), (0,), (3,), (1, 3), (2, 0), (2, 1, 3), (2, 3, 1, 2)]
AXES = range(-4, 5)
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def numbers(*shape, dtype="float32"):
    return np.arange(1, 1 + math.prod(shape)).reshape(shape).astype(dtype)


@each_shape
@pytest.mark.parametrize(
    "name", ["flatten", "identity", "squeeze", "transpose", "fliplr", "flipud"]
)
def test_defaults(name, shape):
    agree(calling(name), numbers(*shape))


@each_shape
@pytest.mark.parametrize("name", ["expand_dims", "squeeze", "flip", "rollaxis"])
def test_one_axis(name, shape):
    for axis in AXES:
        agree(calling(name, axis), numbers(*shape))


@pytest.mark.parametrize("shape", [(), (3,), (2, 0), (2, 1, 3)], ids=str)
@pytest.mark.parametrize("name", ["swapaxes", "moveaxis", "rollaxis"])
def test_two_axes(name, shape):
    for axes in itertools.product(range(-len(shape) - 1, len(shape) + 2), repeat=2):
        agree(calling(name, *axes), numbers(*shape))


def test_tuples_of_axes():
    x, pairs = numbers(2, 1, 3, 1), [(), (1,), (1, -1), (3, 0), (1, 1), (2, 4), [0, 2]]
    for source, destination in itertools.product(pairs, repeat=2):
        if (source, destination) not in [((1, 1), (2, 4))]:  # which is wrong in two ways
            agree(calling("moveaxis", source, destination), x)
    for axes in pairs[:-1]:
        agree(calling("squeeze", axes), x)
    for axes in *itertools.permutations([0, -3, 2, -1]), (0, 1), (0, 0, 1, 2), (0, 1, 2, 4):
        agree(calling("transpose", axes), x)


@pytest.mark.parametrize("shape", [(3,), (3, 3), (2, 4), (4, 1), (0, 2), (3, 2, 4)], ids=str)
def test_diagonal(shape):
    for offset, axes in itertools.product(range(-5, 6), [(), (1, 0), (-1, 0), (0, 0), (0, 3)]):
        agree(calling("diagonal", offset, *axes), numbers(*shape))


def test_reshape_and_cast():
    x = numbers(2, 3)
    for shape in (6,), (2, 3), [3, 2], (-1,), (1, -1, 2), (np.int64(3), -2), (4, -1), (5,), ():
        agree(calling("reshape", shape), x)
    same(calling("reshape", (np.array(3), 2)), x)
    for source, target in itertools.product(["e", "f", "d", "i", "?"], repeat=2):
        same(calling("cast", target), x.astype(source))


def test_a_cast_to_the_same_dtype_has_a_gradient_of_its_own():
    def call(library, x):
        first, second = (library.functions.cast(x, x.dtype) for _ in range(2))
        with library.no_backprop_mode():
            assert library.functions.cast(x, x.dtype) is x
        return first.array is x.array, library.grad([first + 2 * second], [first, second])

    same(call, numbers(2), gradients=False)


@pytest.mark.parametrize("name", ["concat", "stack", "hstack", "vstack", "dstack"])
def test_joining(name):
    shapes = [*SHAPES, (2,), (2, 3), (1, 2), (2, 1, 1), (2, 2, 3), (2, 3, 2, 2)]
    axes = [(), (0,), (-1,), (2,)] if name in ("concat", "stack") else [()]
    groups = [[], *[[a] for a in shapes], *itertools.combinations_with_replacement(shapes, 2)]
    for group, axis in itertools.product(groups, axes):
        agree(on_list(name, *axis), *[numbers(*shape) + i for i, shape in enumerate(group)])
    same(on_list(name), ints(1, 2)[None], ints(3, 4)[None])
    same(lambda library, x: getattr(library.functions, name)(list(x)), numbers(2, 3, 2))
    same_error(on_list(name), numbers(2, 2), numbers(2, 2, dtype="d"))


def test_splitting():
    x = numbers(4, 6)
    cuts = [1, 2, 3, 5, [], [0], [2, 2, 4], (1, 6), [7], [-1], ints(1, 3), np.array(2), 1.5, None]
    for cut, axis, force_tuple in itertools.product(cuts, [0, 1, -1, 2], [True, False]):
        if axis < 2 or isinstance(cut, int):
            agree(calling("split_axis", cut, axis, force_tuple), x)
    for shape, axis in itertools.product([(), (3,), (2, 1, 3)], AXES):
        agree(calling("separate", axis), numbers(*shape))
    same(lambda library, x: library.functions.separate(x, 1)[::2], x)


INDEXES = [
    *[0, -1, np.int64(1), None, ..., (), slice(1, None), slice(None, None, -2), slice(5, 9), True],
    *[[], [1, 1, -1], [True, False, True], ints(2, 0, 2), ints(0, 1, 1, 0).reshape(2, 2)],
    *[[[0, 1], [1, 1]], [ints(0, 0), ints(3, 3)], [slice(2), 1], [[0, 0]], ([[0, 1], [1, 1]],)],
    *[(0, 1, 1), (None, 1, ...), (..., [0, 0]), ([0, 0], slice(None), [1, 1]), (1, [2, 2])],
    *[numbers(3, 4) % 2 == 0, (slice(None), np.arange(4) > 1), np.array(1), np.array(False)],
]


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: " ".join(str(index).split()))
def test_indexing_and_scattering(index):
    x = numbers(3, 4, 2)

    def scatter(library, a):
        return library.functions.scatter_add(a, index, a[index] * 2)

    same(calling("get_item", index), x)
    same(scatter, x)
    same(lambda library, a: scatter(library, library.Variable(a)), x.astype("i"))


def test_select_item_where_and_broadcast():
    same(calling("select_item"), numbers(3, 2), ints(1, 0, 1))
    same(calling("select_item"), numbers(0, 2), ints())
    same(calling("select_item"), numbers(2, 2, dtype="i"), ints(1, 0).astype("b"))
    shapes = [(), (3,), (2, 1), (2, 3), (2,)]
    for a, b in itertools.product(shapes, repeat=2):
        agree(calling("broadcast"), numbers(*a), numbers(*b))
        for c in shapes:
            agree(calling("where"), np.asarray(numbers(*c) % 2 == 0), numbers(*a), numbers(*b))
    same(lambda library, x: library.functions.where(True, x, -x), numbers(2))


@each_shape
def test_repeat_and_tile(shape):
    x = numbers(*shape)
    for counts in 0, 1, 2, (2,), (1, 2), (2, 0, 1), (1, 2, 1, 1, 2), -1, (1, -1), "a", 1.0:
        agree(calling("tile", counts), x)
        for axis in None, 0, 1, -1, 4:
            # Chainer's gradient fails where there is nothing to sum, or no axis.
            gradients = x.size > 0 and x.ndim > 0 and counts != 0
            agree(calling("repeat", counts, axis), x, gradients=gradients)


MODES = [
    *[(mode, {}) for mode in "edge wrap reflect symmetric".split()],
    *[(mode, {"reflect_type": "odd"}) for mode in ("reflect", "symmetric")],
    *[(mode, {}) for mode in "constant linear_ramp maximum mean median minimum".split()],
    ("constant", {"constant_values": (1, 2)}),
    ("linear_ramp", {"end_values": 3}),
    ("mean", {"stat_length": 2}),
    ("edge", {"constant_values": 1}),
    (lambda vector, widths, axis, keywords: vector[: widths[0]].fill(keywords["v"]), {"v": 7}),
    ("mirror", {}),
]


@pytest.mark.parametrize(("mode", "keywords"), MODES)
def test_pad(mode, keywords):
    # Chainer's gradient is right only where the border does not depend on the input.
    gradients = mode == "constant" or callable(mode)
    widths = [0, 1, (2,), (1, 2), ((1, 0), (0, 2)), ints(0, 1), (1, 2, 3), -1, 0.5]
    for shape, width in itertools.product([(3,), (4, 3), (1, 3, 1), (0, 3)], widths):
        call = calling("pad", width, mode, **keywords)
        agree(call, numbers(*shape) ** 2, gradients=gradients)
    for width in 7, ((1, 2),), ((1,), (2,)):
        agree(calling("pad", width, mode, **keywords), numbers(2, 3) ** 2, gradients=False)
    same_or_refused(calling("pad", 1, mode, **keywords), numbers())


def test_permutate():
    for order, axis, inv in itertools.product(itertools.permutations(range(3)), (0, 2), (0, 1)):
        same(calling("permutate", axis, inv), numbers(3, 2, 3), ints(*order))
    same(calling("permutate"), numbers(0, 2), ints())
    same(calling("permutate"), numbers(3, 2), ints(1, 0), gradients=False)
    same(lambda lib, x, i: lib.functions.permutate(x, lib.Variable(i)), numbers(2), ints(1, 0))


@pytest.mark.parametrize("name", ["depth2space", "space2depth"])
def test_blocks_of_pixels(name):
    shapes = [(2, 8, 2, 4), (1, 18, 3, 6), (0, 4, 2, 2), (1, 5, 2, 3), (4, 2, 2)]
    for shape, r in itertools.product(shapes, (1, 2, 3)):
        if shape[0] or r < 3:
            agree(calling(name, r), numbers(*shape))


X = numbers(2, 3)
BAD_CALLS = [
    (calling("flip", "a"), X),
    (calling("rollaxis", "a"), X),
    (calling("rollaxis", 0, "a"), X),
    (calling("moveaxis", (1.0,), (0,)), X),
    (calling("squeeze", "a"), X),
    (calling("repeat", 1, True), X),
    (calling("repeat", 1, "a"), X),
    (on_list("concat", "a"), X),
    (calling("broadcast"),),
    (calling("where"), X, X, X),
    (calling("where"), X > 1, X, X.astype("d")),
    (calling("select_item"), X, numbers(2)),
    (calling("select_item"), X, ints(0)),
    (calling("get_item", 2), X),
    (calling("get_item", (0, 0, 0)), X),
    (calling("get_item", (..., ...)), X),
    (calling("permutate"), X, numbers(2)),
    (calling("permutate"), X, ints(0, 1)[None]),
    (calling("permutate"), X, ints(0, 1, 2)),
    (calling("permutate", 2), X, ints(0, 1)),
    *[
        (lambda library, a, b, i=index: library.functions.scatter_add(a, i, b), X, numbers(1))
        for index in (0, 2, (0, 0, 0), (..., ...))
    ],
    (in_debug_mode(calling("get_item", (..., ...))), X),
    (in_debug_mode(calling("split_axis", [2, 1], 1)), X),
    (in_debug_mode(calling("select_item")), X, ints(0, 3)),
    *[(in_debug_mode(calling("permutate")), X, ints(0, i)) for i in (0, -1, 2)],
]


@pytest.mark.parametrize("case", BAD_CALLS)
def test_a_bad_call(case):
    same_error(*case)
