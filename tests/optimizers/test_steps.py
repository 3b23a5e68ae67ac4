"""Each parameter that the script means to train takes one right step, and no other does."""

import pickle

import numpy as np
import pytest

import chainerlite
from chainerlite import (
    Sequential,
    Variable,
    functions as F,
    links as L,
    optimizer_hooks,
    optimizers,
    serializers,
)
from tests.data import optimizer_numbers

pytestmark = pytest.mark.kernels
X = np.ones((1, 1), np.float32)


def unit(value=1):
    return L.Linear(1, 1, nobias=True, initialW=value)


def step(optimizer):
    optimizer.update(lambda: F.sum(optimizer.target(X)))


def weights(model):
    return [layer.W.item() for layer in model]


def one_parameter(first):
    second = unit()
    with second.init_scope():
        second.W = first.W
    return second


def one_array(first):
    second = unit()
    second.W.array = first.W.array
    return second


@pytest.mark.parametrize(
    "tie", [one_parameter, one_array, lambda first: first, lambda first: first.copy("share")]
)
@pytest.mark.parametrize(
    "hook", [None, optimizer_hooks.WeightDecay(0.5), optimizer_hooks.GradientClipping(1)]
)
@pytest.mark.parametrize("kind", [optimizers.MomentumSGD, optimizers.Adam])
def test_a_tied_weight_moves_as_one_that_is_used_twice(tie, hook, kind):
    first, alone = unit(), unit()
    tied, plain = kind(0.1).setup(Sequential(first, tie(first))), kind(0.1).setup(alone)
    for optimizer in (tied, plain) if hook else ():
        optimizer.add_hook(hook)
    for _ in range(3):
        step(tied)
        plain.update(lambda: F.sum(alone(alone(X))))
    assert weights(tied.target) == pytest.approx([alone.W.item()] * 2)


@pytest.mark.parametrize("mode", ["copy", "init"])
def test_a_tied_weight_is_counted_once_and_stays_tied_in_a_copy(mode):
    model = Sequential(first := unit(), one_parameter(first))
    twin = model.copy(mode)
    assert (model.count_params(), twin.count_params()) == (1, 1)
    assert twin[0].W is twin[1].W is not first.W


@pytest.mark.parametrize("setups_before", [0, 1])
@pytest.mark.parametrize("copied", [lambda model: model, lambda m: pickle.loads(pickle.dumps(m))])
def test_freezing_lasts_through_setup_until_the_script_thaws(setups_before, copied):
    model = Sequential(unit(), unit())
    for _ in range(setups_before):
        optimizers.Adam().setup(model)
    model[0].disable_update()
    optimizer = optimizers.SGD(0.5).setup(model := copied(model))
    optimizer.add_hook(optimizer_hooks.WeightDecay(0))
    step(optimizer)
    assert (weights(model), model[0].update_enabled) == ([1, 0.5], False)
    model[0].enable_update()
    step(optimizer)
    assert weights(model) == [0.75, 0]


def test_a_layer_that_comes_after_setup_is_trained_and_its_state_saved():
    def make():
        optimizer = optimizers.MomentumSGD(0.1).setup(model := Sequential(unit(), unit()))
        model[1] = unit(2)
        return optimizer

    step(first := make())
    assert weights(first.target) == pytest.approx([0.8, 1.9])
    serializers.save_npz("state.npz", first)
    serializers.load_npz("state.npz", second := make())
    assert second.target[1].W.update_rule.state["v"].item() == pytest.approx(-0.1)


@pytest.mark.parametrize("name", optimizer_numbers.ALL_NAMES)
@pytest.mark.parametrize("slope", [0, 1e-4, 300])
def test_float16_weights_move_as_float32_ones_under_every_optimizer(name, slope):
    def trained(dtype):
        link = chainerlite.Link()
        with link.init_scope():
            link.w = chainerlite.Parameter(np.full(2, 0.5, dtype))
        optimizer = getattr(optimizers, name)().setup(link)
        for _ in range(20):
            link.w.grad = np.float16([slope, -slope]).astype(dtype)
            optimizer.update()
        return link.w.array

    np.testing.assert_array_equal(
        trained("float16"), trained("float32").astype("float16"), strict=True
    )


@pytest.mark.parametrize("size", [1e-30, 1e25, 3e38])
def test_clipping_takes_any_finite_gradient(size):
    optimizer = optimizers.SGD(1).setup(link := L.Linear(4, 1, True, 0))
    optimizer.add_hook(optimizer_hooks.GradientClipping(2))
    link.W.grad = np.full((1, 4), size, np.float32)
    optimizer.update()
    np.testing.assert_allclose(link.W.array, -min(size, 1), 1e-5)


def test_a_loss_without_a_graph_is_refused_unless_it_is_zero():
    optimizer = optimizers.SGD().setup(model := unit())
    with pytest.raises(RuntimeError, match="needs a loss with a graph"):
        optimizer.update(lambda: Variable(model(X).array.reshape(())))
    with chainerlite.no_backprop_mode(), pytest.raises(RuntimeError, match="with a graph"):
        step(optimizer)
    optimizer.update(lambda: Variable(np.zeros((), np.float32)))
    assert (optimizer.t, model.W.item()) == (1, 1)


def test_a_pass_does_not_take_in_a_gradient_that_an_earlier_one_left():
    h = (x := Variable(np.ones(1))) * 2
    for _ in range(2):
        x.cleargrad()
        F.sum(h * 3).backward(retain_grad=True)
        assert x.grad.tolist() == [6]


def test_batch_normalization_takes_no_flag_by_position():
    with pytest.raises(TypeError):
        L.BatchNormalization(1)(np.ones((2, 1), np.float32), True)


def built_at_once(layers):
    return Sequential(*layers)


def built_backwards(layers):
    model = Sequential()
    for layer in layers[::-1]:
        model.insert(0, layer)
    return model


def with_a_replaced_layer(layers):
    model = Sequential(*layers[:2], unit(), layers[3])
    model[2] = layers[2]
    return model


HISTORIES = [built_at_once, built_backwards, with_a_replaced_layer]


@pytest.mark.parametrize("saved", HISTORIES)
@pytest.mark.parametrize("loaded", HISTORIES)
@pytest.mark.parametrize("format", ["npz", "hdf5"])
def test_a_sequential_and_its_optimizer_load_layer_for_layer(saved, loaded, format):
    def make(history, values):
        return optimizers.MomentumSGD().setup(L.Classifier(history(list(map(unit, values)))))

    def state(optimizer):
        layers = optimizer.target.predictor
        return weights(layers), [layer.W.update_rule.state["v"].item() for layer in layers]

    first, second = make(saved, [1, 2, 3, 4]), make(loaded, [0] * 4)
    first.update(lambda: F.sum(first.target.predictor(X)))
    for source, target in (first.target, second.target), (first, second):
        getattr(serializers, f"save_{format}")("file", source)
        getattr(serializers, f"load_{format}")("file", target)
    assert state(second) == state(first)


@pytest.mark.parametrize("history", HISTORIES)
def test_a_file_without_the_running_order_loads_by_its_paths(history):
    model = history([unit(0) for _ in range(4)])
    np.savez("old.npz", **{f"{i}/W": X * i for i in range(4)})
    serializers.load_npz("old.npz", model)
    assert {path: p.item() for path, p in model.namedparams()} == {f"/{i}/W": i for i in range(4)}
