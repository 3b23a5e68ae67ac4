"""Optimizers follow their formulas, and the machinery around them keeps Chainer's contract."""

import io
import json

import numpy as np
import pytest

import chainerlite
from chainerlite import (
    Chain,
    GradientMethod,
    Link,
    Parameter,
    UpdateRule,
    functions as F,
    links as L,
    optimizers,
    serializers,
)
from chainerlite.training import extensions
from tests.data import optimizer_numbers

pytestmark = pytest.mark.kernels

START = np.array([1.0, -2.0, 0.5])


class Bowl(Link):
    """A loss whose gradient is the parameter itself."""

    def __init__(self, dtype=np.float32):
        super().__init__()
        with self.init_scope():
            self.w = Parameter(START.astype(dtype))

    def forward(self):
        return F.sum(self.w * self.w) / 2


def by_hand_momentum(lr, momentum):
    w, v = START.copy(), 0
    for _ in range(5):
        v = momentum * v - lr * w
        w += v
    return w


def by_hand_adam(eta=1, weight_decay_rate=0, amsgrad=False, adabound=False):
    w, m, v, top = START.copy(), 0, 0, 0
    for t in range(1, 6):
        m, v = 0.9 * m + 0.1 * w, 0.5 * v + 0.5 * w * w
        top = np.maximum(top, v) if amsgrad else v
        step = 0.2 * np.sqrt(1 - 0.5**t) / (1 - 0.9**t) / (np.sqrt(top) + 1e-8)
        if adabound:
            step = np.clip(step, 0.1 * (1 - 1 / (t + 1)), 0.1 * (1 + 1 / t))
        w -= eta * (step * m + weight_decay_rate * w)
    return w


# Each of these has its paper's defaults. It returns what to subtract for each unit of lr, and
# changes the two running values in ``kept``.


def lion_step(w, g, kept, t, beta1=0.9, beta2=0.99, weight_decay=0):
    blend = beta1 * kept[0] + (1 - beta1) * g
    kept[0] = beta2 * kept[0] + (1 - beta2) * g
    return np.sign(blend) + weight_decay * w


def adamax_step(w, g, kept, t, beta1=0.9, beta2=0.999, eps=1e-8):
    kept[:] = m, u = beta1 * kept[0] + (1 - beta1) * g, np.maximum(beta2 * kept[1], abs(g))
    return m / (1 - beta1**t) / (u + eps)


def adabelief_step(w, g, kept, t, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0):
    kept[0] = m = beta1 * kept[0] + (1 - beta1) * g
    kept[1] = s = beta2 * kept[1] + (1 - beta2) * (g - m) ** 2 + eps
    return m / (1 - beta1**t) / (np.sqrt(s / (1 - beta2**t)) + eps) + weight_decay * w


def lamb_step(w, g, kept, t, beta1=0.9, beta2=0.999, eps=1e-6, weight_decay=0.01):
    kept[:] = m, v = beta1 * kept[0] + (1 - beta1) * g, beta2 * kept[1] + (1 - beta2) * g**2
    r = m / (1 - beta1**t) / (np.sqrt(v / (1 - beta2**t)) + eps) + weight_decay * w
    size, length = np.linalg.norm(w), np.linalg.norm(r)
    return r * size / length if size and length else r


PAPERS = {
    "Lion": (lion_step, 1e-4, {"weight_decay": 0.3}),
    "Adamax": (adamax_step, 0.002, {"eps": 0.1}),
    "AdaBelief": (adabelief_step, 0.001, {"eps": 0.1, "weight_decay": 0.3}),
    "Lamb": (lamb_step, 0.001, {"eps": 0.1, "weight_decay": 0.3}),
}


@pytest.mark.parametrize(("dtype", "atol"), [("f2", 2e-3), ("f4", 1e-6), ("f8", 1e-14)])
@pytest.mark.parametrize("start", [START, START * 0, START[0]], ids=["any", "zeros", "scalar"])
@pytest.mark.parametrize("by_default", [True, False])
@pytest.mark.parametrize("name", PAPERS)
def test_an_optimizer_that_chainer_lacks_follows_its_paper(name, by_default, start, dtype, atol):
    step, lr, settings = PAPERS[name]
    lr, settings = (lr, {}) if by_default else (0.1, {"beta1": 0.6, "beta2": 0.7, **settings})
    model = Bowl(dtype)
    model.w.grad, model.w.array = None, (array := np.array(start, dtype))
    optimizer = getattr(optimizers, name)(*[lr] * (not by_default), **settings).setup(model)
    grads = np.random.RandomState(0).randn(8, *array.shape).astype(dtype)
    grads[0] = 0  # which leaves every divisor at zero, but for eps
    w, kept = np.array(start), [0, 0]
    for t, grad in enumerate(grads, 1):
        model.w.grad = np.array(grad)
        optimizer.update()
        w = w - lr * step(w, grad.astype("f8"), kept, t, **settings)
    assert (model.w.array is array, array.dtype) == (True, dtype)
    np.testing.assert_allclose(array, w, rtol=0, atol=atol)


@pytest.mark.parametrize("name", PAPERS)
def test_a_schedule_changes_the_rate_of_an_optimizer_that_chainer_lacks(name):
    optimizer = getattr(optimizers, name)(0.1).setup(model := Bowl("f8"))
    examples = chainerlite.iterators.SerialIterator([0], 1)
    updater = chainerlite.training.StandardUpdater(examples, optimizer, loss_func=lambda _: model())
    trainer = chainerlite.training.Trainer(updater, (4, "iteration"))
    trainer.extend(extensions.ExponentialShift("lr", 0.5))
    trainer.run()
    w, kept = START, [0, 0]
    for t in range(1, 5):
        w = w - 0.2 * 0.5**t * PAPERS[name][0](w, w, kept, t)
    np.testing.assert_allclose(model.w.array, w, rtol=1e-12)


@pytest.mark.parametrize(("size", "slope"), [(1e-30, 1), (1e25, 1), (1e3, 1e-43), (1, 0)])
def test_lamb_steps_by_a_share_of_the_norm_at_any_scale(size, slope):
    optimizer = optimizers.Lamb(0.5, weight_decay=0).setup(link := L.Linear(4, 1, True, size))
    link.W.grad = np.full((1, 4), slope, np.float32)
    optimizer.update()
    np.testing.assert_allclose(link.W.array, size / 2 if slope else size, rtol=1e-5)


def test_every_stock_optimizer_is_among_those_tested():
    names = {name for name in optimizers.__all__ if not name.endswith("Rule")}
    assert names == {*optimizer_numbers.ALL_NAMES} == {*optimizer_numbers.NAMES, *PAPERS}


def test_a_rate_may_be_an_array_with_a_value_for_each_weight():
    optimizers.SGD(np.float32([1, 0.5, 0])).setup(model := Bowl()).update(model)
    assert model.w.array.tolist() == [0, -1, 0.5]


VARIANTS = [{}, {"eta": 0.5, "weight_decay_rate": 0.1}, {"amsgrad": True}, {"adabound": True}]


@pytest.mark.parametrize(("dtype", "atol"), [("f2", 5e-3), ("f4", 1e-6), ("f8", 1e-14)])
@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (optimizers.SGD(0.1), by_hand_momentum(0.1, 0)),
        (optimizers.MomentumSGD(0.1, 0.7), by_hand_momentum(0.1, 0.7)),
        *[(optimizers.Adam(0.2, beta2=0.5, gamma=1, **v), by_hand_adam(**v)) for v in VARIANTS],
    ],
)
def test_five_steps_follow_the_formula_in_place(optimizer, expected, dtype, atol):
    model = Bowl(dtype)
    array = model.w.array
    optimizer.setup(model)
    for _ in range(5):
        optimizer.update(model)
    assert (model.w.array is array, array.dtype, optimizer.t) == (True, dtype, 5)
    np.testing.assert_allclose(array, expected, atol=atol)


def test_a_rule_inherits_hyperparameters_until_it_has_its_own():
    model = Chain(a=Bowl(), b=Bowl(), frozen=Bowl())
    optimizer = optimizers.SGD().setup(model)
    model.b.w.update_rule.hyperparam.lr = 1
    model.frozen.disable_update()
    optimizer.lr = 0.5
    optimizer.update(lambda: model.a() + model.b() + model.frozen())
    assert [link.w.array[0] for link in model.children()] == [0.5, 0, 1]
    assert (model.update_enabled, model.frozen.update_enabled) == (True, False)


def test_unused_and_shapeless_parameters_do_no_harm():
    model = Chain(used=Bowl(), unused=Bowl(), lazy=L.Linear(2))
    optimizers.Adam().setup(model).update(model.used)
    np.testing.assert_array_equal(model.unused.w.array, START)


def test_a_subclass_may_leave_unused_parameters_without_a_gradient():
    class Sparse(optimizers.Adam):
        def reallocate_cleared_grads(self):
            pass

    model = Chain(used=Bowl(), unused=Bowl())
    Sparse(weight_decay_rate=0.5).setup(model).update(model.used)
    assert model.unused.w.grad is None
    np.testing.assert_array_equal(model.unused.w.array, START)


def test_a_scaled_loss_gives_the_same_step():
    model = Bowl()
    optimizer = optimizers.SGD(0.5).setup(model)
    model().backward(loss_scale=128)
    assert model.w.grad[0] == 128
    optimizer.update()
    np.testing.assert_array_equal(model.w.array, START / 2)


def test_hooks_run_around_the_update():
    model, seen = Bowl(), []
    optimizer = optimizers.SGD(1).setup(model)

    def halve(rule, param):
        param.grad *= 0.5

    halve.call_for_each_param = True
    optimizer.add_hook(halve)
    optimizer.add_hook(lambda o: seen.append(o.target.w.array[0]), "watch", timing="post")
    model.w.update_rule.add_hook(halve)
    optimizer.update(model)
    optimizer.remove_hook("halve")
    optimizer.update(model)
    assert seen == [0.75, 0.375]


@pytest.mark.parametrize(("threshold", "share"), [(0, 0), (1, 5.25**-0.5), (3, 1), (np.inf, 1)])
def test_clipping_shortens_only_a_gradient_that_is_too_long(threshold, share):
    optimizer = optimizers.SGD(1).setup(model := Bowl())
    optimizer.add_hook(chainerlite.optimizer_hooks.GradientClipping(threshold))
    optimizer.update(model)
    np.testing.assert_allclose(model.w.array, START * (1 - share), rtol=1e-6)


def test_a_users_own_rule_with_state_resumes():
    class Counting(UpdateRule):
        def init_state(self, param):
            self.state["total"] = np.zeros_like(param.array)

        def update_core_cpu(self, param):
            self.state["total"] += param.grad

    class Mine(GradientMethod):
        def create_update_rule(self):
            return Counting(self.hyperparam)

    first, second = Mine().setup(Bowl()), Mine().setup(Bowl())
    first.update(first.target)
    serializers.save_npz(file := io.BytesIO(), first)
    serializers.load_npz(file, second)
    second.update(second.target)
    assert (second.t, second.target.w.update_rule.state["total"][1]) == (2, -4)


def test_a_base_that_comes_after_a_stock_optimizer_is_initialized_too():
    class Damped(GradientMethod):
        def __init__(self):
            super().__init__()
            self.hyperparam.damping = 3

    class Both(optimizers.SGD, Damped):
        pass

    assert Both(0.5).hyperparam.get_dict() == {"damping": 3, "lr": 0.5}


def test_misuse_is_named():
    with pytest.raises(RuntimeError, match=r"SGD.update: call setup\(model\) first"):
        optimizers.SGD().update()
    with pytest.raises(TypeError, match="must return a Variable, got float"):
        optimizers.SGD().setup(Bowl()).update(float)
    with pytest.raises(TypeError, match=r"Adam: alpha must be a number, .* setup\(model\)"):
        optimizers.Adam(Bowl().params())
    forgetful = Chain()
    forgetful.layer = L.Linear(2, 2)
    with pytest.warns(UserWarning, match=r"assign Chain.layer inside `with self.init_scope"):
        optimizers.SGD().setup(forgetful)


@pytest.mark.parametrize(("dtype", "atol"), [("f2", 4e-3), ("f4", 1e-6), ("f8", 1e-12)])
@pytest.mark.parametrize("case", optimizer_numbers.CASES)
def test_every_optimizer_and_hook_gives_chainers_numbers(case, dtype, atol):
    expected = json.loads(optimizer_numbers.NUMBERS.read_text())[case]
    actual = optimizer_numbers.moves(chainerlite, case, dtype)
    np.testing.assert_allclose(actual, expected, rtol=atol, atol=atol)


def resumed(make, steps):
    """Returns the weights after six updates, with a save and a load after the first ``steps``."""
    first, second = make(), make()
    for _ in range(steps):
        first.update(first.target)
    for source, target in (first.target, second.target), (first, second):
        serializers.save_npz(file := io.BytesIO(), source)
        serializers.load_npz(file, target, refuse_unused=True)
    for _ in range(6 - steps):
        second.update(second.target)
    return second.target.w.array.tolist()


@pytest.mark.parametrize("name", optimizer_numbers.ALL_NAMES)
def test_every_optimizer_resumes_exactly(name):
    def make():
        return getattr(optimizers, name)().setup(Bowl())

    assert resumed(make, 0) == resumed(make, 3) != START.tolist()


def test_a_parameter_can_have_a_rule_of_another_kind():
    model = Chain(a=Bowl(), b=Bowl())
    optimizer = optimizers.SGD(0.5).setup(model)
    model.b.w.update_rule = optimizers.AdaGradRule(lr=0.25)
    optimizer.update(lambda: model.a() + model.b())
    assert [link.w.array[0] for link in model.children()] == [0.5, 0.75]
    assert (
        optimizers.AdamRule(None, 0.3).hyperparam.get_dict()
        == optimizers.Adam(0.3).hyperparam.get_dict()
    )


def test_in_float32_small_steps_of_a_float16_parameter_add_up():
    def make():
        return optimizers.MomentumSGD(1e-4, 0.1).setup(Bowl("f2"))

    for steps in range(6):
        assert resumed(make, steps) == (START * 0.99935).astype("f2").tolist()
    (optimizer := make()).update(optimizer.target)
    optimizer.target.w.array[0] = 8
    optimizer.update(optimizer.target)
    assert optimizer.target.w.array[0] == 8


def test_a_dynamic_loss_scale_backs_off_from_an_overflow():
    optimizer = optimizers.SGD(2**-10).setup(model := Bowl("f2"))
    optimizer.loss_scaling(interval=2)
    model.w.array *= 64
    with (
        np.errstate(over="ignore", invalid="ignore"),
        pytest.warns(UserWarning, match="/w is not finite"),
    ):
        safe = [optimizer.update(model) or optimizer.is_safe_to_update() for _ in range(12)]
    assert safe == [True] * 10 + [False, True]
    assert (optimizer._loss_scale, np.isfinite(model.w.array).all()) == (512 * 2**0.5, True)


def test_a_link_that_overrides_params_decides_what_is_cleared_and_updated():
    class Hiding(Bowl):
        def params(self, include_uninit=True):
            return iter(())

    model = Chain(shown=Bowl(), hidden=Hiding())
    optimizer = optimizers.SGD().setup(model)
    model.hidden.w.update_rule = optimizer.create_update_rule()
    model.hidden.w.grad = np.ones_like(model.hidden.w.array)
    optimizer.update(model.shown)
    assert model.hidden.w.grad is not None
    np.testing.assert_array_equal(model.hidden.w.array, START)
    assert (model.shown.w.array != START).any()


@pytest.mark.parametrize("kind", [optimizers.SGD, optimizers.MomentumSGD, optimizers.Adam])
def test_a_strided_array_that_replaces_a_parameter_takes_the_same_steps(kind):
    plain, strided = L.Linear(4, 3, initialW=1), L.Linear(4, 3, initialW=1)
    for link in plain, strided:
        optimizer = kind().setup(link)
        for step in range(3):
            if link is strided and step == 1:
                link.W.array = np.asfortranarray(link.W.array)
            link.cleargrads()
            link.W.grad = np.arange(12, dtype=np.float32).reshape(3, 4)
            optimizer.update()
    np.testing.assert_allclose(strided.W.array, plain.W.array, rtol=1e-6)


def test_a_dynamic_loss_scale_resumes():
    def make():
        (optimizer := optimizers.SGD(0.1).setup(Bowl())).loss_scaling(interval=2)
        return optimizer

    first, second = make(), make()
    first.update(first.target)
    first.update(first.target)
    first.target.w.grad = np.full(3, np.inf, np.float32)
    with pytest.warns(UserWarning, match="not finite"):
        first.update()
    serializers.save_npz(file := io.BytesIO(), first)
    serializers.load_npz(file, second)
    second.update(second.target)
    assert second._loss_scale == 2 * 2**0.5


def test_msvag_resumes_from_the_entries_that_chainer_saves():
    first, second = (optimizers.MSVAG().setup(Bowl("f8")) for _ in range(2))
    for _ in range(3):
        first.update(first.target)
    entries = {k: v for k, v in serializers.serialize(first).items() if "_lite" not in k}
    serializers.save_npz(file := io.BytesIO(), entries)
    serializers.load_npz(file, second)
    second.target.copyparams(first.target)
    for optimizer in first, second:
        optimizer.update(optimizer.target)
    np.testing.assert_allclose(second.target.w.array, first.target.w.array, rtol=1e-12)


@pytest.mark.parametrize("name", optimizer_numbers.ALL_NAMES)
def test_a_file_from_before_the_first_update_takes_an_optimizer_back_there(name):
    fresh, used = (getattr(optimizers, name)().setup(Bowl()) for _ in range(2))
    serializers.save_npz(file := io.BytesIO(), used)
    used.update(used.target)
    serializers.load_npz(file, used)
    used.target.copyparams(fresh.target)
    for optimizer in (fresh, used) * 2:
        optimizer.update(optimizer.target)
    assert used.target.w.array.tolist() == fresh.target.w.array.tolist()


@pytest.mark.parametrize("options", [{"strict": False}, {"ignore_names": "w/v"}])
def test_state_that_a_load_is_told_to_leave_stays(options):
    optimizer = optimizers.MomentumSGD(1).setup(Bowl())
    serializers.save_npz(file := io.BytesIO(), optimizer)
    optimizer.update(optimizer.target)
    serializers.load_npz(file, optimizer, **options)
    assert optimizer.target.w.update_rule.state["v"].tolist() == (-START).tolist()


def test_a_gradient_that_turns_nan_later_is_not_blamed_on_cleargrads():
    optimizer = optimizers.SGD().setup(model := Bowl())
    optimizer.update(model)
    model.w.grad[...] = np.nan
    optimizer.update()
    assert np.isnan(model.w.array).all()


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_hook_of_a_rule_sees_the_gradient_without_the_loss_scale(dtype):
    optimizer, seen = optimizers.SGD().setup(model := Bowl(dtype)), []
    optimizer.use_fp32_update()
    model.w.update_rule.add_hook(lambda rule, param: seen.append(param.grad.copy()), "see", "pre")
    model.cleargrads()
    model().backward(loss_scale=8)
    model.w.update()
    assert seen[0].dtype == np.float32
    assert seen[0].tolist() == START.tolist()


def test_state_that_a_rule_makes_as_it_goes_is_loaded_and_saved_again():
    class Rule(chainerlite.UpdateRule):
        def update_core(self, param):
            self.state["m"] = self.state.get("m", 0) + param.grad
            param.array -= self.state["m"]

    class Summing(chainerlite.GradientMethod):
        def create_update_rule(self):
            return Rule(self.hyperparam)

    model = chainerlite.links.Linear(1, 1, initialW=0)
    for step in range(3):
        optimizer = Summing().setup(model)
        if step:
            chainerlite.serializers.load_npz("optimizer", optimizer, refuse_unused=True)
        optimizer.update(model, np.ones((1, 1), np.float32))
        chainerlite.serializers.save_npz("optimizer", optimizer)
    assert model.W.item() == -(1 + 2 + 3)
