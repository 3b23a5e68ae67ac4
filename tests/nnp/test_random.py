"""The random functions: their distributions, their seeds, and what they do outside training."""

import itertools

import numpy as np
import pytest
from numpy import ones
from numpy.testing import assert_allclose, assert_array_equal

import chainerlite
from chainerlite import functions as F, nnp
from tests.nnp.calling import as_function, run, variable
from tests.nnp.random_cases import ALTERING, DRAWING, ERASE, IMAGES

N = 20_000


def assert_shares(rows, expected):
    """Checks which rows come, and how often, to five standard errors."""
    found, counts = np.unique(rows.reshape(len(rows), -1), axis=0, return_counts=True)
    shares = dict(zip(map(tuple, found.tolist()), counts / len(rows), strict=True))
    assert shares == pytest.approx(expected, abs=2.5 / len(rows) ** 0.5)


@pytest.mark.parametrize(("kind", "inputs", "fields"), DRAWING + ALTERING)
@pytest.mark.parametrize("seed", [-1, 0, 7])
def test_a_seed_repeats_the_draws_and_each_pass_draws_anew(kind, inputs, fields, seed):
    def two_passes(seed, global_seed):
        np.random.seed(global_seed)
        f = as_function(kind, seed=seed, **fields)
        return [f(*map(variable, inputs)).array for _ in range(2)]

    first = two_passes(seed, 0)
    assert first[0].dtype == np.float32
    assert not np.array_equal(*first)
    assert_array_equal(two_passes(seed, 0), first)
    assert np.array_equal(two_passes(seed, 1), first) == (seed != -1)
    assert not np.array_equal(two_passes(seed + 1, 0), first)


@pytest.mark.parametrize(("kind", "inputs", "fields"), DRAWING)
def test_generators_draw_outside_training_too(kind, inputs, fields):
    expected = run(kind, *inputs, **fields).array
    with chainerlite.using_config("train", False):
        assert_array_equal(run(kind, *inputs, **fields).array, expected)


@pytest.mark.parametrize(("kind", "inputs", "fields"), ALTERING)
def test_the_others_leave_nothing_to_chance_outside_training(kind, inputs, fields):
    with chainerlite.using_config("train", False):
        y = run(kind, *inputs, **fields).array
    assert_array_equal(y, IMAGES[..., 1:3, 1:4] if kind == "RandomCrop" else IMAGES)


@pytest.mark.parametrize(
    ("kind", "fields", "mean", "variance"),
    [
        ("Rand", {"low": -1, "high": 5}, 2, 3),
        ("Randint", {"low": -1, "high": 3}, 0.5, 1.25),
        ("Randn", {"mu": 3, "sigma": 2}, 3, 4),
        ("RandBinomial", {"n": 10, "p": 0.2}, 2, 1.6),
        ("RandBeta", {"alpha": 2, "beta": 3}, 0.4, 0.04),
        ("RandGamma", {"k": 3, "theta": 2}, 6, 12),
    ],
)
def test_generators_have_the_moments_of_their_distributions(kind, fields, mean, variance):
    y = run(kind, shape=(N, 2), **fields).array
    assert y.mean() == pytest.approx(mean, abs=4 * (variance / N) ** 0.5)
    assert y.var() == pytest.approx(variance, rel=0.05)
    assert run(kind, **fields).shape == ()


def test_rounding_never_takes_rand_to_high():
    assert run("Rand", low=2**23, high=2**23 + 2, shape=(100,)).array.max() == 2**23 + 1


def test_dropout_scales_what_it_keeps_and_without_a_seed_is_ours():
    x = variable(ones(N))
    y = as_function("Dropout", p=0.75, seed=3)(x)
    F.sum(y).backward()
    assert_shares(y.array, {(0,): 0.75, (4,): 0.25})
    assert_array_equal(x.grad, y.array)
    np.random.seed(0)
    expected = F.dropout(x, 0.75).array
    np.random.seed(0)
    assert_array_equal(run("Dropout", x.array, p=0.75, seed=-1).array, expected)


@pytest.mark.parametrize("replace", [True, False])
def test_choices_follow_the_weights(replace):
    p = {1: 0.1, 2: 0.3, 3: 0.6}
    x, w = variable([[0, 1, 2, 3, 4]] * N), variable([[0, 1, 3, 6, 0]] * N)
    y = as_function("RandomChoice", shape=(1, 2), replace=replace)(x, w)
    pairs = itertools.product(p, p) if replace else itertools.permutations(p, 2)
    assert y.shape == (N, 1, 2)
    assert_shares(y.array, {(a, b): p[a] * p[b] / (1 if replace else 1 - p[a]) for a, b in pairs})
    F.sum(y).backward()
    times_chosen = (y.array == x.array[..., None]).sum(-1)
    assert_array_equal([x.grad, w.grad], [times_chosen] * 2)


@pytest.mark.parametrize(
    ("kind", "fields", "outcomes"),
    [
        ("RandomCrop", {"shape": (2,)}, [(1, 2), (2, 3)]),
        ("RandomFlip", {"axes": (-1,)}, [(1, 2, 3), (3, 2, 1)]),
        ("RandomShift", {"border_mode": "nearest"}, [(1, 1, 1), (1, 1, 2), (2, 3, 3), (3, 3, 3)]),
        ("RandomShift", {"border_mode": "reflect"}, [(2, 1, 1), (1, 1, 2), (2, 3, 3), (3, 3, 2)]),
        ("RandomShift", {"border_mode": "constant"}, [(9, 9, 1), (9, 1, 2), (2, 3, 9), (3, 9, 9)]),
    ],
)
def test_each_sample_gets_a_draw_that_its_channels_share(kind, fields, outcomes):
    if kind == "RandomShift":
        fields, outcomes = fields | {"shifts": (2,), "constant_value": 9}, [*outcomes, (1, 2, 3)]
    x = variable(np.tile([1, 2, 3], (N // 2, 2, 2, 1)))
    y = as_function(kind, base_axis=2, **fields)(x)
    assert_shares(y.array.reshape(N, -1), {2 * row: 1 / len(outcomes) for row in outcomes})
    F.sum(y).backward()
    assert_array_equal(x.grad, (y.array[..., None, :] == x.array[..., None]).sum(-1))


def test_a_batch_axis_is_cropped_as_a_whole():
    f = as_function("RandomCrop", shape=(2, 1), base_axis=1)
    x = variable([[0], [1], [2]])
    assert {tuple(f(x).array.ravel().tolist()) for _ in range(40)} == {(0, 1), (1, 2)}


@pytest.mark.parametrize("share", [False, True])
@pytest.mark.parametrize("channel_last", [False, True])
def test_an_erased_patch_includes_the_pixels_at_its_far_ends(share, channel_last):
    x = ones((N, 2, 8, 2) if channel_last else (N, 2, 2, 8))
    fields = ERASE | {"aspect_ratios": (0.25, 0.25), "prob": 0.75}  # 1 by 4
    y = run("RandomErase", x, share=share, channel_last=channel_last, **fields).array
    erased = np.moveaxis(y, -1, 1) < 0 if channel_last else y < 0
    expected = {(0,) * 16: 0.25}
    for top, left in itertools.product(range(2), range(5)):
        patch = np.zeros((2, 8))
        patch[top : top + 2, left : left + 5] = 1
        expected[tuple(patch.ravel().tolist())] = 0.075
    assert_shares(erased[:, 1].astype(int), expected)
    assert np.array_equal(erased[:, 0], erased[:, 1]) == share
    assert_allclose(np.percentile(y[y != 1], [0, 50, 100]), [-2, -1.5, -1], atol=0.01)


@pytest.mark.parametrize("fine", [False, True])
def test_each_of_n_erasures_has_its_own_chance_and_the_gradient_may_skip_them(fine):
    x = variable(ones((N, 1, 1, 1)))
    y = as_function(
        "RandomErase", ste_fine_grained=fine, **ERASE | {"prob": 0.5, "n": 3, "area_ratios": (1, 1)}
    )(x)
    F.sum(y).backward()
    assert_shares(y.array == 1, {(True,): 1 / 8, (False,): 7 / 8})
    assert_array_equal(x.grad, y.array == 1 if fine else 1)


@pytest.mark.parametrize(
    ("kind", "inputs", "fields", "words"),
    [
        ("Dropout", [ones(2)], {"p": 1}, "p of at least 0 and below 1, got 1"),
        ("Rand", [], {}, "low below high"),
        ("Randint", [], {"low": 2, "high": 2}, "low below high"),
        ("Randn", [], {"shape": (2**40,)}, "size_limit"),
        ("RandBinomial", [], {"n": 1, "p": 2}, "p from 0 to 1"),
        ("RandBeta", [], {"alpha": 1}, "beta above 0"),
        ("RandGamma", [], {"k": 1}, "theta above 0"),
        ("RandomChoice", [ones(2), [2, -1]], {"replace": True}, "not negative"),
        ("RandomChoice", [ones(2), [0, 0]], {"replace": True}, "at least 1 of them"),
        ("RandomChoice", [ones(3), [1, 0, 0]], {"shape": (2,)}, "at least 2 of them"),
        ("RandomCrop", [ones(3)], {"shape": (4,)}, "shape that fits"),
        ("RandomCrop", [ones(3)], {"shape": (1, 1)}, "shape that fits"),
        ("RandomShift", [ones(3)], {"border_mode": "wrap"}, "border_mode.*'wrap'"),
        ("RandomShift", [ones(3)], {"shifts": (-1,)}, "shifts of 0 or more"),
        ("RandomErase", [IMAGES], ERASE | {"n": 0}, "n of 1 or more"),
        ("RandomErase", [IMAGES], ERASE | {"n": 2**40}, "size_limit"),
        ("RandomErase", [IMAGES], ERASE | {"area_ratios": (1,)}, "area_ratios"),
        ("RandomErase", [IMAGES], ERASE | {"base_axis": 2}, "base_axis 2"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(kind, inputs, fields, words):
    with pytest.raises(nnp.NnpError, match=words):
        run(kind, *inputs, **fields)
