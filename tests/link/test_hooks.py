"""Link hooks, the stock hooks of both kinds, and how they are copied and saved."""

import copy
import io
import pickle
import threading

import numpy as np
import pytest

from chainerlite import (
    Chain,
    LinkHook,
    Sequential,
    Variable,
    function_hooks,
    functions as F,
    gradient_check,
    link_hooks,
    links as L,
    optimizers,
    serializers,
    using_config,
)
from chainerlite.link_hooks import SpectralNormalization, WeightStandardization
from chainerlite.utils.type_check import InvalidType

X = np.sin(np.arange(12, dtype=np.float32)).reshape(4, 3)


class Recorder(LinkHook):
    def __init__(self):
        self.events = []

    def forward_preprocess(self, args):
        self.events.append((type(args.link).__name__, args.args[0].shape, args.kwargs))

    def forward_postprocess(self, args):
        self.events.append(args.out.shape)


def test_a_block_sees_every_link_of_its_own_thread():
    model = Sequential(L.Linear(3, 2))
    with Recorder() as hook:
        model(X)
        (thread := threading.Thread(target=model, args=(X,))).start()
        thread.join()
        with pytest.raises(KeyError, match="'LinkHook' is already active"), Recorder():
            pass
    model(X)
    assert hook.events == [("Sequential", (4, 3), {}), ("Linear", (4, 3), {}), (4, 2), (4, 2)]


def test_a_hook_on_one_link_sees_that_alone():
    model, hook = Sequential(L.Linear(3, 2)), Recorder()
    assert model[0].add_hook(hook, "mine").local_link_hooks == {"mine": hook}
    model[0].copy().delete_hook("mine")
    model[0](X, n_batch_axes=1)
    model[0].delete_hook("mine")
    model(X)
    assert hook.events == [("Linear", (4, 3), {"n_batch_axes": 1}), (4, 2)]


def test_a_hook_that_refuses_a_link_is_not_left_on_it():
    link = L.Linear(3, 2)
    with pytest.raises(ValueError, match=r"needs a link with a weight 'V', got Linear with \['W'"):
        link.add_hook(SpectralNormalization(weight_name="V"))
    assert link(X).shape == (4, 2)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_spectral_normalization_divides_by_the_greatest_singular_value(dtype):
    W = np.array([[300, 1, 0], [1, 50, 2]], dtype)
    with using_config("dtype", dtype):
        link = L.Linear(3, 2, initialW=W).add_hook(SpectralNormalization(9, factor=2))
    y = link(X.astype(dtype))
    assert (y.dtype, link.W_u.dtype) == (dtype, dtype)
    expected = X @ W.T.astype("d") * 2 / np.linalg.norm(W.astype("d"), 2)
    np.testing.assert_allclose(y.array, expected, atol=5e-3)


def test_the_vector_moves_only_in_training():
    link = L.Deconvolution2D(3, 5, 2).add_hook(SpectralNormalization())
    images, u = X.reshape(1, 3, 2, 2), link.W_u.copy()
    with using_config("train", False):
        link(images)
    assert u.shape == (5,) and (link.W_u == u).all()
    link(images)
    assert np.linalg.norm(link.W_u) == pytest.approx(1, abs=1e-4)


def test_weight_standardization_centres_and_scales_each_output():
    link = L.Linear(None, 2).add_hook(WeightStandardization(eps=1e-9))
    y, W = link(X.reshape(4, 1, 3)), link.W.array
    expected = (W - W.mean(1, keepdims=True)) / W.std(1, keepdims=True)
    np.testing.assert_allclose(y.array, X @ expected.T, atol=1e-5)
    gradient_check.check_backward(link, X, X[:, :2], (link.W, link.b), dtype="d", eps=1e-5)


def test_the_weight_comes_back_after_several_hooks_and_after_an_error():
    link = L.Linear(3, 2).add_hook(WeightStandardization()).add_hook(SpectralNormalization())
    W = link.W
    link(X)
    assert link.W is W
    with pytest.raises(InvalidType):
        link(X.T)
    assert link.W is W


def normalized():
    hook = SpectralNormalization(use_gamma=True)
    return Chain(a=L.Linear(None, 2).add_hook(hook), b=L.Linear(2, 1))


def steps(model, count):
    optimizer = optimizers.SGD(0.1).setup(model)
    for _ in range(count):
        optimizer.update(lambda: F.sum(F.sin(model.b(model.a(X)))))
    return [model.a.W_u, *[param.array for param in model.params()]]


def through_a_file(model):
    serializers.save_npz("model.npz", model)
    with np.load("model.npz") as file:
        assert {"a/W_u", "a/gamma"} < set(file)
    serializers.load_npz("model.npz", twin := normalized())
    return twin


@pytest.mark.parametrize(
    "duplicate", [through_a_file, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_normalised_model_goes_on_exactly_where_it_was(duplicate):
    model = normalized()
    model.b.add_hook(link_hooks.TimerHook())
    steps(model, 2)
    twin = duplicate(model)
    for actual, expected in zip(steps(twin, 2), steps(model, 2), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_a_failed_load_takes_the_vector_back():
    steps(source := normalized(), 1)
    del source.b
    serializers.save_npz("model.npz", source)
    with pytest.raises(KeyError, match="b/W"):
        serializers.load_npz("model.npz", model := normalized())
    assert (model.a.W.array, model.a._params, model.a._persistent) == (None, {"W", "b"}, set())


def test_the_link_timer_counts_nested_calls_once_even_after_an_error():
    model = Sequential(L.Linear(3, 2), L.Linear(2, 1))
    with link_hooks.TimerHook() as timer:
        with pytest.raises(InvalidType):
            model(X.T)
        model(X)
    summary = timer.summary()
    assert [(name, total["occurrence"]) for name, total in summary.items()] == [
        ("Linear", 2),
        ("Sequential", 1),
    ]
    assert timer.total_time() == summary["Sequential"]["elapsed_time"] > 0


def test_a_timer_prints_a_table(capsys):
    timer = function_hooks.TimerHook()
    timer.call_history += [("Exp", 0.25), ("ReLU", 2e-5), ("Exp", 0.5)]
    timer.print_report("auto_foreach")
    assert capsys.readouterr().out.splitlines() == [
        "FunctionName  ElapsedTime  Occurrence",
        "         Exp     750.00ms           2",
        "        ReLU      20.00us           1",
    ]


def test_print_hook_shows_inputs_and_gradients():
    with function_hooks.PrintHook(file=(file := io.StringIO())):
        F.exp(Variable(np.full(1, 2.0))).backward(loss_scale=3)
    forward, backward = file.getvalue().split("function\texp\ninput data\n")[1:]
    assert "- shape: (1,)\n- dtype: float64\n- statistics: mean=2.00000000, std=0.0" in forward
    assert backward.startswith("(removed)\noutput gradient\n")
    assert backward.endswith("- grad: mean=3.00000000, std=0.00000000\n")
