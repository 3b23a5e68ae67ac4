"""Large gradients that are added up in place equal those that are added up one array at a time."""

import tracemalloc

import numpy as np
import pytest

import chainerlite
from chainerlite import functions as F
from tests.kernels.cases import assert_close, random

USES = {
    "linear": lambda W, x: F.linear(x, W),
    "rows": lambda W, x: F.embed_id(np.array([3, 5, 3]), W),
    "slice": lambda W, x: W[2:9, ::2],
    "mask": lambda W, x: W[np.arange(len(W)) % 7 == 0],
    "whole": lambda W, x: W + 1,
}


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("is_leaf", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_any_order_of_uses_gives_the_gradient_of_the_plain_rules(dtype, is_leaf, debug):
    leaf = chainerlite.Variable(random((130, 140)).astype(dtype))
    W, x = leaf if is_leaf else leaf * 2, random((9, 140)).astype(dtype)
    ys = [USES[name](W, x) for name in np.random.permutation([*USES] * 3)]
    gys = [chainerlite.Variable(random(y.shape).astype(dtype)) for y in ys]
    given = [gy.array.copy() for gy in gys]
    with chainerlite.using_config("debug", debug):
        (actual,) = chainerlite.grad(ys, [leaf], gys)
    (expected,) = chainerlite.grad(ys, [leaf], gys, enable_double_backprop=True)
    assert_close(actual.array, expected.array, 1e-2 if dtype == np.float16 else 1e-6)
    for gy, before in zip(gys, given, strict=True):
        np.testing.assert_array_equal(gy.array, before)


@pytest.mark.parametrize("use", ["linear", "rows", "slice", "mask"])
def test_an_increment_leaves_a_gradient_that_is_shared_alone(use):
    W, other = (chainerlite.Variable(random((130, 140))) for _ in range(2))
    part = USES[use](W, random((9, 140)))
    whole = W + other  # the later, so its one array reaches both before the increment does
    gys = [chainerlite.Variable(np.ones_like(y.array)) for y in (part, whole)]
    chainerlite.backward([part, whole], gys)
    assert (other.grad == 1).all() and (gys[1].array == 1).all()


@pytest.mark.parametrize("use", ["rows", "slice"])
def test_many_parts_of_a_large_array_share_one_gradient(use):
    W = chainerlite.Variable(random((2000, 140)))
    loss = sum(F.sum(USES[use](W, None)) for _ in range(5))
    tracemalloc.start()
    loss.backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * W.array.nbytes
