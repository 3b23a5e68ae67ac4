"""A Network is a Chain of stock links, which all of a file's networks share."""

import copy
import inspect
import io
import keyword
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

import chainerlite
from chainerlite import (
    Variable,
    functions as F,
    links as L,
    nnp,
    optimizer_hooks,
    optimizers,
    serializers,
)
from chainerlite.nnp import _registry
from chainerlite.nnp._running import escaping
from chainerlite.nnp._running.network import _is_reserved
from tests import counting
from tests.nnp import models
from tests.nnp.building import executor, function, load, network
from tests.nnp.models import assert_close, by_hand, mlp, normal

X = normal(5, 4, seed=7)
IMAGES = normal(6, 1, 8, 8)


def values(archive):
    return {name: p.array.copy() for name, p in archive.get_parameters().items()}


def test_functions_that_own_their_weights_are_stock_links():
    net = nnp.Nnp(models.BY_NNABLA).get_network("runtime")
    assert isinstance(net, chainerlite.Chain)
    assert {scope: type(net[scope]) for scope in net} == {
        "block1/conv": L.Convolution2D,
        "block1/bn": L.BatchNormalization,
        "block2/conv": L.Convolution2D,
        "block2/bn": L.BatchNormalization,
        "classes/affine": L.Linear,
    }
    assert net.classes__affine is net["classes/affine"]
    assert net.count_params() == 16 * 9 + 32 * 16 * 9 + 2 * (16 + 32) + 128 * 5 + 5
    with pytest.raises(KeyError, match=r"no layer 'classes'; it has .*'classes/affine'"):
        net["classes"]


def test_opening_a_file_draws_no_random_number():
    before = np.random.get_state()[1].copy(), np.random.get_state()[2]
    nnp.Nnp(models.BY_NNABLA).get_network("training")
    np.testing.assert_equal(np.random.get_state()[1:3], before)


@given(st.text() | st.text("_x/2F0a") | st.sampled_from(["params", "name", "class", "to_gpu"]))
def test_any_scope_has_an_attribute_name_that_leads_back_to_it(scope):
    name = escaping.escape(scope, _is_reserved)
    assert name.isidentifier() and not keyword.iskeyword(name)
    assert not hasattr(nnp.Network, name)
    assert escaping.unescape(name) == scope


@pytest.mark.parametrize(
    "names", [("params/W", "name/W"), ("a.weight", "b.weight"), ("s/A", "s/B")]
)
def test_layers_with_awkward_or_equal_scopes_save_and_load(names):
    weights = {name: normal(4, 4, seed=i) for i, name in enumerate(names)}
    steps = [
        function("Affine", [x, W], y, base_axis=1)
        for x, W, y in zip("xh", names, "hy", strict=True)
    ]
    text = network("net", {"x": (-1, 4)}, weights, *steps)
    net = load(text, weights).get_network("net")
    assert [type(child) for child in net.children()] == [L.Linear] * 2
    serializers.save_npz("net.npz", net)
    other = load(text, initialize_missing=True).get_network("net")
    serializers.load_npz("net.npz", other)
    assert_close(other(X), X @ weights[names[0]] @ weights[names[1]])


def test_parameters_are_views_of_the_links_in_the_layout_of_the_file():
    archive = mlp()
    W = archive.get_parameters()["hidden/affine/W"]
    view = W.array
    net = archive.get_network("net", outputs="a")
    link = net["hidden/affine"]
    assert (view.shape, link.W.shape, W.grad) == ((4, 3), (3, 4), None)
    assert link.W.array.flags.c_contiguous and np.shares_memory(view, link.W.array)
    F.sum(net(X)).backward()
    assert_close(W.grad, X.T @ np.ones((5, 3)))
    assert np.shares_memory(W.grad, link.W.grad)
    W.array, W.grad = normal(4, 3, seed=3), normal(4, 3, seed=4)
    assert_close(link.W, normal(4, 3, seed=3).T)
    assert_close(link.W.grad, normal(4, 3, seed=4).T)
    with pytest.raises(nnp.NnpError, match=r"needs an array of shape \(4, 3\), got \(1, 3\)"):
        W.array = normal(1, 3)


def test_a_shared_weight_is_updated_once():
    weights = {"tied/W": normal(4, 4)}
    text = network(
        "net",
        {"x": (-1, 4)},
        weights,
        function("Affine", "x tied/W", "a", base_axis=1),
        function("Affine", "a tied/W", "b", base_axis=1),
        function("Transpose", "tied/W", "WT", axes=(1, 0)),
        function("Affine", "b WT", "y", base_axis=1),
    )
    archive = load(text, weights)
    net = archive.get_network("net")
    optimizers.SGD(0.5).setup(net).update(lambda: F.sum(net(X)))
    W = Variable(weights["tied/W"])
    F.sum(X @ W @ W @ W.T).backward()
    assert len(list(net.params())) == 1
    np.testing.assert_allclose(values(archive)["tied/W"], W.array - 0.5 * W.grad, atol=1e-4)


def test_one_weight_serves_convolutions_of_two_strides():
    weights, x = {"conv/W": normal(2, 1, 3)}, normal(2, 1, 9)
    same = {"base_axis": 1, "pad": (0,), "dilation": (1,), "group": 1}
    steps = [function("Convolution", "x conv/W", f"y{s}", stride=(s,), **same) for s in (1, 2)]
    ys = load(network("net", {"x": (-1, 1, 9)}, weights, *steps), weights).get_network("net")(x)
    for stride, y in enumerate(ys, 1):
        assert_close(y, F.convolution_1d(x, weights["conv/W"], stride=stride).array)


def test_what_needs_no_gradient_is_moved_by_no_optimizer():
    archive = mlp()
    archive.get_parameters()["hidden/affine/W"].need_grad = False
    net, before = archive.get_network("net"), values(archive)
    optimizer = optimizers.MomentumSGD().setup(net)
    optimizer.add_hook(optimizer_hooks.WeightDecay(0.1))
    optimizer.update(lambda: F.sum(net(X) ** 2))
    moved = [name for name, now in values(archive).items() if (now != before[name]).any()]
    assert moved == list(before)[1:]


def test_a_cut_network_has_only_the_layers_between_its_ends():
    archive, (h, scores, y) = mlp(), by_hand(X)
    front, back = (
        archive.get_network("net", outputs="h"),
        archive.get_network("net", ["h"], ["y", "scores"]),
    )
    assert (list(front), list(back)) == (["hidden/affine"], ["classes/affine"])
    assert_close(front(X), h)
    for got, expected in zip(back(h), (y, scores), strict=True):
        assert_close(got, expected)
    assert_close(front.compute({"h": h}, "y")["y"], y)
    with pytest.raises(nnp.NnpError, match="'h' needs 'x' as well as 'scores'"):
        archive.get_network("net", "scores", "h")
    with pytest.raises(KeyError, match="no variable 'hh'; it has 'x', 'a', 'h'"):
        archive.get_network("net", outputs="hh")
    with pytest.raises(TypeError, match="needs inputs for 'x', got 2"):
        front(X, X)


def test_an_assigned_layer_goes_into_every_network_but_not_into_copies():
    archive = nnp.Nnp(models.BY_NNABLA)
    earlier, net = (
        archive.get_executor("runtime"),
        archive.get_network("training", outputs="scores"),
    )
    copies = [net.copy(), copy.deepcopy(net), pickle.loads(pickle.dumps(net))]
    with net.init_scope():
        net.classes__affine = L.Linear(None, 7)
    assert net(IMAGES).shape == earlier.execute({"x": IMAGES})["y"].shape == (6, 7)
    assert archive.get_network("runtime")["classes/affine"] is net["classes/affine"]
    assert archive.get_parameters()["classes/affine/W"].shape == (128, 7)
    for twin in copies:
        assert (twin(IMAGES).shape, twin.network_name) == ((6, 5), "training")
        twin["classes/affine"] = L.Linear(None, 2)
        assert (twin(IMAGES).shape, net(IMAGES).shape) == ((6, 2), (6, 7))
    assert (L.Classifier(net).predictor.name, net.network_name) == ("predictor", "training")
    with pytest.raises(TypeError, match="'block1/bn' needs a Link"):
        net["block1/bn"] = F.relu


def test_a_network_that_an_earlier_release_pickled_goes_on_where_it_was():
    weights, x = {"fc/W": np.float32([[1, 2], [3, 4]])}, normal(9, 2)
    steps = (
        function("Affine", "x fc/W", "h", base_axis=1),
        function("Dropout", "h", "y", p=0.5, seed=3),
    )
    net = load(network("net", {"x": (-1, 2)}, weights, *steps), weights).get_network("net")
    net(x)  # as the pickled one had run once
    old = pickle.loads((Path(__file__).parents[1] / "data/nnp/network-0.1.pickle").read_bytes())
    assert_close(old(x).array, net(x).array)


def test_an_executor_and_a_parameter_that_an_earlier_release_pickled_still_work():
    stored = Path(__file__).parents[1] / "data/nnp/executor-0.1.pickle"
    run, weight = pickle.loads(stored.read_bytes())
    assert weight.array.tolist() == [[1, 2], [3, 4]]
    assert run.execute({"x": np.float32([[1, 10]])})["y"].tolist() == [[31, 42]]


def test_nothing_public_is_declared_to_return_any():
    public = [getattr(nnp, name) for name in nnp.__all__]
    methods = [m for kind in public for name, m in vars(kind).items() if name != "__new__"]
    returns = {
        each.__qualname__: each.__annotations__.get("return")
        for each in (*public, *(getattr(m, "fget", m) for m in methods))
        if inspect.isfunction(each) and not re.match(r"_[^_]", each.__name__)
    }
    assert "Executor.execute" in returns
    assert [name for name, kind in returns.items() if kind == "Any"] == []


def test_the_count_of_a_users_converter_is_saved_though_it_has_no_seed(monkeypatch):
    monkeypatch.setitem(_registry.converters, "Clock", None)
    nnp.converter("Clock", replace=True)(lambda x, *, call: x + call.count())
    text = network("net", {"x": (-1,)}, {}, function("Clock", "x", "y"))
    (first, second), x = (load(text).get_network("net") for _ in range(2)), np.float32([0])
    first(x), first(x)
    serializers.save_npz("net.npz", first)
    serializers.load_npz("net.npz", second)
    assert second(x).item() == 2


@pytest.mark.parametrize("name", ["training", "runtime"])
@pytest.mark.parametrize("train", [True, False])
def test_batch_statistics_and_dropout_need_both_the_file_and_the_config(name, train):
    archive = nnp.Nnp(models.BY_NNABLA)
    net, before = archive.get_network(name, outputs="scores"), values(archive)["block1/bn/mean"]
    with chainerlite.using_config("train", train):
        first, second = net(IMAGES).array, net(IMAGES).array
    is_fixed = not (train and name == "training")
    assert np.array_equal(first, second) == is_fixed
    assert np.array_equal(values(archive)["block1/bn/mean"], before) == is_fixed


def test_variables_are_filled_computed_and_replaced():
    net, (h, _, y) = mlp().get_network("net"), by_hand(X)
    with pytest.raises(nnp.NnpError, match="'h' needs a value for 'x'"):
        net.get_variable("h")
    assert net.get_variable("x").shape == (net.batch_size, 4) == (2, 4)
    net.set_batch_size(5)
    net.get_variable("x").array[...] = X
    assert_close(net.get_variable("h"), h)
    net.replace_variable("h", mine := Variable(h * 0))
    F.sum(net.get_variable("scores")).backward()
    assert_close(mine.grad, np.ones((5, 2)) @ models.weights()["classes/affine/W"].T)
    net.replace_variable("h", None)
    assert_close(net(X), y)
    net.replace_variable("hidden/affine/W", W := Variable(np.zeros((4, 3), np.float32)))
    F.sum(net.get_variable("a")).backward()
    assert_close(W.grad, X.T @ np.ones((5, 3)))
    assert net["hidden/affine"].W.grad is None


def test_an_input_of_the_wrong_shape_is_blamed_on_the_function_that_it_reaches():
    with pytest.raises(nnp.NnpError, match=r"network 'net': Affine 'a' of \(5, 3\): .* 4 features"):
        mlp().get_network("net")(X[:, :3])


def test_large_indexes_are_not_rounded_on_their_way_to_an_embedding():
    table = {"embed/W": np.zeros((2**24 + 2, 1), np.float32)}
    table["embed/W"][-1] = 1
    archive = load(network("net", {"x": (-1,)}, table, function("Embed", "x embed/W", "y")))
    nnp.save_parameters(buffer := io.BytesIO(), table)
    assert archive.add(buffer.getvalue()).get_network("net")(np.array([2**24 + 1])).item() == 1


def test_assign_leaves_the_array_of_the_caller():
    text = network("net", {"a": (1,), "b": (1,)}, {}, function("Assign", "a b", "y"))
    a, b = np.float32([[1], [2]])
    assert (load(text).get_network("net")(a, b).item(), a.item()) == (2, 1)


def noisy(more=""):
    steps = function("Dropout", "x", "d", p=0.5, seed=-1), function("Add2", "d g", "y")
    generator = 'generator_variable { variable_name: "g" type: "Range" multiplier: 2 }'
    text = network("net", {"x": (-1, 3), "g": (-1, 3)}, {}, *steps)
    return load(text + executor("run", "net", ["x"], ["y"], generator + more)).get_executor("run")


@pytest.mark.parametrize("reduction", ["mean", "std", "last"])
def test_an_executor_repeats_and_reduces_as_the_file_says_whatever_the_config(reduction):
    x = np.ones((4, 3))
    passes = np.array([noisy().execute({"x": x})["y"] for _ in range(9)])
    assert set(np.unique(passes - [0, 2, 4])) == {0, 2}
    np.random.seed(0)
    with chainerlite.using_config("train", False):
        y = noisy(f'num_evaluations: 9 repeat_evaluation_type: "{reduction}"').execute({"x": x})[
            "y"
        ]
    assert y.dtype == np.float32
    assert_close(y, passes[-1] if reduction == "last" else getattr(passes, reduction)(0))


def test_an_executor_describes_itself_and_takes_inputs_from_its_network():
    runner = mlp().get_executor("runtime")
    assert (runner.name, runner.network_name, runner.batch_size) == ("runtime", "net", 2)
    assert runner.get_data_variables() == [nnp.DataVariable("x", "x")]
    assert [each.variable_name for each in runner.get_output_variables()] == ["y"]
    runner.set_batch_size(5)
    runner.get_network().get_variable("x").array[...] = X
    assert_close(runner.execute()["y"], by_hand(X)[2])
    with pytest.raises(KeyError, match="no input 'X'; it has 'x'"):
        runner.execute({"X": X})


def test_a_seeded_function_draws_anew_each_time_and_goes_on_from_a_saved_file():
    text = network("net", {"x": (-1, 4)}, {}, function("Dropout", "x", "y", p=0.5, seed=3))
    net, other = load(text).get_network("net"), load(text).get_network("net")
    first = net(X).array
    serializers.save_npz("net.npz", net)
    serializers.load_npz("net.npz", other)
    second = net(X).array
    assert (first != second).any()
    assert_close(other(X), second)


def test_users_register_a_converter_with_one_decorator(monkeypatch):
    monkeypatch.setitem(_registry.converters, "Shear", None)
    del _registry.converters["Shear"]
    block = 'shear_param { gain: 2.5 on: true label: "a}" shape { dim: -1 dim: 4 } }'
    step = f'function {{ name: "f" type: "Shear" input: "x" output: "y" {block} }}'
    archive = load(network("net", {"x": (-1, 4)}, {}, step))

    @nnp.converter("Shear")
    def shear(x, *, gain):
        return x * gain

    with pytest.raises(nnp.NnpError, match="Shear 'f' sets 'on', 'label', 'shape', which is not"):
        archive.get_network("net")
    with pytest.raises(ValueError, match="'Shear' has one; pass replace=True"):
        nnp.converter("Shear")(shear)

    @nnp.converter("Shear", replace=True)
    def whole_shear(x, *, gain, on, label, shape, call):
        assert (on, label, call.shape(shape)) == (True, "a}", (5, 4))
        return x * gain

    archive.save("kept.nnp")
    assert_close(nnp.Nnp("kept.nnp").get_network("net")(X), X * 2.5)


def test_a_long_chain_runs_forward_and_backward():
    steps = [function("AddScalar", f"v{i}", f"v{i + 1}", val=1) for i in range(3000)]
    x = Variable(np.zeros(1, np.float32))
    y = load(network("net", {"v0": (1,)}, {}, *reversed(steps))).get_network("net")(x)
    y.backward()
    assert (y.item(), x.grad.item()) == (3000, 1)


def test_other_floats_are_taken_as_float32_as_in_nnabla():
    net = nnp.Nnp(models.BY_NNABLA).get_network("runtime")
    y = net(x := Variable(IMAGES.astype(np.float64)))
    assert y.dtype == np.float32
    assert_close(y.array, net(IMAGES).array)
    assert net(IMAGES.astype(np.float16)).dtype == np.float32
    y[0, 0].backward()
    assert x.grad.dtype == np.float64
    assert x.grad.any()


def test_a_failed_pass_says_how_the_input_departs_from_the_file():
    net = nnp.Nnp(models.BY_NNABLA).get_network("runtime")
    with pytest.raises(nnp.NnpError, match=r"'x' as \(batch, 1, 8, 8\), but .* \(2, 3, 8, 8\)"):
        net(normal(2, 3, 8, 8))
    steps = function("Constant", [], "c", shape=(2, 4)), function("Add2", "x c", "y")
    net = load(network("net", {"x": (-1, 4)}, {}, *steps)).get_network("net")
    with pytest.raises(nnp.NnpError, match="may fix its batch size of 2, got 5"):
        net(X)


def test_saving_names_the_next_layer_that_a_new_one_does_not_fit():
    archive = nnp.Nnp(models.BY_NNABLA)
    archive.get_network("runtime")["block1/conv"] = L.Convolution2D(1, 3, 3, pad=1)
    with pytest.raises(nnp.NnpError, match="assign a new link to 'block1/bn' as well"):
        archive.save("model.nnp")


def test_the_work_of_loading_and_running_is_in_proportion_to_the_functions():
    def calls(count):
        weights = {f"{i}/W": np.eye(4, dtype=np.float32) for i in range(count)}
        steps = [function("Affine", f"v{i} {i}/W", f"v{i + 1}", base_axis=1) for i in range(count)]
        load(network("net", {"v0": (-1, 4)}, weights, *steps), weights).save("model.nnp")
        return counting.calls(lambda: nnp.Nnp("model.nnp").get_network("net")(X))

    calls(1)  # for the imports
    assert calls(200) < 10.2 * calls(20)
