"""Moving arrays, Variables and links, and the rest of ``backends.cuda``."""

import copy
import pickle

import numpy as np
import pytest

import chainerlite
from chainerlite import (
    Variable,
    backend,
    cuda,
    dataset,
    functions as F,
    gradient_check,
    links as L,
    optimizers,
    serializers,
)

X = np.arange(6, dtype=np.float32).reshape(2, 3)
CPU = backend.CpuDevice()


def where(*arrays):
    return {backend.get_device_from_array(array) for array in arrays}


class Model(chainerlite.Chain):
    """It has every kind of array that a link can hold."""

    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.lazy = L.Linear(4)
            self.norm = L.BatchNormalization(axis=0)
            self.lstm = L.LSTM(2)
            self.gru = L.GRU(2, 2)
            self.shift = Shift()

    def forward(self, x):
        return F.sum(self.shift(self.gru(self.lstm(self.norm(self.lazy(x))))))

    def arrays(self):
        state = self.norm.avg_var, self.lstm.c, self.lstm.h, self.gru.h, self.shift.amount
        return [*self.params(), *(param.grad for param in self.params()), *state]


class Shift(chainerlite.Link):
    """It moves an array of its own, as older code does."""

    amount = np.ones(2, np.float32)

    def forward(self, x):
        return x + self.amount

    def to_gpu(self, device=None):
        super().to_gpu(device)
        self.amount = cuda.to_gpu(self.amount, device)

    def to_cpu(self):
        super().to_cpu()
        self.amount = cuda.to_cpu(self.amount)


def test_the_ways_to_name_a_gpu(gpu):
    number = gpu.device.id
    for spec in number, np.int64(number), str(number), f"@cupy:{number}", cuda.Device(number):
        assert chainerlite.get_device(spec) == gpu != CPU
    assert (gpu.name, gpu.xp, cuda.available) == (f"@cupy:{number}", cuda.cupy, True)
    assert pickle.loads(pickle.dumps(gpu)) == gpu
    with pytest.raises(RuntimeError, match=f"needs GPU {number + 1}, and CuPy found {number + 1}"):
        chainerlite.get_device(number + 1)
    with pytest.raises(ValueError, match="to_gpu: needs a GPU, numbered from 0, got -1"):
        Variable(X).to_gpu(-1)


def test_new_arrays_go_to_the_device_in_use(gpu):
    with chainerlite.using_device(gpu):
        assert where(gpu.xp.zeros(1), cuda.to_gpu(X)) == {gpu}
    assert cuda.to_gpu(X).device.id == 0
    gpu.use()
    assert L.Linear(1).to_gpu().device == gpu


def test_arrays_go_there_and_back(gpu):
    a, b, nothing, scalar = cuda.to_gpu([X, X, None, np.float32(2)], int(gpu))
    assert a is b is gpu.send(a) and nothing is None and isinstance(scalar, cuda.ndarray)
    assert cuda.get_device_from_array(X, a) == cuda.get_device(None, a) == gpu.device
    assert cuda.get_array_module(X, Variable(a)) is gpu.xp
    twin, first = cuda.copy(a), cuda.copy(a, out_device=0)
    backend.copyto(a, X * 2)
    assert (twin.device.id, first.device.id) == (int(gpu), 0)
    np.testing.assert_array_equal(cuda.to_cpu([twin, first, a]), [X, X, X * 2])


def test_a_variable_moves_with_its_gradient(gpu):
    x = Variable(X, grad=X + 1)
    x.to_gpu(gpu)
    assert (x.device, x.xp, where(x.array, x.grad)) == (gpu, gpu.xp, {gpu})
    assert repr(x) == repr(Variable(X))
    with pytest.raises(TypeError, match=f"grad: needs an array on {gpu}, got one on @numpy"):
        x.grad = X
    x.addgrad(Variable(X, grad=X))
    x.to_cpu()
    np.testing.assert_array_equal([x.array, x.grad], [X, 2 * X + 1])


@pytest.mark.parametrize("before", [0, 1], ids=["lazy", "initialized"])
def test_a_model_trains_as_on_the_host_however_often_it_moves(gpu, before):
    def train(devices):
        np.random.seed(0)
        model = Model()
        optimizer = optimizers.Adam(0.01, eps=0.01).setup(model)
        for device in devices:
            assert model.to_device(device) is model
            optimizer.update(model, device.send(X))
            model.lstm.h.unchain(), model.lstm.c.unchain(), model.gru.h.unchain()
            state = model.lazy.W.update_rule.state.values()
            assert where(*model.arrays(), *state) == {device} == {model.device, model.shift.device}
        return [param.array for param in model.params()]

    route = [CPU] * before + [gpu, chainerlite.get_device(0), CPU, gpu]
    for actual, expected in zip(train(route), train([CPU] * len(route)), strict=True):
        gradient_check.assert_allclose(actual, expected)


def test_a_shared_copy_moves_alone(gpu):
    model = L.Linear(3, 2)
    twin = model.copy().to_gpu(gpu)
    assert (model.W.device, twin.W.device) == (CPU, gpu)
    model.W.array = model.W.array + 1
    twin.copyparams(model)
    gradient_check.assert_allclose(twin.W, model.W)
    for other in twin.copy(), twin.copy("init"), copy.deepcopy(twin):
        assert other(gpu.send(X)).device == other.device == gpu


@pytest.mark.cuda
def test_to_gpu_leaves_a_link_that_is_on_another(stand_in):
    model = chainerlite.ChainList(L.Linear(1, 1), L.Linear(1, 1).to_gpu(1))
    with pytest.warns(RuntimeWarning, match="a link stays on @cupy:1"):
        model.to_gpu(0)
    assert [int(link.W.device) for link in model] == [0, 1]
    with pytest.raises(TypeError, match=r"a \+ b: .* one device, got @cupy:0, @cupy:1"):
        model[0].W + model[1].W


def test_files_load_on_either_device(gpu):
    source = Model().to_gpu(gpu)
    optimizer = optimizers.MomentumSGD().setup(source)
    optimizer.update(source, gpu.send(X))
    serializers.save_npz("model", source)
    serializers.save_npz("optimizer", optimizer)
    results = []
    for device in CPU, gpu:
        model = Model().to_device(device)
        optimizer = optimizers.MomentumSGD().setup(model)
        serializers.load_npz("model", model)
        serializers.load_npz("optimizer", optimizer)
        optimizer.update(model, device.send(X))
        assert where(*model.arrays()) == {device}
        results.append(model.lstm.upward.W)
    gradient_check.assert_allclose(*results)


def test_a_host_batch_for_a_model_on_a_gpu_gets_the_cure(gpu):
    with pytest.raises(TypeError, match=r"linear: .* got @numpy, @cupy:\d.*device\.send"):
        L.Linear(2).to_gpu(gpu)(X)
    with pytest.raises(TypeError, match="get_item: needs all inputs on one device"):
        Variable(X)[gpu.send(np.array([0]))]


def test_examples_are_stacked_on_either_side(gpu):
    for example in X, gpu.send(X):
        (stacked,) = dataset.concat_examples([(example,), (example[:1],)], int(gpu), padding=-1)
        assert (where(stacked), stacked.get()[1, 1].tolist()) == ({gpu}, [-1] * 3)


@pytest.mark.parametrize(
    "function", [F.softmax_cross_entropy, F.select_item, lambda x, t: F.embed_id(t, x)]
)
@pytest.mark.parametrize("label", [3, -2])
def test_a_bad_label_gives_nan_and_in_debug_mode_an_error(gpu, no_waiting, function, label):
    x, t = gpu.send([X, np.array([0, label], np.int32)])
    with no_waiting():
        y = function(x, t)
    assert np.isnan(y.array.get()).any()
    with chainerlite.using_config("debug", True), pytest.raises(ValueError, match=f"got {label}"):
        function(x, t)


def test_settings_and_lengths_may_be_scalar_arrays(gpu):
    param = chainerlite.Parameter(gpu.send(X), name="p")
    param.grad = gpu.send(X)
    for lr in np.array(0.25), gpu.send(np.float32(0.25)):
        optimizers.SGD(lr).create_update_rule().update(param)
    packed = F.pack_padded_sequence(param, list(gpu.send(np.array([2, 1, 0]))))
    assert packed.data.array.get().tolist() == [0, 0.5, 1.5]


def test_noise_is_drawn_on_the_device(gpu, no_waiting):
    x = gpu.send(np.ones(10_000, np.float32))
    with no_waiting():
        dropped, noisy = F.dropout(x, 0.25), F.gaussian(x, x)
    assert (dropped.dtype, noisy.dtype, where(dropped, noisy)) == ("f", "f", {gpu})
    assert (dropped.array.get() == 0).mean() == pytest.approx(0.25, abs=0.03)
    assert noisy.array.get().var() == pytest.approx(np.e, rel=0.1)


def test_users_write_kernels_and_check_their_gradients(gpu):
    class Energy(chainerlite.Function):
        def forward_gpu(self, inputs):
            return (cuda.reduce("T x", "T y", "x * x", "a + b", "y = a", "0", "energy")(*inputs),)

        def backward_gpu(self, inputs, grads):
            return (slope()(*inputs, *grads),)

    def slope():
        return cuda.elementwise("T x, T gy", "T gx", "gx = 2 * x * gy", "energy_slope")

    assert slope() is slope()
    assert Energy()(gpu.send(X)).item() == 55
    gradient_check.check_backward(Energy(), *gpu.send([X.astype("d"), np.array(0.5)]))
    gradient_check.check_double_backward(F.tanh, *gpu.send([X.astype("d") / 9] * 3))
