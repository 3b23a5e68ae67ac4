"""Predictor takes any number of examples, and each of its options has an effect."""

import functools
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest

import chainerlite
from chainerlite import links as L, nnp
from chainerlite.nnp import Context, NnpError, Node, Options, Predictor
from chainerlite.nnp._registry import converters
from tests.nnp import building, small_models
from tests.nnp.building import function
from tests.nnp.small_models import (
    assert_close,
    batches,
    classifier,
    model,
    normal,
    saved,
    scores,
    sum_and_product,
)


@pytest.fixture(params=[False, True], ids=["tuned", "untuned"])
def predictor(request):
    return functools.partial(small_models.predictor, disable_framework_auto_tuning=request.param)


@pytest.fixture
def spy(monkeypatch):
    """Gives a model that returns its input, and shows ``look`` each batch."""

    def make(look):
        monkeypatch.setitem(converters, "Spy", None)
        nnp.converter("Spy", replace=True)(lambda x: (look(x), x)[1])
        return model({"x": (-1, 1), "y": (-1, 1)}, {}, function("Spy", "x", "y"))

    return make


def test_the_model_comes_from_paths_or_bytes():
    archive, x = classifier(), normal(3, 1, 2, 3)
    path = saved(archive)
    for parameter in archive.get_parameters().values():
        parameter.array *= 2
    archive.save_parameters("doubled.h5")
    weights = path.with_name("doubled.h5")
    for source in path, str(path), path.read_bytes():
        assert_close(Predictor(Options(graph=source))(x), scores(nnp.Nnp(path), x))
    for source in weights, weights.read_bytes():
        assert_close(Predictor(Options(graph=path, weights=source)).predict(x), scores(archive, x))
    with pytest.raises(NnpError, match="size_limit"):
        Predictor(Options(graph=path, size_limit=10))


@pytest.mark.parametrize("count", [0, 1, 3, 4, 9])
def test_any_number_of_examples_runs_in_batches(predictor, count):
    archive, x = classifier(), normal(count, 1, 2, 3)
    run = predictor(archive, batch_size=4, trace_level="model")
    y = run(x)
    assert y.dtype == np.float32
    assert_close(y, scores(archive, x))
    assert len(batches(run)) == max(1, -(-count // 4))


def test_the_batches_have_the_size_that_was_asked_for(spy):
    sizes = []
    archive = spy(lambda x: sizes.append(len(x)))
    small_models.predictor(archive, batch_size=4, disable_framework_auto_tuning=True)(normal(9, 1))
    assert sizes == [4, 4, 1]


def test_the_forms_that_examples_may_take(predictor):
    archive, x = classifier(), np.arange(18).reshape(3, 1, 2, 3)
    run, expected = predictor(archive, batch_size=2), scores(archive, x)
    frozen = np.float32(x)
    frozen.flags.writeable = False
    for given in x, x.astype("u1"), x / 1, x.tolist(), list(x), iter(x), x[:, 0], frozen:
        assert_close(run(given), expected)
    assert_close(run(chainerlite.Variable(frozen)), expected)
    assert run([]).shape == (0, 12)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((2, 5)), r"input 'x' needs a shape like \(-1, 1, 2, 3\), got \(2, 5\)"),
        (np.zeros((2, 2, 2, 3)), r"network 'net': Convolution 'conv' of \(1, 2, 2, 3\)"),
        ("cat.png", "input 'x' needs real numbers"),
        (None, "input 'x' needs real numbers"),
        ([np.zeros(6), np.zeros(5)], "input 'x' needs examples of one shape"),
        ({"z": np.zeros((1, 6))}, "has no input 'z'; it has 'x'"),
        ({}, "needs a value for 'x'"),
    ],
)
def test_a_bad_input_is_named_and_leaves_no_mark(predictor, x, message):
    archive, good = classifier(), normal(3, 1, 2, 3)
    run = predictor(archive, trace_level="model")
    with pytest.raises(NnpError, match=message):
        run(x)
    assert_close(run(good), scores(archive, good))
    assert len(batches(run)) == 3


def test_several_inputs_and_outputs(predictor):
    run, (a, b) = predictor(sum_and_product(), batch_size=2), normal(2, 5, 3)
    assert (run.inputs, run.outputs) == (("a", "b"), ("sum", "product"))
    np.testing.assert_array_equal(run(a, b), (a + b, a * b))
    np.testing.assert_equal(run({"right": b, "a": a}), {"sum": a + b, "product": a * b})
    with pytest.raises(NnpError, match=r"'b' needs 5 examples on axis 0, as input 'a' has, got"):
        run(a, b[:1])
    with pytest.raises(NnpError, match=r"got \(3,\); for a single example, pass x\[None\]"):
        run(a[0], b[0])
    with pytest.raises(TypeError, match="needs inputs for 'a', 'b', got 1"):
        run(a)


@pytest.mark.parametrize(
    ("declared", "nodes"),
    [((4, -1, 3), None), ((4, 2, 3), None), ((-1, 2, 3), [Node(n, (None, -1, 3)) for n in "xy"])],
)
def test_time_major_examples_are_split_on_their_own_axis(predictor, declared, nodes):
    archive = model({"x": declared, "y": declared}, {}, function("CumSum", "x", "y", axis=0))
    cut = {"input_nodes": nodes[:1], "output_nodes": nodes[1:]} if nodes else {}
    run, x = predictor(archive, batch_size=3, trace_level="model", **cut), normal(6, 7, 3)
    assert_close(run(x), x.cumsum(0))
    assert len(batches(run)) == 3
    assert run(x[:, :0]).shape == (6, 0, 3)
    assert run.classify(x).classes.shape == (7, 10)


def test_an_input_with_no_batch_axis_goes_whole_into_each_batch(predictor):
    buffers = {"x": (-1, 2), "scale": (2,), "state": (1, 2, 2), "y": (1, -1, 2)}
    steps = function("Mul2", "x scale", "h"), function("Add2", "h state", "y")
    run = predictor(model(buffers, {}, *steps, inputs="x scale state"))
    for count in 1, 2, 5:
        x, scale, state = normal(count, 2), normal(2), normal(1, count, 2)
        assert_close(run(x, scale, state), x * scale + state)


@pytest.mark.parametrize("declared", [-1, 4])
@pytest.mark.parametrize("shape", [(4, 6), (4, -1)])
@pytest.mark.parametrize("batch_size", [1, 4, 8])
def test_a_reshape_that_fixes_the_batch_size_gets_padded_batches(
    predictor, declared, shape, batch_size
):
    archive = model(
        {"x": (declared, 2, 3), "y": (declared, 2, 3)},
        {},
        function("Reshape", "x", "rows", shape=shape),
        function("Softmax", "rows", "shares", axis=1),
        function("Reshape", "shares", "y", shape=(-1, 2, 3)),
        batch_size=4,
    )
    run = predictor(archive, batch_size=batch_size)
    for count in 8, 0, 2, 4, 11:
        x = normal(count, 2, 3)
        assert_close(run(x), np.exp(x) / np.exp(x).sum((1, 2), keepdims=True))


def test_a_slice_that_stops_at_the_files_batch_size_loses_no_example(predictor):
    step = function("Slice", "x", "y", start=(0, 0), stop=(2, 1), step=(1, 1))
    run, x = predictor(model({"x": (-1, 3), "y": (-1, 1)}, {}, step), batch_size=4), normal(7, 3)
    assert_close(run(x), x[:, :1])


@pytest.mark.parametrize(("axes", "declared"), [((0,), (3,)), ((0, 1), ())])
def test_an_output_with_no_batch_axis_sees_all_examples_at_once(predictor, axes, declared):
    archive = model({"x": (-1, 3), "y": declared}, {}, function("Mean", "x", "y", axes=axes))
    x = normal(5, 3)
    assert_close(predictor(archive)(x), x.mean(axes))


MIXERS = {
    "softmax": [function("Softmax", "x", "y", axis=0)],
    "flip": [function("Flip", "x", "y", axes=(0,))],
    "rising": [function("Sort", "x", "y", axis=0)],
    "falling": [function("Sort", "x", "y", axis=0, reverse=True)],
    "running sum": [function("CumSum", "x", "y", axis=0, exclusive=True, reverse=True)],
    "prune": [function("Prune", "x", "y", rate=0.6)],
    "place": [function("EyeLike", "x", "y", k=1)],
    "centre": [function("Mean", "x", "m", axes=(0,), keep_dims=True), function("Sub2", "x m", "y")],
    "faint": [
        function("Mean", "x", "m", axes=(0,), keep_dims=True),
        function("MulScalar", "m", "little", val=1e-3),
        function("Add2", "x little", "y"),
    ],
}


@pytest.mark.parametrize("mixer", MIXERS)
@pytest.mark.parametrize("first", [0, np.nan])
def test_a_network_that_mixes_its_examples_sees_them_all_at_once(predictor, mixer, first):
    archive = model({"x": (-1, 3), "y": (-1, 3)}, {}, *MIXERS[mixer])
    run, execute = predictor(archive, batch_size=2), archive.get_executor("run").execute
    for x in np.full((5, 3), first), normal(7, 3):  # a call to warm up must not mislead it
        assert_close(run(x), execute({"x": x})["y"])


def test_the_examples_are_found_to_mix_on_their_own_axis_in_any_output(predictor):
    steps = function("Tanh", "x", "y"), function("CumSum", "x", "z", axis=1)
    archive = model(dict.fromkeys("xyz", (4, -1)), {}, *steps, outputs="y z")
    x = normal(4, 5)
    assert_close(predictor(archive)(x)[1], x.cumsum(1))


def test_a_batch_of_fixed_size_is_padded_only_where_that_changes_nothing(predictor):
    def fixed(*steps, **parameters):
        reshape = function("Reshape", "x", "h", shape=(4, 3))
        return predictor(model(dict.fromkeys("xy", (-1, 3)), parameters, reshape, *steps))

    x, offsets = normal(8, 3), normal(4, 3)
    mixing = fixed(function("CumSum", "h", "y", axis=0))
    assert_close(mixing(x), x.reshape(2, 4, 3).cumsum(1).reshape(8, 3))
    for count in 3, 6:
        with pytest.raises(NnpError, match=f"needs a multiple of 4 examples, got {count}"):
            mixing(x[:count])
    by_place = fixed(function("Add2", "h offsets", "y"), offsets=offsets)
    assert_close(by_place(x[:6]), x[:6] + offsets[[0, 1, 2, 3, 0, 1]])


def test_the_trial_for_mixing_takes_no_draw_and_stops_no_good_input(predictor):
    buffers = dict.fromkeys("xy", (-1, 1))
    noise = function("Randn", "", "noise", sigma=1, shape=(-1, 1), seed=-1)
    run = predictor(model(buffers, {}, noise, function("Add2", "x noise", "y")), batch_size=2)
    run(np.zeros((2, 1)))
    np.random.seed(1)
    expected = normal(4, 1)
    np.random.seed(1)
    assert_close(run(np.zeros((4, 1))), expected)
    one_word = model(
        {"x": (-1,), "y": (-1, 2)}, {"W": np.ones((1, 2))}, function("Embed", "x W", "y")
    )
    assert predictor(one_word)([0, 0, 0]).shape == (3, 2)  # there is no word 1 to try it with


@pytest.mark.parametrize(
    ("kind", "count", "fields", "is_told"),
    [
        ("BatchNormalization", 4, {"axes": (1,), "batch_stat": True}, True),
        ("BatchNormalization", 4, {"axes": (1,)}, False),
        ("MeanSubtraction", 2, {"update_running_mean": True}, True),
        ("MinMaxQuantize", 4, {"x_min_max": True, "ema": True}, True),
        ("MinMaxQuantize", 4, {"x_min_max": True}, False),
        ("FusedConvolution", 5, {"batch_stat": True}, True),
        ("FusedConvolution", 1, {"batch_stat": True}, False),
    ],
)
def test_it_says_when_it_leaves_out_the_batch_statistics_of_an_executor(
    caplog, kind, count, fields, is_told
):
    weights = {f"w{i}": np.ones((1, 3)) for i in range(count)}
    archive = model({"x": (-1, 3)}, weights, function(kind, ["x", *weights], "y", "f", **fields))
    Predictor(model=archive.get_network("net"))
    assert not caplog.text
    Predictor(model=archive)
    assert ("executor 'run' asks for each batch's statistics in 'f'" in caplog.text) == is_told


def test_generator_variables_are_filled_for_each_batch(predictor):
    fills = """generator_variable { variable_name: "noise" type: "Normal" multiplier: 1 }
    generator_variable { variable_name: "three" type: "Constant" multiplier: 3 }"""
    buffers = dict.fromkeys(["noise", "three", "y"], (-1, 2))
    archive = model(buffers, {}, function("Add2", "noise three", "y"), inputs="", more=fills)
    run = predictor(archive, batch_size=5)
    np.random.seed(1)
    expected = normal(2, 5, 2) + 3
    np.random.seed(1)
    assert_close(np.stack([run(), run()]), expected)


def test_an_executor_that_repeats_its_pass_keeps_its_dropout(predictor):
    step = function("Dropout", "x", "y", p=0.5, seed=3)
    more = 'num_evaluations: 20 repeat_evaluation_type: "std"'
    archive, x = model({"x": (-1, 4), "y": (-1, 4)}, {}, step, more=more), normal(2, 4)
    y = predictor(archive, batch_size=2)(x)
    assert y.all()
    assert_close(y, archive.get_executor("run").execute({"x": x})["y"])


def test_nodes_cut_the_graph(predictor):
    archive, x = classifier(), normal(3, 1, 2, 3)
    h = predictor(archive, output_nodes="h")(x)
    assert h.shape == (3, 4, 2, 3)
    for source in archive, archive.get_network("net"):
        assert_close(predictor(source, input_nodes="h")(h), scores(archive, x))
    with pytest.raises(NnpError, match="has no variable 'z'"):
        predictor(archive, output_nodes="z")
    with pytest.raises(NnpError, match="needs 'b' as well as 'a'"):
        predictor(sum_and_product(), input_nodes="a")


def test_nodes_check_shapes_and_dtypes(predictor):
    archive, x = classifier(), normal(3, 1, 2, 3)
    for shape in (1, 2, 3), (-1, 1, 2, 3), (1, 1, 2, 3), (None, 1, 2, None):
        assert predictor(archive, input_nodes=Node("x", shape, "float32"))(x).shape == (3, 12)
    with pytest.raises(NnpError, match=r"'x' is \(-1, 1, 2, 3\) in the file, but its Node has"):
        predictor(archive, input_nodes=Node("x", (1, 2, 4)))
    with pytest.raises(NnpError, match=r"input 'x' needs shape \(1, 2, 3\), .* got \(3, 1, 3, 2\)"):
        predictor(archive, input_nodes=Node("x", (1, 2, 3)))(x.reshape(3, 1, 3, 2))
    with pytest.raises(NnpError, match=r"input 'x' needs uint8, .* got float32"):
        predictor(archive, input_nodes=Node("x", dtype="uint8"))(x)
    with pytest.raises(NnpError, match=r"output 'y' needs int32, .* got float32"):
        predictor(archive, output_nodes=Node("y", dtype="int32"))(x)
    with pytest.raises(NnpError, match=r"output 'bn' needs shape \(5, 2, 3\)"):
        predictor(archive, output_nodes=Node("bn", (5, 2, 3)))(x)


def test_output_indexes_select_and_order(predictor):
    archive, (a, b) = sum_and_product(), normal(2, 2, 3)
    np.testing.assert_array_equal(predictor(archive, output_indexes=[1])(a, b), a * b)
    np.testing.assert_array_equal(predictor(archive, output_indexes=[1, 0])(a, b), (a * b, a + b))
    with pytest.raises(NnpError, match=r"output_indexes must be below 2, .* got 2"):
        predictor(archive, output_indexes=[2])


def test_an_executor_or_a_network_can_be_named():
    archive, x = classifier(), normal(2, 1, 2, 3)
    archive.add(building.executor("features", "net", ["x"], ["h"]).encode())
    other = building.network("other", {"x": (-1,)}, {}, function("Abs", "x", "y"))
    archive.add(other.encode())
    assert Predictor(model=archive).outputs == ("y",)
    assert Predictor(model=archive, executor="features")(x).shape == (2, 4, 2, 3)
    assert Predictor(model=archive, network="other")([-1, 2]).tolist() == [1, 2]
    assert Predictor(Options(graph=other.encode()))([-1]).tolist() == [1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda archive: Predictor(Options()), "got neither"),
        (lambda archive: Predictor(Options(graph="a.nnp"), archive), "got both"),
        (lambda archive: Predictor("a.nnp"), r"pass Options\(graph=path\)"),
        (lambda archive: Predictor(None, "a.nnp"), "an Nnp or a Network, got str"),
        (lambda archive: Predictor(None, archive, executor="run", network="net"), "at most one"),
        (lambda archive: Predictor(None, archive, executor="walk"), "no executor 'walk'"),
        (lambda archive: Predictor(None, nnp.Nnp()), "has no network"),
    ],
)
def test_a_model_that_is_unclear_is_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(classifier())


def test_top_classes_fall_with_nan_last(predictor):
    archive = model({"x": (-1, 6), "y": (-1, 6)}, {}, function("Identity", "x", "y"))
    x = np.float32([[np.nan, 1, -np.inf, 3, 1, np.inf], [0, 1, 2, 3, 4, 5]])
    top = predictor(archive).classify(x)
    assert top.classes.tolist() == [[5, 3, 1, 4, 2, 0], [5, 4, 3, 2, 1, 0]]
    np.testing.assert_array_equal(top.scores[0], [np.inf, 3, 1, 1, -np.inf, np.nan])
    assert predictor(archive, feature_limit=2).classify(x).scores.tolist() == [[np.inf, 3], [5, 4]]
    assert predictor(archive, feature_limit=2).classify(x[:0]).classes.shape == (0, 2)
    assert predictor(classifier()).classify(normal(1, 6)).classes.shape == (1, 10)


def test_later_training_does_not_leak_in_and_predicting_changes_nothing(predictor):
    archive, x = classifier(), normal(4, 1, 2, 3)
    network, expected = archive.get_network("net"), scores(archive, x)
    runs = predictor(archive, batch_size=2), predictor(network, batch_size=2)
    optimizer = chainerlite.optimizers.SGD(1).setup(network)
    optimizer.update(lambda: chainerlite.functions.sum(network(x)))
    trained = scores(archive, x)
    assert not np.allclose(trained, expected, 0.01)
    for run in runs * 2:
        assert_close(run(x), expected)
    np.testing.assert_array_equal(scores(archive, x), trained)
    assert all(p.update_rule and p.grad is not None for p in network.params())


def test_a_converter_that_writes_to_its_state_changes_no_later_result(predictor, monkeypatch):
    def counting(x, total, *, call):
        call.store(total, total.array + 1)
        return x + total

    monkeypatch.setitem(converters, "Count", None)
    nnp.converter("Count", state=[1], replace=True)(counting)
    archive = model({"x": (-1,)}, {"total": np.zeros(1)}, function("Count", "x total", "y"))
    assert predictor(archive)([0, 0, 0]).tolist() == [1, 1, 1]


def test_a_network_is_taken_with_its_assigned_links_and_variables(predictor):
    network, x = classifier().get_network("net"), normal(3, 1, 2, 3)
    network["fc"] = chainerlite.Sequential(L.Linear(24, 5), lambda h: h * float(h.array.max() > 0))
    network.replace_variable("bn/gamma", chainerlite.Variable(normal(1, 4, 1, 1)) * 2)
    run = predictor(network, batch_size=3)
    with chainerlite.using_config("train", False):
        assert_close(run(x), network(x).array)


def test_a_result_shares_no_memory(predictor):
    steps = function("Identity", "x", "y"), function("Identity", "c", "z")
    run = predictor(model({"x": (-1, 2)}, {"c": np.ones((1, 2))}, *steps, outputs="y z"))
    for result in run(x := np.ones((1, 2), np.float32)):
        result += 1
    np.testing.assert_array_equal(run(x), np.ones((2, 1, 2)))


def test_threads_share_one(predictor):
    W = normal(64, 64)
    steps = [function("Affine", "x W", "h", base_axis=1), function("LeakyReLU", "h", "y", alpha=2)]
    run = predictor(model({"x": (-1, 64)}, {"W": W}, *steps), batch_size=512, trace_level="full")
    xs = [normal(512 * 3 + i % 3, 64) for i in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(xs, pool.map(run, xs), strict=True):
            assert_close(y, np.minimum(x @ W, x @ W * 2))


def test_the_devices_work_at_the_same_time_and_keep_the_order(spy):
    both = threading.Barrier(2, timeout=20)
    archive, x = spy(lambda x: both.wait()), normal(6, 1)
    run = small_models.predictor(archive, devices="cpu:0,cpu:1", disable_framework_auto_tuning=True)
    np.testing.assert_array_equal(run(x), x)


@pytest.mark.parametrize("kind", [Context, threading.Event])
def test_a_cancellation_stops_before_the_next_batch(spy, kind):
    context, seen = kind(), []
    cancel = context.cancel if kind is Context else context.set
    archive = spy(lambda x: seen.append(x) or (len(seen) == 2 and cancel()))
    run = small_models.predictor(archive, context=context, disable_framework_auto_tuning=True)
    with pytest.raises(CancelledError, match="cancelled"):
        run(normal(5, 1))
    assert len(seen) == 2
    assert len(run(normal(5, 1), context=Context())) == 5


def test_a_deadline_stops_before_the_next_batch(spy, monkeypatch):
    clock = [100]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    archive = spy(lambda x: clock.append(clock.pop() + 1))
    run = small_models.predictor(archive, disable_framework_auto_tuning=True)
    for context, end in (Context(2.5, deadline=200), 103), (Context(50, deadline=104), 104):
        with pytest.raises(TimeoutError, match="deadline"):
            run.classify(normal(9, 1), context=context)
        assert clock == [end]
