"""Under static_graph a link gives the same bits as without it."""

import copy
import gc
import pickle
import random
import re
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chainerlite
from chainerlite import Variable, functions as F, links as L, static_graph, why_not_traced
from chainerlite._autograd.results import as_tuple
from chainerlite.link import _tracing
from tests.functions.table import ROWS
from tests.trace.models import ESCAPES, SAFE, Body

pytestmark = pytest.mark.kernels
FACTOR = 2.0


class Static(Body):
    forward = static_graph(Body.forward)


def normal(*shape):
    return np.random.randn(*shape).astype(np.float32)


def is_replayed(link):
    return any(entry.compiled for entry in vars(link)["_lite_traces"].cache.values())


def trained(kind, body, between=None, steps=12):
    """Returns the link, and all that the steps gave."""
    np.random.seed(1), random.seed(1)
    link, seen = kind(body), []
    optimizer = chainerlite.optimizers.MomentumSGD(0.01).setup(link)
    for step in range(steps):
        if between is not None and step == 6:
            between(link)
        link.cleargrads()
        y = link(x := Variable(normal(4, 3)))
        F.mean(y * y).backward()
        optimizer.update()
        y.unchain_backward()
        seen += [y.array, x.grad, link.layer.W.array.copy(), link.norm.avg_var.copy()]
    return link, seen


def expect_the_plain_run(body, between=None):
    link, seen = trained(Static, body, between)
    for got, plain in zip(seen, trained(Body, body, between)[1], strict=True):
        assert_array_equal(got, plain)
    return link


@pytest.mark.parametrize("name", SAFE)
def test_what_only_looks_like_an_escape_is_replayed(name):
    link = expect_the_plain_run(SAFE[name])
    assert is_replayed(link) and why_not_traced(link) == []


def cutting(link, h):
    (g := F.tanh(h)).unchain()
    return g * h


OF_THE_GRAPH = {
    "unchain": (cutting, "works on the graph"),
    "inner gradient": (lambda link, h: h * chainerlite.grad([F.sum(h * h)], [h])[0], "graph"),
    "parameter": (lambda link, h: h * link.layer.W.array.max(), "values of a parameter"),
    "forget": (lambda link, h: F.forget(F.tanh, h), "reads|applies Forget"),
}


@pytest.mark.parametrize("name", ESCAPES | OF_THE_GRAPH)
def test_what_a_replay_would_miss_runs_plainly_and_is_explained(name):
    body, said = (ESCAPES | OF_THE_GRAPH)[name]
    link = expect_the_plain_run(body)
    assert not is_replayed(link)
    assert re.search(said, " ".join(why_not_traced(link)))


def test_a_reason_names_the_link_and_the_line():
    inner = Body(lambda link, h: h * h.array)
    link = Static(lambda link, h: link.inner(h))
    with link.init_scope():
        link.inner = inner
    link(normal(1, 3))
    line = inner.body.__code__.co_firstlineno
    said = f"Body 'inner', at test_static_graph.py, line {line}: it reads the values of a Variable"
    assert why_not_traced(link) == [said]


def uses_all(link, h):
    return link.norm(h * link.factor * FACTOR + link.buffer * 2) * h


def with_a_new_layer(link):
    del link.layer
    with link.init_scope():
        link.layer = L.Linear(3, 3)


@pytest.mark.parametrize(
    "change",
    [
        lambda link: setattr(link, "factor", 3.0),
        lambda link: link.buffer.fill(5),
        lambda link: setattr(link.layer.W, "array", normal(3, 3)),
        lambda link: setattr(link.norm, "avg_var", np.full(3, 9, np.float32)),
        lambda link: setattr(link.norm, "decay", 0.5),
        lambda link: setattr(link.layer.W.node, "requires_grad", False),
        lambda link: link.layer.add_hook(chainerlite.link_hooks.WeightStandardization()),
        with_a_new_layer,
    ],
)
def test_a_change_between_calls_is_noticed(change):
    expect_the_plain_run(uses_all, change)


def test_so_is_that_of_a_global(monkeypatch):
    link, x = Static(lambda link, h: F.tanh(h) * FACTOR), normal(2, 3)
    before = [link(x).array for _ in range(3)][-1]
    monkeypatch.setitem(globals(), "FACTOR", 4.0)
    assert is_replayed(link)
    assert_array_equal(link(x).array, 2 * before)


def test_a_state_that_the_caller_stops_resetting_is_kept():
    def outputs(kind):
        np.random.seed(0)
        link, ys = kind(lambda link, h: link.lstm(h)), []
        for step in range(9):
            if step < 5:
                link.lstm.reset_state()
            ys.append(link(normal(2, 3)).array)
        return ys

    assert_array_equal(outputs(Static), outputs(Body))


def test_a_model_that_needs_bare_arrays_is_called_once():
    class Scaling(Body):
        def forward(self, x):
            return F.dropout(self.norm(self.layer(x[:, :3]))) * x.astype(np.float32)

    class StaticScaling(Scaling):
        forward = static_graph(Scaling.forward)

    def outputs(kind):
        np.random.seed(0)
        link = kind(None)
        return [link(normal(4, 3)).array for _ in range(3)] + [np.tile(link.norm.avg_mean, (4, 1))]

    assert_array_equal(outputs(StaticScaling), outputs(Scaling))


class StaticClassifier(L.Classifier):
    forward = static_graph(L.Classifier.forward)


def test_reports_their_counts_and_attributes_are_those_of_each_call():
    def run(kind):
        np.random.seed(0)
        link = kind(chainerlite.Sequential(L.Linear(3, 4), F.relu, F.dropout, L.Linear(4, 3)))
        (reporter := chainerlite.Reporter()).add_observer("main", link)
        summary, held = chainerlite.DictSummary(), []
        for _ in range(6):
            with reporter.scope(observation := {}):
                loss = link(normal(8, 3), np.random.randint(-1, 3, 8))
            summary.add(observation)
            held.append((link.loss is loss, chainerlite.grad([loss], [link.y])[0].array.tolist()))
        return link, (summary.compute_mean(), summary["main/accuracy"].weight, held)

    link, seen = run(StaticClassifier)
    assert is_replayed(link) and seen == run(L.Classifier)[1]


def test_hooks_see_every_op():
    link = Static(lambda link, h: F.tanh(F.relu(h)))
    for _ in range(3):
        link(normal(2, 3))
    with chainerlite.function_hooks.TimerHook() as hook:
        link(normal(2, 3))
    assert [name for name, _ in hook.call_history] == ["LinearFunction", "ReLU", "Tanh"]


def test_a_second_derivative_has_the_same_draws_and_counts_a_batch_once():
    def penalties(kind):
        np.random.seed(0)
        link, found = kind(lambda link, h: F.tanh(F.dropout(link.norm(h))) * h), []
        for _ in range(4):
            link.cleargrads()
            y = link(x := Variable(normal(5, 3)))
            (gx,) = chainerlite.grad([F.sum(y)], [x], enable_double_backprop=True)
            F.sum(gx * gx).backward()
            found += [link.layer.W.grad.ravel(), np.tile(link.norm.avg_var, 3)]
        return found

    assert_allclose(penalties(Static), penalties(Body), rtol=1e-4, atol=1e-5)


def test_a_weight_that_is_used_often_inside_and_outside_sums_in_the_same_order():
    class Cell(chainerlite.ChainList):
        def forward(self, h):
            for _ in range(5):
                h = F.tanh(self[0](h)) + h[:, ::-1]
            return h

    class StaticCell(Cell):
        forward = static_graph(Cell.forward)

    def gradients(kind, size):
        np.random.seed(0)
        link = kind(L.Linear(size, size))
        for _ in range(3):
            link.cleargrads()
            F.sum(link[0](link(link(normal(4, size)))) ** 2).backward()
        return link[0].W.grad

    for size in 5, 140:  # the larger is added to in place
        assert_array_equal(gradients(StaticCell, size), gradients(Cell, size))


def test_the_cache_is_bounded_and_is_no_part_of_a_copy(monkeypatch):
    monkeypatch.setattr(_tracing, "MOST_KEYS", 3)
    link = StaticClassifier(L.Linear(3, 2))
    for count in [*range(1, 7)] + [6] * 3:
        link(normal(count, 3), np.zeros(count, np.int32))
    assert len(vars(link)["_lite_traces"].cache) == 3 and is_replayed(link)
    for twin in link.copy(), copy.deepcopy(link), pickle.loads(pickle.dumps(link)):
        twin.cleargrads(), link.cleargrads()
        twin(normal(6, 3), np.zeros(6, np.int32)).backward()
        assert twin.predictor.W.grad is not None and link.predictor.W.grad is None


@pytest.mark.slow
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_every_row_gives_the_same_values_and_gradients(row):
    class Plain(chainerlite.Link):
        def forward(self, *xs):
            return tuple(y * 1 for y in as_tuple(row.call(F, *[x * 1 for x in xs[:1]], *xs[1:])))

    class Replayed(Plain):
        forward = static_graph()(Plain.forward)

    def results(link, scale):
        arrays = row.arrays("float32")
        xs = [
            Variable(np.asarray(x * scale, x.dtype) if isinstance(spec, tuple) else x)
            for spec, x in zip(row.inputs, arrays, strict=True)
        ]
        ys = link(*xs)
        chainerlite.backward([F.sum(y * y) for y in ys if y.dtype.kind == "f"] or [F.sum(xs[0])])
        return [y.array for y in ys] + [x.grad for x in xs]

    link = Replayed()
    for scale in 1, 1, 0.75:
        got = results(link, scale)
    for a, b in zip(got, results(Plain(), 0.75), strict=True):
        assert_array_equal(a, b)


@pytest.mark.parametrize("kind", ["static graph", "predictor"])
def test_a_recording_keeps_no_array_of_its_call(kind):
    class Net(chainerlite.ChainList):
        def forward(self, x):
            return F.tanh(F.tanh(self[0](x)))

    class Static(Net):
        forward = chainerlite.static_graph(Net.forward)

    layer, x = L.Linear(3, 3), np.ones((2, 3), "f")
    model = chainerlite.Predictor(Net(layer)) if kind == "predictor" else Static(layer)
    gc.disable()
    try:
        for _ in range(4):
            given = x.copy()
            arrays = weakref.ref(given), weakref.ref(chainerlite.as_array(model(given)))
            del given
            assert [each() for each in arrays] == [None, None]
    finally:
        gc.enable()
    assert chainerlite.why_not_traced(model) == []


@pytest.mark.filterwarnings("ignore:.*static_code")
def test_static_code_runs_at_every_call():
    seen = []

    class Noting(chainerlite.Chain):
        @chainerlite.static_graph
        def forward(self, x):
            chainerlite.static_code(seen.append)(len(seen))
            return F.tanh(x)

    model = Noting()
    for _ in range(4):
        model(np.ones(2, "f"))
    assert seen == [0, 1, 2, 3]
