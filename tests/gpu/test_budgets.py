"""What ops and runs ask of the real CuPy: ``pytest -m null``, in a process of its own."""

import types
from pathlib import Path

import numpy as np
import pytest

import chainerlite
from chainerlite import Variable, functions as F, links as L, optimizer_hooks, optimizers, training
from tests.functions.running import each_dtype, each_row, run

pytestmark = pytest.mark.null


@pytest.fixture(autouse=True)
def null():
    from tests.gpu.offline import null_device

    return null_device


def second_run(null, function):
    function()
    with null.counting() as counts:
        function()
    return counts


def empty(*shape, dtype="f"):
    return chainerlite.cuda.cupy.empty(shape, dtype)


def images(dtype="f", shape=(64, 56, 56, 64)):
    return empty(*shape, dtype=dtype).transpose(0, 3, 1, 2)


def both_ways(function, *arrays):
    def compute():
        xs = [Variable(x) if x.dtype.kind == "f" else x for x in arrays]
        y = function(*xs)
        y.grad = y.xp.empty_like(y.array)
        y.backward()

    return compute


def convolution(groups=1):
    return lambda x, W: F.convolution_2d(x, W, pad=W.shape[2] // 2, groups=groups)


# The most launches, forward and backward. An image's gradient takes one, to become C-contiguous.
BUDGETS = {
    "batch normalization": (7, F.batch_normalization, images, (64,), (64,)),
    "group normalization": (9, lambda x, *w: F.group_normalization(x, 8, *w), images, (64,), (64,)),
    "layer normalization": (6, F.layer_normalization, (4096, 512), (512,), (512,)),
    "relu": (3, F.relu, images),
    "gelu": (2, F.gelu, (4096, 512)),
    "erf": (2, F.erf, (4096, 512)),
    "softmax": (4, F.softmax, (4096, 512)),
    "dropout": (3, F.dropout, (4096, 512)),
    "max pooling": (3, lambda x: F.max_pooling_2d(x, 3, 2), images),
    "average pooling": (3, lambda x: F.average_pooling_2d(x, 3, 2), images),
    "cross entropy": (6, lambda x: F.softmax_cross_entropy(x, empty(64, dtype="i")), (64, 1000)),
    "3 by 3 convolution": (10, convolution(), images, (64, 64, 3, 3)),
    "1 by 1 convolution": (4, convolution(), images, (256, 64, 1, 1)),
    "depthwise convolution": (5, convolution(64), images, (64, 1, 3, 3)),
    "linear": (6, F.linear, (4096, 512), (2048, 512), (2048,)),
}


@pytest.mark.parametrize("name", BUDGETS)
def test_a_common_op_takes_few_launches(null, name):
    budget, function, *inputs = BUDGETS[name]
    arrays = [each() if callable(each) else empty(*each) for each in inputs]
    counts = second_run(null, both_ways(function, *arrays))
    assert counts.launches <= budget and not counts.waits, counts.kernels


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.batch_normalization(x, empty(64), empty(64)),
        lambda x: F.mean(x, (0, 2, 3)),
        F.sum,
    ],
)
def test_the_pass_of_a_reduction_over_its_input_fills_the_device(null, function):
    assert second_run(null, lambda: function(images())).kernels[0][1] >= 132


def test_images_stay_channels_last(null):
    x = images()
    h = F.dropout(F.gelu(F.relu(x) + F.relu(x) * 2))
    for y in h, F.batch_normalization(h, empty(64), empty(64)), F.max_pooling_2d(h, 3, 1, 1):
        assert y.array.strides == x.strides


@pytest.mark.parametrize("ksize", [1, 3])
def test_float16_reaches_cublas_as_it_is(null, ksize):
    compute = both_ways(convolution(), images("e"), empty(64, 64, ksize, ksize, dtype="e"))
    counts = second_run(null, compute)
    assert [name for name, _ in counts.calls] == ["gemmEx"] * 3
    assert not [name for name, _ in counts.kernels if "float32" in name]


@pytest.mark.parametrize(
    ("gibibytes", "function", "shapes"),
    [
        (0.4, lambda x: F.max_pooling_2d(x, 13, 1, 6), [(64, 512, 20, 20)]),
        (0.4, lambda x: F.average_pooling_2d(x, 13, 1, 6), [(64, 512, 20, 20)]),
        (7, convolution(), [(1, 64, 2048, 2048), (64, 64, 3, 3)]),
        (12, lambda x, W: F.convolution_3d(x, W, pad=1), [(1, 64, *[192] * 3), (64, 64, 3, 3, 3)]),
    ],
)
def test_scratch_memory_is_bounded(null, gibibytes, function, shapes):
    compute = both_ways(function, *[empty(*shape) for shape in shapes])
    with null.cupy.cuda.using_allocator((pool := null.cupy.cuda.MemoryPool()).malloc):
        compute()
    assert 0 < pool.total_bytes() < gibibytes * 2**30


def with_hooks(optimizer, model):
    optimizer.setup(model).add_hook(optimizer_hooks.WeightDecay(1e-4))
    optimizer.add_hook(optimizer_hooks.GradientClipping(5))
    return optimizer


def test_a_step_of_resnet_50(null):
    model = L.ResNet50Layers(None).to_device(0)
    x, t = empty(64, 3, 224, 224), empty(64, dtype="i")
    optimizer = with_hooks(optimizers.MomentumSGD(), model)

    def loss():
        return F.softmax_cross_entropy(model(x, layers=["fc6"])["fc6"], t)

    counts = second_run(null, lambda: optimizer.update(loss))
    assert counts.launches <= 780 and not counts.waits


@pytest.mark.parametrize("kind", [optimizers.SGD, optimizers.Adam, optimizers.RMSprop])
@pytest.mark.parametrize("scale", [None, 128])
def test_the_launches_of_an_update_do_not_grow_with_the_model(null, monkeypatch, kind, scale):
    finite = types.SimpleNamespace(isfinite=lambda norm: float(norm) is not None)
    monkeypatch.setattr("chainerlite.optimizer._optimizer.math", finite)  # no value is computed

    def counted(depth):
        model = L.Classifier(chainerlite.Sequential(L.Linear(9, 9)).repeat(depth)).to_device(0)
        optimizer = with_hooks(kind(), model)
        optimizer.loss_scaling(scale=scale)
        for _ in range(2):
            model.cleargrads()
            model(empty(4, 9), empty(4, dtype="i")).backward(loss_scale=128)
            with null.counting() as counts:
                optimizer.update()
        return counts.launches, counts.waits

    (launches, waits) = few = counted(2)
    assert counted(20) == few
    assert launches <= 12 and waits == (scale is None)


def test_a_trainer_waits_only_when_it_logs(null):
    def counted(iterations):
        layers = L.Convolution2D(3, 8, 3), L.BatchNormalization(8), F.relu, F.dropout, L.Linear(10)
        model = L.Classifier(chainerlite.Sequential(*layers))
        examples = [(np.zeros((3, 32, 32), "f"), np.int32(0))] * 64
        batches = chainerlite.iterators.SerialIterator(examples, 16)
        updater = training.StandardUpdater(batches, optimizers.Adam().setup(model), device=0)
        trainer = training.Trainer(updater, (iterations, "iteration"), out=str(iterations))
        trainer.extend(training.extensions.LogReport(trigger=(iterations, "iteration")))
        with null.counting() as counts:
            trainer.run()
        return counts

    short, long = counted(10), counted(20)
    assert long.waits == short.waits
    assert (long.launches - short.launches) / 10 <= 60


IN_OTHER_LIBRARIES = "batch_det cholesky decorrelated_batch_normalization fft ifft".split()


@each_row
@each_dtype
def test_cupy_takes_every_row_and_gives_the_hosts_shapes(null, row, dtype):
    if row.waits or row.name in IN_OTHER_LIBRARIES:
        pytest.skip("it needs values, or the library of cuSOLVER or cuFFT")
    arrays = row.arrays(dtype)
    sent = chainerlite.get_device(0).send(arrays)
    with null.counting() as counts:
        actual = run(row, sent)
    for found, expected in zip(actual, run(row, arrays), strict=True):
        assert [(y.shape, y.dtype) for y in found] == [(y.shape, y.dtype) for y in expected]
    assert not counts.waits


def test_the_benchmarks_table_for_a_gpu_runs_without_waiting(null, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import compare
    import workloads_chainer as workloads

    workloads.prepare("chainerlite", 0)
    for name in compare.rows_of("gpu"):
        counts = second_run(null, workloads.workloads()[name]().run)
        assert counts.launches and not counts.waits, name


def test_chainers_ways_to_kernels_are_cupys(null):
    cuda, source = chainerlite.cuda, 'extern "C" __global__ void idle() {}'
    assert cuda.raw(source, "idle") is cuda.raw(source, "idle")
    assert cuda.cupyx.__name__ == "cupyx"
    assert type(cuda.fuse()(abs)) is type(null.cupy.fuse()(abs))


def test_the_memory_hook_counts_on_cupy(capsys):
    x = Variable(empty(1024))
    with chainerlite.function_hooks.CupyMemoryProfileHook() as hook:
        F.exp(x)
    assert hook.total_used_bytes() == hook.summary()["Exp"]["used_bytes"] == 4096
    hook.print_report()
    assert "4.00KB" in capsys.readouterr().out
