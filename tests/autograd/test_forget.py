"""F.forget gives the gradients of the plain call, and keeps less."""

import weakref

import numpy as np
import pytest

from chainerlite import (
    Sequential,
    Variable,
    functions as F,
    grad,
    links as L,
    optimizers,
    using_config,
)

X = np.sin(np.arange(12, dtype=np.float32)).reshape(4, 3)


def both_ways(run):
    """Checks that ``run(model, call)`` leaves the same behind with and without forget."""
    results = []
    for forgetting in False, True:
        np.random.seed(0)
        model = Sequential(L.Linear(3, 3), L.BatchNormalization(3), F.tanh)
        model.cleargrads()
        extra = run(model, (lambda x, f=model: F.forget(f, x)) if forgetting else model)
        values = [array for param in model.params() for array in (param.array, param.grad)]
        results.append([*values, model[1].avg_mean, extra])
    for expected, actual in zip(*results, strict=True):
        assert (actual is None) == (expected is None)
        if expected is not None:
            np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("wrap", [np.array, Variable, lambda x: Variable(x, requires_grad=False)])
def test_parameters_get_their_gradients_and_a_batch_counts_once(train, wrap):
    def run(model, call):
        with using_config("train", train):
            loss = F.sum(call(call(wrap(X))) * X)
        loss.backward()

    both_ways(run)


def test_a_loss_scale_reaches_the_parameters_inside():
    def run(model, call):
        optimizer = optimizers.SGD(0.1).setup(model)
        optimizer.set_loss_scale(8)
        optimizer.update(lambda: F.sum(call(X) * X))

    both_ways(run)


def test_a_gradient_penalty_goes_through():
    def run(model, call):
        x = Variable(X)
        (gx,) = grad([F.sum(call(x * 2) * X)], [x], enable_double_backprop=True)
        F.sum(gx * gx).backward()
        return x.grad

    both_ways(run)


def test_what_lies_between_is_freed():
    between = []

    def block(x):
        between.append(weakref.ref((h := F.exp(x)).array))
        return h * h

    y = F.forget(block, x := Variable(np.zeros(1)))
    assert [reference() for reference in between] == [None]
    y.backward()
    assert (len(between), x.grad) == (2, 2)


NOISES = {
    "dropout": F.dropout,
    "gaussian": lambda h: F.gaussian(h, h),
    "gumbel_softmax": F.gumbel_softmax,
    "numpy": lambda h: h * np.random.rand(*h.shape),
    "nested": lambda h: F.forget(F.dropout, F.dropout(h)),
}


@pytest.mark.parametrize("noise", NOISES)
def test_the_second_run_has_the_draws_and_the_mode_of_the_first(noise):
    def run(model, call):
        model.append(NOISES[noise])
        loss = F.sum(F.square(call(X) + call(X)))
        np.random.rand()
        with using_config("train", False):
            loss.backward()
        return np.random.rand()

    both_ways(run)


def test_a_layer_that_is_initialized_in_the_first_run_does_not_shift_the_draws():
    def run(model, call):
        model.extend([L.Linear(5), F.dropout])
        loss = F.sum(call(X))
        model.cleargrads()
        loss.backward()

    both_ways(run)


def test_a_link_that_goes_on_from_its_own_state_is_refused():
    lstm = L.LSTM(3, 2)
    lstm(X)
    with pytest.raises(RuntimeError, match="forget"):
        F.sum(F.forget(lstm, X)).backward()
