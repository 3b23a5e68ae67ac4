"""Links, their containers and the stock layers."""

import copy
import pickle

import numpy as np
import pytest

from chainerlite import (
    Chain,
    ChainList,
    Link,
    Parameter,
    Reporter,
    Sequential,
    functions as F,
    grad,
    links as L,
    using_config,
)
from chainerlite.utils.type_check import InvalidType

pytestmark = pytest.mark.kernels

X = np.arange(6, dtype=np.float32).reshape(3, 2)


class Net(Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.stack = ChainList(L.Linear(2, 2, nobias=True), L.BatchNormalization(2))
            self.head = L.Linear(None, 1)
            self.gain = Parameter(1, ())
        self.unregistered = L.Linear(1, 1)

    def forward(self, x):
        return self.head(self.stack[1](self.stack[0](x))) * self.gain


def test_the_tree_is_walked_in_chainers_order():
    net = Net()
    paths = ["/gain", "/head/W", "/head/b", "/stack/0/W", "/stack/1/beta", "/stack/1/gamma"]
    assert [path for path, _ in net.namedparams()] == paths
    assert list(map(id, net.params())) == [id(param) for _, param in net.namedparams()]
    assert [path for path, _ in net.namedlinks()] == [
        "/",
        "/head",
        "/stack",
        "/stack/0",
        "/stack/1",
    ]
    assert [link.name for link in net.children()] == ["head", "stack"]
    with pytest.warns(UserWarning, match="/head/W is not initialized"):
        assert (len(list(net.params(include_uninit=False))), net.count_params()) == (5, 10)
    del net.head, net.gain
    assert net.count_params() == 8


def test_the_older_ways_to_register():
    link = Link(W=(2, 3), half=((4,), "float16"))
    link.add_param("b", 2, initializer=0)
    assert (link.W.shape, link.half.dtype, link.b.name) == ((2, 3), np.float16, "b")
    chain = Chain(first=link)
    with pytest.raises(AttributeError, match="already has an attribute 'first'"):
        chain.add_link("first", Link())
    assert chain["first"] is link


def test_a_forgotten_super_init_is_named():
    with pytest.raises(RuntimeError, match=r"Net: .* call super\(\).__init__\(\)"):
        Net.__new__(Net).init_scope().__enter__()


def test_a_shared_copy_has_the_same_arrays_even_lazy_ones_and_its_own_gradients():
    net = Net()
    twin = net.copy()
    twin.cleargrads()
    F.sum(twin(X)).backward()
    assert net.head.W.array is twin.head.W.array is not None
    assert np.isnan(net.gain.grad)
    assert np.isfinite(twin.gain.grad)


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda net: net.copy("copy"), lambda net: pickle.loads(pickle.dumps(net))],
)
def test_a_full_copy_is_independent(duplicate):
    net = Net()
    net.last = net(X)
    twin = duplicate(net)
    np.testing.assert_array_equal(twin(X).array, net(X).array)
    twin.gain.array = np.zeros((), np.float32)
    twin.head.W.array[...] = 0
    assert net.gain.array == 1
    assert net.head.W.array.all()


def test_repeat_draws_new_weights_unless_they_are_shared():
    first, second = L.Linear(2, 2).repeat(2)
    assert (first.W.array != second.W.array).all()
    first, second = L.Linear(2, 2).repeat(2, "share")
    assert first.W.array is second.W.array


def test_copyparams_and_addgrads():
    source, target = Net(), Net()
    source.cleargrads()
    F.sum(source(X) ** 2).backward()
    target.copyparams(source)
    np.testing.assert_array_equal(target.stack[1].avg_mean, source.stack[1].avg_mean)
    np.testing.assert_array_equal(target(X).array, source(X).array)
    target.zerograds()
    target.addgrads(source)
    assert target.gain.grad == source.gain.grad != 0


@pytest.mark.parametrize("method", ["copyparams", "addgrads"])
def test_a_source_of_another_structure_is_named(method):
    with pytest.raises(
        KeyError, match=rf"{method}: needs a source with a parameter 'b', got \['W'\]"
    ):
        getattr(L.Linear(2, 2), method)(L.Linear(2, 2, nobias=True))
    with pytest.raises(KeyError, match=rf"{method}: needs a source with a link 'a', got \['b'\]"):
        getattr(Chain(a=Link()), method)(Chain(b=Link()))


def test_a_chain_list_names_its_links_by_position():
    a, b, c = Link(), Link(), Link()
    chain = ChainList(a, b)
    chain.insert(-1, c)
    assert (a.name, c.name, b.name) == ("0", "1", "2")
    del chain[0]
    assert (list(chain), b.name) == ([c, b], "1")
    with pytest.raises(TypeError, match="needs a Link, got function"):
        chain.append(F.relu)


def test_sequential_runs_in_order_and_numbers_its_links_as_chainer_does():
    links = [L.Linear(n, n + 1) for n in range(2, 6)]
    model = Sequential(links[0], F.tanh, links[1], F.tanh, links[2], F.tanh, links[3])
    assert model(X).shape == (3, 6)
    assert [link.name for link in links] == ["0", "3", "2", "1"]


def test_sequential_is_a_list_of_layers():
    linear = L.Linear(2, 2)
    model = Sequential(F.relu, Sequential(linear, F.relu)).flatten() + Sequential(F.tanh)
    assert (len(model), model.index(linear), model.count_by_layer_type("relu")) == (4, 1, 2)
    model.remove_by_layer_type("relu")
    model[0] = F.sigmoid
    assert (list(model), list(model.params())) == ([F.sigmoid, F.tanh], [])
    assert model.pop() is F.tanh
    assert Sequential(lambda x: (x, 2 * x), F.add)(X).array[0, 1] == 3


def test_bad_input_does_not_fix_a_lazy_shape():
    linear, convolution = L.Linear(3), L.Convolution2D(4, 3)
    for link in linear, convolution:
        with pytest.raises(InvalidType, match="needs x of shape"):
            link(X[0])
    assert (linear(X).shape, linear.W.shape) == ((3, 3), (3, 2))
    assert convolution(np.ones((1, 2, 5, 5), np.float32)).shape == (1, 4, 3, 3)


def test_convolution_passes_its_settings_on():
    link = L.Convolution2D(4, 6, (3, 2), 2, 1, initial_bias=1, dilate=(1, 2), groups=2)
    x = np.random.randn(2, 4, 7, 7).astype("f")
    expected = F.convolution_2d(x, link.W, np.ones(6, "f"), 2, 1, dilate=(1, 2), groups=2)
    np.testing.assert_array_equal(link(x).array, expected.array)
    with pytest.raises(ValueError, match="divide into 4 groups, got 4 in and 6 out"):
        L.Convolution2D(4, 6, 3, groups=4)


def test_batch_normalization_uses_its_averages_outside_training():
    link = L.BatchNormalization(axis=0, use_gamma=False, initial_beta=1)
    link.start_finetuning()
    link(X, finetune=True)
    link(X + 2, finetune=True)
    assert (link.avg_mean.tolist(), link.avg_var.tolist(), link.N) == ([3, 4], [4, 4], 2)
    with using_config("train", False):
        np.testing.assert_allclose(link(X).array, (X - [3, 4]) / 2 + 1, atol=1e-5)
    assert link.avg_mean.tolist() == [3, 4]


def test_a_classifier_reports_its_loss_and_accuracy():
    model, reporter, t = L.Classifier(F.identity), Reporter(), np.array([1, 1, 0])
    reporter.add_observer("main", model)
    with reporter:
        loss = model(X, t)
    assert loss.item() == F.softmax_cross_entropy(X, t).item()
    values = {key: value.item() for key, value in reporter.observation.items()}
    assert values == pytest.approx({"main/loss": loss.item(), "main/accuracy": 2 / 3})
    assert L.Classifier(F.identity, label_key="t")(X, t=t).item() == loss.item()
    with pytest.raises(ValueError, match=r"needs inputs and labels .* call its \.predictor"):
        model(X)


def test_a_training_step_does_not_disturb_a_test_mode_gradient():
    link, x = L.BatchNormalization(2), Parameter(X)
    with using_config("train", False):
        y = F.sum(link(x))
    link(X * 100)
    np.testing.assert_allclose(grad([y], [x])[0].array, 1, rtol=1e-4)


def test_a_recomputed_batch_is_not_counted_again():
    link = L.BatchNormalization(2)
    with using_config("in_recomputing", True):
        link(X)
    assert not link.avg_mean.any()


def test_a_mixin_may_define_the_call():
    mixin = type("Mixin", (), {"__call__": lambda self, x: 2 * x})
    assert type("Model", (Chain, mixin), {})().to_cpu()(3) == 6


def test_bad_sizes_and_a_missing_classifier_are_named():
    with pytest.raises(ValueError, match=r"integers of 0 or more, got shape \(2, 2.0\)"):
        L.Linear(4 / 2, 2)
    with pytest.raises(TypeError, match=r"wrap the model in L\.Classifier"):
        L.Linear(2, 2)(X, np.zeros(3, np.int32))


def test_a_sequential_copies_layer_by_layer():
    model = Sequential(L.Linear(2, 2), F.tanh, L.Linear(2, 2), L.Linear(2, 1))
    shared, fresh = model.copy(), model.copy("init")
    assert (shared[0] is not model[0], shared[0].W.array is model[0].W.array) == (True, True)
    assert (fresh(X).array != model(X).array).any()
    fresh.copyparams(model)
    np.testing.assert_array_equal(fresh(X).array, model(X).array)


def test_links_print_their_settings_and_their_parts():
    chain = ChainList(Link(), Link())
    chain[:] = [L.Convolution2D(4, 3), L.BatchNormalization(4)]
    assert str(Chain(body=chain)).splitlines() == [
        "Chain(",
        "  (body): ChainList(",
        "    (0): Convolution2D(in_channels=None, out_channels=4, ksize=3, stride=(1, 1), "
        "pad=(0, 0), nobias=False, dilate=(1, 1), groups=1),",
        "    (1): BatchNormalization(size=4, decay=0.9, eps=2e-05, dtype=float32, "
        "use_gamma=True, use_beta=True),",
        "  ),",
        ")",
    ]


def test_a_model_in_the_oldest_style_trains_without_a_warning():
    class Gained(L.Linear):
        def __init__(self, size):
            super().__init__(None, size)
            self.add_param("gain", (), initializer=2)
            self.add_persistent("calls", 0)

        def __call__(self, x):
            self.calls += 1
            return super().__call__(x) * self.gain

    class Model(Chain):
        def __init__(self):
            super().__init__(first=Gained(3))
            self.add_link("second", Gained(1))

        def __call__(self, x):
            for name in sorted(self._children):
                x = self[name](x)
            return F.sum(x)

    model = Model().to_cpu()
    model.zerograds()
    (loss := model(X)).backward()
    loss.unchain_backward()
    assert model.second.gain.grad == pytest.approx(loss.data / 2)
    assert (model.first._params, model.first._persistent) == ({"W", "b", "gain"}, {"calls"})
    assert (model._device_id, model._cpu, model.second.calls, loss.creator) == (None, True, 1, None)


def test_a_visitor_of_ones_own_sees_the_whole_tree():
    class Zeroing:
        def visit_device_resident(self, link):
            link.visited = True

        def visit_variable(self, param):
            param.array = None

        def visit_array(self, array):
            return array * 0

    net = Net()
    net.device_resident_accept(Zeroing())
    assert all(link.visited for link in net.links())
    assert (net.stack[1].avg_var.tolist(), list(net.params(False))) == ([0, 0], [])


def test_a_chain_list_may_hold_a_link_that_is_not_its_child():
    links = ChainList(L.Linear(1, 1))
    links.teacher = L.Linear(1, 1)
    assert list(links.children()) == [links[0]]
    with links.init_scope(), pytest.raises(TypeError, match="takes links through append"):
        links.head = L.Linear(1, 1)


@pytest.mark.parametrize("container", [Sequential, ChainList])
@pytest.mark.parametrize(("options", "mean"), [({}, 3), ({"copy_persistent": False}, 0)])
def test_running_averages_are_copied_with_the_parameters_by_default(container, options, mean):
    target = container(L.BatchNormalization(1))
    target.copyparams(container(L.BatchNormalization(1, initial_avg_mean=3)), **options)
    assert target[0].avg_mean == mean
