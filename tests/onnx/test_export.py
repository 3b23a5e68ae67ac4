"""What export writes, what it refuses, and what it leaves alone."""

import io
import os
import sys

import numpy as np
import pytest

import chainerlite
from chainerlite import functions as F, links as L
from chainerlite.onnx import converter, export
from tests.onnx.running import Calling, assert_agrees, onnx, run


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


class Net(chainerlite.Chain):
    def __init__(self):
        super().__init__(
            conv=L.Convolution2D(3, 16, 3), norm=L.BatchNormalization(16), out=L.Linear(16, 20)
        )

    def forward(self, image, gain=1.0):
        h = F.dropout(F.relu(self.norm(self.conv(image))))
        return {"scores": self.out(F.mean(h, (2, 3))) * gain}


def axes_of(ends):
    return {
        each.name: [n.dim_param or n.dim_value for n in each.type.tensor_type.shape.dim]
        for each in ends
    }


def test_names_come_from_the_arguments_the_result_and_the_links():
    graph = export(Net(), normal(1, 3, 5, 5)).graph
    assert axes_of(graph.input) == {"image": ["batch", 3, 5, 5]}
    assert axes_of(graph.output) == {"scores": ["batch", 20]}
    assert {"conv/W", "norm/avg_var", "out/b"} <= {each.name for each in graph.initializer}
    assert {"conv/Conv", "norm/BatchNormalization", "out/Gemm"} <= {n.name for n in graph.node}


def test_keyword_arguments_other_names_and_a_fixed_batch():
    model, x = Net(), normal(2, 3, 5, 5)
    options = {"input_names": "pixels", "output_names": {"scores": "z"}, "free_batch": False}
    exported = export(model, {"gain": 3.0, "image": x}, **options)
    assert axes_of([*exported.graph.input, *exported.graph.output]) == {
        "pixels": [2, 3, 5, 5],
        "z": [2, 20],
    }
    assert_agrees(exported, lambda x: model(x, 3.0), -x)


def test_a_file_object_gets_the_model():
    exported = export(Net(), normal(1, 3, 5, 5), file := io.BytesIO())
    assert onnx.load_from_string(file.getvalue()) == exported


def test_the_model_and_the_generator_are_left_as_they_were():
    def training(x):
        with chainerlite.using_config("train", True):
            return F.dropout(x)

    class Updating(L.BatchNormalization):
        def forward(self, x):
            with chainerlite.using_config("train", True):
                return super().forward(x)

    np.random.seed(0)
    export(Calling(training), normal(2, 3))
    assert np.random.rand() == np.random.RandomState(0).rand()
    exported = export(norm := Updating(3), normal(2, 3))
    assert not norm.avg_mean.any() and norm.decay == 0.9
    assert_agrees(exported, norm, normal(5, 3))


def test_running_averages_that_are_both_moved_and_read_are_refused():
    class Reading(L.BatchNormalization):
        def forward(self, x):
            with chainerlite.using_config("train", True):
                y = super().forward(x)
            return super().forward(y)

    with pytest.raises(ValueError, match="keeps state"):
        export(Reading(3), normal(2, 3))


def test_a_model_that_is_told_its_mode_by_an_argument_is_shipped_in_test_mode():
    class Old(Net):
        def forward(self, image, test=False):
            with chainerlite.using_config("train", not test):
                return super().forward(image)["scores"]

    model, x = Old(), normal(2, 3, 5, 5)
    assert_agrees(export(model, x), lambda x: model(x, True), x)
    predictor = chainerlite.Predictor(model)
    for _ in range(4):
        np.testing.assert_allclose(predictor(x), model(x, True).array, atol=1e-5)
    assert not np.allclose(predictor(x, False), model(x, True).array, atol=1e-3)


def doubled_in_training(self, x, train=True):
    return x * (2.0 if train else 1.0)


@pytest.mark.parametrize("method", ["forward", "__call__"])
def test_so_is_such_a_model_inside_a_link_that_leaves_the_mode_out(method):
    old = type("Old", (chainerlite.Link,), {method: doubled_in_training})()

    class Wrapper(chainerlite.ChainList):
        def forward(self, x):
            inner = self[0][0]
            return inner(x) + 10 * inner(x, True) + 100 * inner(x, train=True) + self[1](x)

    class Responsible(chainerlite.ChainList):
        def forward(self, x, train=True):
            return 1000 * self[0](x)

    model = Wrapper(chainerlite.ChainList(old), Responsible(old.copy()))
    x, predictor = normal(2, 3), chainerlite.Predictor(model)
    for y in *run(export(model, x), x), *(predictor(x) for _ in range(4)):
        np.testing.assert_allclose(y, 2221 * x, rtol=1e-5)
    np.testing.assert_allclose(model(x), 2222 * x, rtol=1e-5)


def test_random_functions_draw_in_the_runtime():
    def noisy(x):
        with chainerlite.using_config("train", True):
            return F.dropout(x + 1, 0.25), F.gaussian(x + 2, x), F.gumbel_softmax(x + logits)

    logits = np.log(np.float32([0.2, 0.8]))
    kept, drawn, chosen = run(
        export(Calling(noisy), np.zeros((1, 2), "f")), np.zeros((40000, 2), "f")
    )
    found = (kept == 0).mean(), kept.mean(), drawn.mean(), drawn.std(), chosen.argmax(1).mean()
    np.testing.assert_allclose(found, [0.25, 1, 2, 1, 0.8], atol=0.03)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x * float(x.array.max()), "reads the values"),
        (lambda x: x + np.random.rand(3).astype("f"), "draws random numbers"),
        (lambda x: F.inv(x), "in Inv, it computes what ONNX has no operator for"),
        (lambda x: Cube().apply((x,))[0], "Cube, which is no stock function"),
    ],
)
def test_a_refusal_names_the_link_and_the_line_and_keeps_the_old_file(function, message, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(b"old")
    with pytest.raises(ValueError, match=rf"Calling '1', at test_export.py, line \d+: .*{message}"):
        model = chainerlite.Sequential(L.Linear(3, 3), Calling(function))
        export(model, normal(3, 3), path, free_batch=False)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("pad_value", [0, None])
def test_a_pooling_over_more_axes_than_the_runtime_has(pad_value):
    model = Calling(lambda x: F.average_pooling_nd(x, 2, 2, 1, pad_value))
    x = normal(2, 1, 3, 2, 3, 2)
    assert_agrees(export(model, x), model, -x)


def test_a_model_that_makes_its_layers_in_the_export_is_refused():
    class Growing(chainerlite.ChainList):
        def forward(self, x):
            if not len(self):
                self.append(L.Linear(3, 2))
            return self[0](x)

    with pytest.raises(ValueError, match="makes /0/W in its first call"):
        export(Growing(), normal(2, 3))


def test_a_link_that_keeps_state_is_refused():
    with pytest.raises(ValueError, match=r"keeps '[ch]' between calls"):
        export(lstm := L.LSTM(3, 4), normal(2, 3))
    assert lstm.h is None


def test_layers_that_are_called_from_a_plain_list_are_those_of_the_copy():
    class Listed(chainerlite.Chain):
        def __init__(self, layer):
            super().__init__(layer=layer)
            self.order = [("first", layer)]

        def forward(self, x):
            return self.order[0][1](x)

    graph = export(Listed(L.Linear(3, 2)), normal(2, 3)).graph
    assert [each.name for each in graph.initializer] == ["layer/W", "layer/b"]
    with pytest.raises(ValueError, match="between calls"):
        export(Listed(lstm := L.LSTM(3, 4)), normal(2, 3))
    assert lstm.h is None


def test_a_model_that_counts_its_calls_is_refused():
    calls = iter(range(100))
    with pytest.raises(ValueError, match="from one call to the next"):
        export(Calling(lambda x: x * next(calls)), normal(2, 3))


def test_an_op_without_a_converter_is_folded_if_it_is_on_parameters():
    class Solving(L.Linear):
        def forward(self, x):
            return x @ F.inv(self.W)

    model = Solving(2, 2, initialW=np.float32([[2, 1], [0, 4]]))
    assert_agrees(export(model, normal(1, 2)), model, normal(5, 2))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (L.Linear(None, 2), {}, "/W has no values yet"),
        (Net(), {"opset_version": 11}, "opset_version must be from 18 to 21, got 11"),
        (Net(), {"input_names": ["a", "b"]}, "input_names must be 1 different names"),
        (Net(), {"output_names": {"y": "z"}}, r"output_names can rename \['scores'\], got 'y'"),
        (Net(), {"output_names": "image"}, "both an input and an output"),
        (Net(), {"free_axes": {"x": {2: "height"}}}, r"free_axes must map some of \['image'\]"),
        (Net(), {"free_axes": {"image": {4: "depth"}}}, "some of the 4 axes of 'image', got 4"),
        (Net(), {"free_axes": {"image": {1: "color"}}}, "too few other sizes of the axis 'color'"),
        (Net(), {"free_axes": {"image": {2: "batch"}}}, "'batch' needs one size"),
        (Calling(lambda x: None), {}, "returns no Variable"),
    ],
)
def test_bad_arguments(model, options, message):
    with pytest.raises(ValueError, match=message):
        export(model, normal(1, 3, 5, 5), **options)


def test_large_weights_go_into_a_file_that_a_later_export_leaves_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("chainerlite.onnx._writing._MOST_BYTES", 1000)
    first, second, path = Net(), Net(), str(tmp_path / "model.onnx")
    export(first, normal(1, 3, 5, 5), path)
    assert os.path.getsize(path) < first.conv.W.array.nbytes + first.out.W.array.nbytes
    os.rename(path, old := str(tmp_path / "old.onnx"))
    export(second, normal(1, 3, 5, 5), path)
    assert_agrees(old, first, normal(4, 3, 5, 5))
    assert_agrees(path, second, normal(4, 3, 5, 5))
    with pytest.raises(ValueError, match="needs a path"):
        export(first, normal(1, 3, 5, 5))


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "chainerlite.onnx._writing", raising=False)
    with pytest.raises(ImportError, match="pip install onnx"):
        export(Net(), normal(1, 3, 5, 5))


class Cube(chainerlite.FunctionNode):
    def forward(self, inputs):
        return (inputs[0] ** 3,)


@pytest.mark.parametrize("base", [chainerlite.FunctionNode, chainerlite.Function])
def test_a_users_function_is_written_by_its_converter(base):
    class Halves(base):
        def __init__(self, gain, rows):
            self.gain, self.rows = gain, rows

        def forward(self, inputs):
            self.mask = inputs[0] > 0
            return inputs[0] * self.mask * self.gain, np.full(self.rows, inputs[1].sum())

    @converter(Halves)
    def halves(g, node, x, w):
        return g("Relu", x) * node.gain, g("Expand", g("ReduceSum", w, keepdims=0), [node.rows])

    def call(x):
        own, inputs = Halves(2.5, len(x)), (F.tanh(x), np.float32([1, 2]))
        return [
            F.exp(y) for y in (own(*inputs) if base is chainerlite.Function else own.apply(inputs))
        ]

    assert_agrees(export(Calling(call), normal(1, 3)), Calling(call), normal(6, 3))


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda g, node, x: None, "must return 1 Tensors"),
        (lambda g, node, x: g("Cubed", x), "ONNX does not accept"),
        (lambda g, node, x: g("ReduceSum", x), "ONNX does not accept"),
    ],
)
def test_a_faulty_converter_is_noticed(convert, message):
    converter(own := type("Own", (Cube,), {}))(convert)
    with pytest.raises(ValueError, match=message):
        export(Calling(lambda x: own().apply((x,))[0]), normal(2, 3))
