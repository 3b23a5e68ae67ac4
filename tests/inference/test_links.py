"""A Predictor of any link gives what the plain call does."""

import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import chainerlite
from chainerlite import Options, Predictor, functions as F, links as L, why_not_traced
from chainerlite.inference import Node
from tests.trace.models import ESCAPES, SAFE, Body

pytestmark = pytest.mark.kernels


def normal(*shape):
    return np.random.randn(*shape).astype(np.float32)


def plainly(link, *xs):
    with chainerlite.using_config("train", False):
        return link(*xs)


def compared(body, options=None):
    link, xs = Body(body), normal(12, 4, 3)
    predictor, results = Predictor(link, options), []
    for call in predictor, lambda x: plainly(link, x).array:
        np.random.seed(1), random.seed(1)
        results.append(list(map(call, xs)))
    assert_allclose(*results, rtol=1e-5, atol=1e-5)
    return predictor


def ops(predictor):
    events = predictor.get_trace()
    start = [each["ts"] for each in events if each["name"] == "predict"][-1]
    return [each["name"] for each in events if each["cat"] == "ml_library" and each["ts"] > start]


@pytest.mark.parametrize("name", SAFE)
def test_what_only_looks_like_an_escape_is_frozen(name):
    predictor = compared(SAFE[name], Options(trace_level="model"))
    assert why_not_traced(predictor) == []
    assert [each["name"] for each in predictor.get_trace()].count("rewrite") == 1


@pytest.mark.parametrize("name", ESCAPES)
def test_what_a_replay_would_miss_runs_plainly_and_is_explained(name):
    body, said = ESCAPES[name]
    assert re.search(said, " ".join(why_not_traced(compared(body))))


@pytest.mark.parametrize(
    "body",
    [
        lambda link, h: h - F.mean(h, 0),
        lambda link, h: h / float(abs(h.array).max()),
        ESCAPES["state"][0],
        ESCAPES["counter"][0],
        lambda link, h: F.sum(h, 0),
        lambda link, h: F.relu(h),
    ],
)
def test_batches_do_not_change_the_result(body):
    compared(body, Options(batch_size=3))


def test_what_is_made_of_the_weights_alone_is_a_constant():
    def body(link, h):
        return F.forget(F.tanh, h) * link.layer.W.array.max() + F.sum(F.exp(link.layer.b))

    predictor = compared(body, Options(trace_level="ml_library"))
    assert ops(predictor) == ["LinearFunction", "Tanh", "MulConstant", "Add"]


class Block(chainerlite.Chain):
    def __init__(self):
        super().__init__(conv=L.Convolution2D(3, 3, 3, pad=1), norm=L.BatchNormalization(3))

    def forward(self, x, scale=1.0):
        h = F.relu(self.norm(self.conv(x)) + x)
        return {"image": h, "scores": F.mean(h, (2, 3)) * scale}


def test_a_block_is_fused_and_later_training_does_not_reach_it():
    link, x = Block(), normal(2, 3, 5, 5)
    link(normal(4, 3, 5, 5) + 1)
    predictor, expected = Predictor(link, Options(trace_level="ml_library")), plainly(link, x)
    link.conv.W.array[...] = link.norm.avg_mean[...] = 0
    for _ in range(3):
        with chainerlite.Reporter().scope(observation := {}):
            assert_allclose(predictor(x)["image"], expected["image"].array, atol=1e-5)
    assert ops(predictor)[0] == "Convolution+FixedBatchNormalization+Add+ReLU"
    assert "predictor/layer_time/conv+norm+Block" in observation
    assert (predictor.inputs, predictor.outputs) == (("x", "scale"), ("image", "scores"))


def test_options_choose_outputs_check_inputs_and_split_batches():
    link, x = Block(), normal(7, 3, 4, 4)
    scores = plainly(link, x, 2.0)["scores"].array
    nodes = {"input_nodes": [Node("x", (3, 4, 4)), "scale"], "output_nodes": "scores"}
    predictor = Predictor(
        link, Options(batch_size=3, feature_limit=2, trace_level="model", **nodes)
    )
    assert_allclose(predictor(x.astype(float), 2.0), scores, atol=1e-5)
    assert [each["name"] for each in predictor.get_trace()].count("batch") == 3
    assert list(predictor({"scale": 2.0, "x": x})) == ["scores"]
    assert predictor.classify(x).classes.tolist() == np.argsort(-scores)[:, :2].tolist()
    with pytest.raises(ValueError, match=r"input 'x' needs shape \(3, 4, 4\)"):
        predictor(normal(1, 3, 5, 5))
    assert Predictor(link, Options(output_indexes=1))(x).shape == (7, 3)


def test_lists_none_and_tuples_keep_their_places():
    link = L.NStepLSTM(2, 3, 4, 0.5)
    predictor = Predictor(link, Options(batch_size=1))
    for _ in range(4):
        xs = [normal(2, 3), normal(5, 3)]
        (h, _, ys), expected = predictor(None, None, xs), plainly(link, None, None, xs)
        assert_allclose(h, expected[0].array, atol=1e-5)
        assert_allclose(ys[1], expected[2][1].array, atol=1e-5)
    assert why_not_traced(predictor) == []


@pytest.mark.parametrize("tunes", [False, True])
def test_a_model_that_needs_bare_arrays_gets_them(tunes):
    link = chainerlite.Sequential(lambda x: x.astype(np.float32) / 255, L.Linear(3, 2))
    predictor = Predictor(link, Options(disable_framework_auto_tuning=not tunes, batch_size=2))
    for x in np.random.randint(256, size=(4, 5, 3)).astype(np.uint8):
        assert_allclose(predictor(x), link(x).array, atol=1e-6)
    assert "given Variables, it raises AttributeError" in why_not_traced(predictor)[0]


def test_threads_share_a_predictor_from_its_first_call():
    link = Block()
    predictor, xs = Predictor(link), [normal(1 + i % 3, 3, 4, 4) for i in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(xs, pool.map(predictor, xs), strict=True):
            assert_allclose(y["scores"], plainly(link, x)["scores"].array, atol=1e-5)
    assert why_not_traced(predictor) == []


def test_a_classifier_needs_no_reporter_and_a_bad_label_is_still_refused():
    predictor = Predictor(L.Classifier(L.Linear(3, 2)))
    with chainerlite.Reporter().scope(observation := {}):
        for _ in range(3):
            predictor(normal(2, 3), [0, 1])
    assert observation == {} and why_not_traced(predictor) == []
    with pytest.raises(ValueError, match="needs labels from 0 to 1"):
        predictor(normal(2, 3), [0, 2])


@pytest.mark.parametrize(
    ("call", "kind", "said"),
    [
        (lambda: Predictor(F.relu), TypeError, "model must be a link, got function"),
        (lambda: Predictor(L.Linear(2), {}), TypeError, "options must be an Options, got dict"),
        (lambda: Predictor(L.Linear(2))(normal(1, 3)), ValueError, "/W had no values"),
        (lambda: Predictor(L.Linear(3, 2))({"z": 1}), ValueError, "needs the inputs 'x'"),
        (lambda: Predictor(L.Linear(3, 2))(object()), TypeError, "needs arrays.*got a object"),
        (lambda: Predictor(L.Linear(3, 2))(normal(1, 4)), Exception, "x with 3 features"),
        (lambda: Predictor(Body(lambda link, h: {h.ndim}))(normal(1, 3)), TypeError, "got a set"),
        (
            lambda: Predictor(Block(), Options(output_nodes="z"))(normal(1, 3, 2, 2)),
            ValueError,
            "no output 'z'; it has 'image', 'scores'",
        ),
    ],
)
def test_a_mistake_is_named(call, kind, said):
    with pytest.raises(kind, match=said):
        call()


def test_the_copy_keeps_its_lists_of_layers_and_shares_what_cannot_be_copied():
    link = Body(lambda link, h: link.listed[0](h * link.module.float32(2)))
    link.listed, link.module, link.lock = [link.lstm], np, threading.Lock()
    predictor, xs = Predictor(link, Options(batch_size=1)), normal(4, 3, 3)
    got = list(map(predictor, xs))
    assert link.lstm.h is None and "LSTM 'lstm': it keeps" in why_not_traced(predictor)[0]
    assert_allclose(got, [link(x).array for x in xs], atol=1e-6)
