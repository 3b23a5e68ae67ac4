"""A rewritten graph computes what the plain one does."""

import numpy as np
import pytest

from chainerlite import Variable, nnp
from chainerlite._kernels import native
from chainerlite.link import _tracing
from tests.nnp.building import function
from tests.nnp.drawn_networks import check_a_drawn_network, compared
from tests.nnp.small_models import (
    ONE_BY_ONE,
    assert_close,
    classifier,
    model,
    normal,
    predictor,
    statistics,
)

pytestmark = pytest.mark.kernels


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(120))
def test_generated_networks(seed):
    check_a_drawn_network(seed)


def residual_block(activation, **layout):
    shape = (1, 1, 1, 3) if layout else (1, 3, 1, 1)
    own, W = statistics("bn", *shape), normal(3, *shape[1:])
    return model(
        {"x": (-1, 3, 3, 3)},
        {"W": W, "V": W + 1, "b": normal(3), **own},
        function("Convolution", "x W b", "c", **ONE_BY_ONE, **layout),
        function("BatchNormalization", ["c", *own], "n", axes=(shape.index(3),), eps=0.1),
        function("Convolution", "x V", "shortcut", **ONE_BY_ONE, **layout),
        function("Add2", "shortcut n", "s"),
        function(activation, "s", "y"),
    )


@pytest.mark.parametrize("layout", [{}, {"channel_last": True}])
@pytest.mark.parametrize(("activation", "op"), [("ReLU", "ReLU"), ("ReLU6", "ClippedReLU")])
def test_a_residual_block_becomes_two_calls(activation, op, layout):
    x = 5 * normal(2, 3, 3, 3)
    x[0, 0, 0, 0], x[0, 1, 1, 1] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        ops = compared(residual_block(activation, **layout), {"x": x})
    merged = ["Convolution", f"Convolution+FixedBatchNormalization+Add+{op}"]
    assert [name for name in ops if name != "Transpose"] == merged


def test_an_output_is_not_merged_away():
    ops = compared(residual_block("ReLU"), {"x": normal(2, 3, 3, 3)}, output_nodes=["c", "s", "y"])
    assert ops == ["Convolution", "FixedBatchNormalization", "Convolution+Add", "ReLU"]


def test_an_infinite_scale_is_not_folded():
    steps = function("Affine", "x W", "h", base_axis=1), function("Mul2", "h scale", "y")
    archive = model({"x": (-1, 2)}, {"W": np.eye(2), "scale": np.float32([[np.inf, 1]])}, *steps)
    assert compared(archive, {"x": normal(2, 2)}) == ["LinearFunction", "Mul"]


def test_what_depends_on_no_input_is_computed_once():
    archive = model(
        {"x": (-1, 3)},
        {"V": normal(3, 3)},
        function("Round", "V", "whole"),
        function("Transpose", "whole", "W", axes=(1, 0)),
        function("Affine", "x W", "h", base_axis=1),
        function("Constant", "", "ones", val=1, shape=(-1, 1)),
        function("Sum", "ones", "count", axes=(0,), keep_dims=True),
        function("Mul2", "h count", "y"),
    )
    ops = compared(archive, {"x": normal(3, 3)}, {"x": normal(2, 3)}, batch_size=3)
    assert ops == ["LinearFunction+Mul"]


def test_a_constant_that_the_executor_generates_follows_the_batch_size():
    archive = model(
        {"x": (-1, 3), "ones": (-1, 1), "y": (-1, 3)},
        {"W": normal(3, 3)},
        function("Affine", "x W", "h", base_axis=1),
        function("Sum", "ones", "count", axes=(0,), keep_dims=True),
        function("Mul2", "h count", "y"),
        more='generator_variable { variable_name: "ones" type: "Constant" multiplier: 1 }',
    )
    ops = compared(archive, {"x": normal(3, 3)}, {"x": normal(2, 3)}, batch_size=3)
    assert ops == ["LinearFunction+Mul"]


def test_noise_is_drawn_anew():
    steps = function("Randn", "", "e", sigma=1, shape=(-1, 2), seed=1), function("Add2", "x e", "y")
    compared(model({"x": (-1, 2)}, {}, *steps), {"x": np.zeros((3, 2))})


def test_a_shape_that_depends_on_the_data_goes_back_to_the_plain_graph():
    steps = function("NonZero", "x", "at"), function("Reshape", "at", "y", shape=(-1,))
    archive = model({"x": (3,), "y": (9,)}, {}, *steps)
    compared(archive, *({"x": np.float32(x)} for x in ([1, 0, 0], [0, 1, 0], [1, 0, 1])))


def test_an_error_in_a_later_batch_names_its_function():
    archive = model({"x": (-1,)}, {"W": normal(3, 2)}, function("Embed", "x W", "y", "words"))
    with pytest.raises(nnp.NnpError, match="network 'net': Embed 'words' of"):
        predictor(archive)([0, 1, 3])


def test_a_tuned_pass_makes_no_variable_and_packs_no_weight(monkeypatch):
    run, x = predictor(classifier(), batch_size=4), normal(4, 6)
    expected = run(x)
    if native.library:
        monkeypatch.delattr(native.library, "pack")
    for maker in "__init__", "_wrap", "_output":
        monkeypatch.setattr(Variable, maker, None)
    assert_close(run(x), expected)


def test_the_programs_are_few_and_share_their_weights(monkeypatch):
    monkeypatch.setattr(_tracing, "MOST_KEYS", 3)
    run = predictor(classifier(), batch_size=9)
    for count in range(1, 9):
        run(normal(count, 6))
    assert len(run._replicas[0].cache) <= 3
    assert len(run._replicas[0]._kernels) == 2
