"""Trainers, the examples, the benchmark and the guide, on a GPU."""

import doctest
import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import chainerlite
from chainerlite import (
    datasets,
    functions as F,
    iterators,
    links as L,
    optimizer_hooks,
    optimizers,
    serializers,
    training,
)
from chainerlite.training import extensions
from tests.data import optimizer_numbers
from tests.training.trainers import parallel

ROOT = Path(__file__).parents[2]


def image_task():
    x = np.random.randn(24, 2, 6, 6).astype(np.float32)
    layers = L.Convolution2D(4, 3, pad=1, nobias=True), L.BatchNormalization(4), F.relu
    model = chainerlite.Sequential(*layers, lambda h: F.max_pooling_2d(h, 2), L.Linear(2))
    examples = datasets.TupleDataset(x, (x.mean((1, 2, 3)) > 0).astype(np.int32))
    return model, examples, chainerlite.dataset.concat_examples


def sequence_task():
    class Reader(chainerlite.ChainList):
        def forward(self, xs):
            embed, lstm, gru, scores = self
            ys = lstm(None, None, [embed(x) for x in xs])[2]
            return scores(gru(None, ys)[0][0])

    @chainerlite.dataset.converter()
    def convert(batch, device):
        return device.send(batch), device.send(np.array([x[0] % 2 for x in batch]))

    layers = L.EmbedID(5, 3), L.NStepBiLSTM(2, 3, 2, 0), L.NStepGRU(1, 4, 3, 0), L.Linear(3, 2)
    return Reader(*layers), [np.random.randint(5, size=1 + i % 4) for i in range(24)], convert


def trainer_on(device, task, make_optimizer):
    np.random.seed(0)
    predictor, examples, converter = task()
    model = L.Classifier(predictor)
    train, test = (iterators.SerialIterator(examples, 6, each, False) for each in (True, False))
    updater = training.StandardUpdater(train, make_optimizer().setup(model), converter, device)
    trainer = training.Trainer(updater, (2, "epoch"))
    trainer.extend(extensions.Evaluator(test, model, converter, device))
    trainer.extend(extensions.LogReport())
    return trainer


@pytest.mark.parametrize("task", [image_task, sequence_task])
@pytest.mark.parametrize(
    "make_optimizer", [optimizers.SGD, optimizers.MomentumSGD, lambda: optimizers.Adam(eps=1e-3)]
)
def test_a_trainer_logs_what_it_logs_on_the_host(gpu, task, make_optimizer):
    logs = []
    for device in gpu, -1:
        trainer = trainer_on(device, task, make_optimizer)
        trainer.run()
        assert trainer.updater.get_optimizer("main").target.device == device
        logs.append([{**row, "elapsed_time": 0} for row in trainer.get_extension("LogReport").log])
    assert logs[0] == [pytest.approx(row, rel=1e-4) for row in logs[1]]


@pytest.mark.cuda
@pytest.mark.parametrize("task", [image_task, sequence_task])
def test_an_iteration_waits_only_when_an_extension_reads_a_value(stand_in, task):
    trainer, waits = trainer_on(1, task, optimizers.Adam), []
    optimizer = trainer.updater.get_optimizer("main")
    for hook in optimizer_hooks.GradientClipping(1), optimizer_hooks.GradientLARS():
        optimizer.add_hook(hook)
    trainer.extend(extensions.ProgressBar(update_interval=1))
    trainer.extend(lambda trainer: waits.append(stand_in.counts.pop("waits", 0)), priority=0)
    trainer.run()
    assert waits == [0, 0, 0, 6] * 2  # loss and accuracy: once for the log, twice to evaluate


@pytest.mark.cuda
def test_an_update_is_one_launch_for_all_the_parameters(stand_in):
    for name in sorted({*optimizer_numbers.ALL_NAMES} - {"Lamb"}):
        optimizer = getattr(optimizers, name)()
        optimizer.setup(L.Linear(2, 2).to_gpu()).update()  # which also makes the state
        stand_in.counts.clear()
        optimizer.update()
        assert +stand_in.counts == {"calls": 1}


@pytest.mark.cuda
def test_lamb_takes_its_norms_without_waiting(stand_in):
    optimizer = optimizers.Lamb().setup(L.Linear(2, 2).to_gpu())
    stand_in.counts.clear()
    optimizer.update()
    assert set(+stand_in.counts) == {"calls"}


@pytest.mark.parametrize(
    "case", sorted({*optimizer_numbers.CASES, *optimizer_numbers.ALL_NAMES} - {"GradientNoise"})
)
def test_optimizers_and_hooks_move_as_on_the_host(gpu, case):
    moves = [optimizer_numbers.moves(chainerlite, case, "f", device) for device in (gpu, -1)]
    np.testing.assert_allclose(*moves, atol=1e-5)


@pytest.mark.parametrize("save", [serializers.save_npz, serializers.save_hdf5])
def test_a_watched_run_resumes_on_another_device(gpu, save):
    def make(device, out):
        trainer = trainer_on(device, image_task, optimizers.RMSprop)
        model, trainer.out = trainer.updater.get_optimizer("main").target, out
        trainer.extend(extensions.ParameterStatistics(model))
        trainer.extend(extensions.FailOnNonNumber())
        trainer.extend(extensions.MicroAverage("main/loss", "main/accuracy", "ratio"))
        trainer.extend(extensions.VariableStatisticsPlot(model, trigger=(9, "epoch")))
        saver = extensions.snapshot(save, autoload=True)
        trainer.extend(saver, trigger=(5, "iteration"), priority=400)
        trainer.run()
        return {**trainer.get_extension("LogReport").log[-1], "elapsed_time": 0}

    for first, second in (gpu, -1), (-1, gpu):
        assert make(first, str(first)) == pytest.approx(make(second, str(first)), 1e-3, 1e-5)


def noisy_task():
    model, examples, converter = image_task()
    model.insert(3, lambda h: F.dropout(F.gaussian(h, h * 0 - 4), 0.3))
    return model, examples, converter


def test_a_seed_repeats_a_run_and_a_snapshot_resumes_its_draws(gpu):
    def weights(out, seed=0):
        trainer = trainer_on(gpu, noisy_task, optimizers.SGD)
        optimizer, trainer.out = trainer.updater.get_optimizer("main"), out
        optimizer.add_hook(optimizer_hooks.GradientNoise(1e-4))
        trainer.extend(extensions.snapshot(autoload=True), trigger=(5, "iteration"))
        np.random.seed(seed)
        trainer.run()
        return optimizer.target.predictor[0].W.array.get().tobytes()

    unbroken = weights("first")
    assert weights("second") == unbroken != weights("third", seed=1)
    assert weights("first", seed=1) == unbroken  # from iteration 5 on


def test_forget_gives_its_second_run_the_same_draws(gpu):
    x = chainerlite.Variable(gpu.send(np.ones(200, np.float32)))
    F.sum(y := F.forget(F.dropout, x)).backward()
    assert set(y.array.get()) == {0, 2}
    np.testing.assert_array_equal(x.grad.get(), y.array.get())


def test_a_dynamic_loss_scale_skips_an_overflow_and_divides_the_rest(gpu):
    model = L.Linear(1, 1, False, 1).to_device(gpu)
    (optimizer := optimizers.SGD(1).setup(model)).loss_scaling()

    def step(x):
        optimizer.update(lambda: F.sum(model(gpu.send(np.float32([[x]])))))
        return model.W.item(), model.b.item()

    assert [step(1), step(2)] == [(0, -1), (-2, -2)]
    with pytest.warns(UserWarning, match="/W is not finite"):
        assert step(np.inf) == (-2, -2)


def test_a_rule_that_other_code_watches_sees_its_own_step_done(gpu):
    model, seen = L.Linear(1, 1, False, 1).to_device(gpu), []
    optimizer = optimizers.SGD(1).setup(model)
    model.W.update_rule.add_hook(lambda rule, W: seen.append(W.item()), "look", "post")
    optimizer.update(lambda: F.sum(model(gpu.send(np.float32([[3]])))))
    assert seen == [-2]


def test_a_float16_parameter_keeps_its_float32_copy_across_devices(gpu):
    with chainerlite.using_config("dtype", np.float16):
        model = L.Linear(1, 1, True, 1).to_device(gpu)
    optimizer = optimizers.SGD(1e-4).setup(model)
    optimizer.use_fp32_update()
    for device in gpu, gpu, -1, gpu:
        model.to_device(device)
        model.W.grad = model.device.send(np.ones((1, 1), np.float16))
        optimizer.update()
    assert model.W.item() == np.float16(0.9996)


def test_a_parallel_updater_trains_as_one_device_does(gpu):
    x = np.random.randn(40, 3).astype(np.float32)
    examples, weights = datasets.TupleDataset(x, x.argmax(1).astype(np.int32)), []
    for devices in {"main": gpu, "second": 0}, {"main": -1}:
        trainer, model = parallel(examples, devices, 6)
        trainer.run()
        weights.append(model.to_cpu().predictor.W.array)
    np.testing.assert_allclose(*weights, atol=1e-5)


@pytest.mark.parametrize(
    ("script", "options", "least"),
    [("train_digits.py", "--epoch 2", 0.9), ("train_sequences.py", "--epoch 1 --size 1500", 0.6)],
)
def test_the_examples_learn(gpu, monkeypatch, script, options, least):
    monkeypatch.setattr(
        sys, "argv", [script, "--device", str(gpu), "--out", "result", *options.split()]
    )
    runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
    assert json.loads(Path("result/log").read_text())[-1]["validation/main/accuracy"] > least


@pytest.mark.parametrize(
    "name", "tiny_ops mlp mlp_trainer lenet resnet lstm pack unpack infer_1".split()
)
def test_a_benchmark_workload_computes_what_it_does_on_the_host(gpu, monkeypatch, name):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import workloads_chainer as workloads

    checks = []
    for device in int(gpu), -1:
        np.random.seed(0)
        workloads.prepare("chainerlite", device)
        case = workloads.workloads()[name]()
        checks.append(case.check(case.run()))
    assert checks[0] == pytest.approx(checks[1], rel=2e-3)


def test_the_guide(gpu):
    results = doctest.testfile(str(ROOT / "docs/gpu.md"), module_relative=False)
    assert results.attempted and not results.failed


def test_attention_with_accumulation_and_averaged_weights_gives_the_hosts_numbers(gpu):
    x = np.random.randn(12, 4, 6).astype(np.float32)
    t = np.where(np.arange(12) % 5, x[:, 0].argmax(1), -1)
    batches = [(x[i : i + 3], t[i : i + 3]) for i in range(0, 12, 3)]

    def run(device):
        np.random.seed(0)
        layers = L.MultiHeadAttention(6, 2), L.RMSNormalization(), F.gelu, L.Linear(6)
        model = L.Classifier(chainerlite.Sequential(*layers))
        average, optimizer = extensions.MovingAverage(model, 0.5), optimizers.SGD(0.1).setup(model)
        updater = training.StandardUpdater(batches, optimizer, device=device, accumulate=2)
        trainer = training.Trainer(updater, (2, "epoch"))
        trainer.extend(average)
        trainer.extend(extensions.Evaluator(batches, average.model, device=device))
        trainer.extend(log := extensions.LogReport())
        trainer.run()
        return log.log[-1]["main/loss"], log.log[-1]["validation/main/loss"]

    assert run(gpu) == pytest.approx(run(-1), rel=1e-3)


def test_asking_for_an_array_copies_it_to_the_host(gpu):
    x = chainerlite.Variable(gpu.send(np.float32([1, 2])))
    assert np.asarray(x).tolist() == [1, 2]
