"""Graphs that span devices, and hooks and links with arrays of their own on a GPU."""

import copy

import numpy as np
import pytest

import chainerlite
from chainerlite import (
    Variable,
    function_hooks,
    functions as F,
    gradient_check,
    link_hooks,
    links as L,
)

CPU = chainerlite.get_device(-1)
X = np.sin(np.arange(12, dtype=np.float32)).reshape(4, 3)


def split_model(devices, recording):
    """Runs a model in two interleaved branches, and returns its gradients after two passes."""
    np.random.seed(0)
    first, second, last = devices
    a, b = L.Linear(3, 3).to_device(first), L.Linear(3, 3).to_device(second)
    a.cleargrads(), b.cleargrads()
    x = Variable(first.send(X))
    for _ in range(2):
        left, right = F.tanh(a(x)), F.tanh(b(F.copy(x, second)))
        left, right = a(left + F.copy(right, first)), b(right * F.copy(left, second))
        loss = F.sum(F.copy(left, last) * F.copy(right.T, last).T)
        loss.backward(retain_grad=True, enable_double_backprop=recording)
    (gx,) = chainerlite.grad([loss], [x], enable_double_backprop=True)
    F.sum(gx * gx).backward()
    variables = [x, left, right, *a.params(), *b.params()]
    assert all(v.device.is_array_supported(v.grad) for v in variables)
    return [v.grad for v in variables]


@pytest.mark.parametrize("recording", [False, True])
def test_gradients_come_back_across_devices(gpu, recording):
    expected, zero = split_model([CPU] * 3, recording), chainerlite.get_device(0)
    for devices in (zero, gpu, CPU), (gpu, CPU, zero), (CPU, gpu, gpu):
        for actual, wanted in zip(split_model(devices, recording), expected, strict=True):
            gradient_check.assert_allclose(actual, wanted, atol=1e-4)


def test_backward_from_roots_on_several_devices(gpu):
    xs = [Variable(device.send(X)) for device in (CPU, chainerlite.get_device(0), gpu)]
    for gx in chainerlite.grad([x * x for x in xs], xs):
        gradient_check.assert_allclose(gx, 2 * X)


@pytest.mark.parametrize("size", [3, None])
def test_hooks_normalise_as_on_the_host_without_waiting(gpu, no_waiting, size):
    results = []
    for device in CPU, gpu:
        np.random.seed(0)
        link = L.Linear(size, 2).add_hook(link_hooks.WeightStandardization())
        link.add_hook(link_hooks.SpectralNormalization(use_gamma=True)).to_device(device)
        link(x := device.send(X))
        link.cleargrads()
        with no_waiting():
            F.sum(F.sin(F.forget(link, x))).backward()
        results.append([link.W.grad, link.gamma.grad, link.W_u, copy.deepcopy(link)(x)])
    for expected, actual in zip(*results, strict=True):
        gradient_check.assert_allclose(actual, expected, atol=1e-4)


def test_timers_and_printing(gpu):
    link, x = L.Linear(3, 2).to_device(gpu), Variable(gpu.send(X))
    with function_hooks.TimerHook() as functions, link_hooks.TimerHook() as links:
        link(x)
    assert links.total_time() > functions.total_time() > 0
    assert x.debug_print().splitlines()[3:] == Variable(X).debug_print().splitlines()[3:]


def test_a_link_moves_arrays_of_its_own_through_the_visitor(gpu):
    class Table(chainerlite.Link):
        def __init__(self):
            super().__init__()
            self.table, self.helper = X, chainerlite.ChainList(L.Linear(1, 1))

        def device_resident_accept(self, visitor):
            super().device_resident_accept(visitor)
            self.table = visitor.visit_array(self.table)
            self.helper.device_resident_accept(visitor)

    model = chainerlite.Chain(own=Table())
    for device in gpu, CPU:
        own = model.to_device(device).own
        assert device.is_array_supported(own.table)
        assert own.device == own.helper[0].W.device == device
        assert (own._cpu, own._device_id) == ((True, None) if device == CPU else (False, int(gpu)))
