"""Old pickles, ``--chainer1`` and ``--cpu``. Each changes its process, so each has its own."""

from pathlib import Path

import pytest

from tests.processes import run


def run_with(flags, code):
    start = f"""
        import json, pickle, sys, numpy as np, pytest
        sys.path.insert(0, {str(Path(__file__).parents[2])!r})
        import chainerlite.compat
        chainerlite.compat.install({flags})
        import chainer, chainer.functions as F, chainer.links as L
        from tests.data import old_chainer as old
    """
    return run(start + code)


@pytest.mark.parametrize(("version", "flags"), [("7.8.1", ""), ("1.24.0", "chainer1=True")])
def test_a_model_and_its_optimizer_that_chainer_pickled_go_on_training(version, flags):
    code = f"""
        stored = pickle.loads((old.HERE / "chainer-{version}.pickle").read_bytes())
        for name, data, expected in stored:
            for twin in data, pickle.dumps(pickle.loads(data)):
                found = old.train(chainer, *pickle.loads(twin))
                np.testing.assert_allclose(found, expected, 1e-4, 1e-4, err_msg=name)
            print(name)
    """
    assert len(run_with(flags, code)) >= 10


def test_chainer_1s_snapshot_resumes():
    code = """
        whole, resumed = old.trainer(chainer, 4), old.trainer(chainer, 4)
        chainer.serializers.load_npz(old.HERE / "chainer-1.24.0.npz", resumed)
        for each in whole, resumed:
            print(each.updater.iteration)
            each.run()
        found = [each.updater.get_optimizer("main").target.predictor.W for each in (whole, resumed)]
        np.testing.assert_allclose(found[0].data, found[1].data, 1e-4)
    """
    assert run_with("chainer1=True", code) == ["0", "4"]


def test_chainer_1s_spellings_give_its_numbers():
    code = """
        found = old.spellings(chainer)
        for key, expected in json.loads((old.HERE / "chainer-1.24.0.json").read_text()).items():
            assert np.shape(found[key]) == np.shape(expected), key
            np.testing.assert_allclose(found[key], expected, 1e-4, 1e-5, err_msg=key)
        print(chainer.__version__, len(found))
    """
    assert run_with("chainer1=True", code) == ["1.24.0", "10"]


def test_an_optimizer_and_a_trainer_that_are_written_for_chainer_1():
    code = """
        class Sign(chainer.optimizer.GradientMethod):
            def update_one_cpu(self, param, state):
                param.data -= np.sign(param.grad)
        class Model(chainer.Link):
            def __call__(self, x):
                return F.sum(x.data[0] * self.W)
        model = Model(W=1)
        model.W.data[...] = 0
        (optimizer := Sign()).setup(model)
        batches = chainer.iterators.SerialIterator(np.ones((3, 1), "f"), 1)
        updater = chainer.training.StandardUpdater(batches, optimizer)
        trainer = chainer.training.Trainer(updater, (1, "epoch"))
        trainer.extend(lambda _: print(model.W.data[0]), invoke_before_training=True)
        trainer.run()
    """
    assert run_with("chainer1=True", code) == ["0.0", "-1.0", "-2.0", "-3.0"]


def test_the_cpu_plays_the_gpu():
    code = """
        import cupy
        from chainer import cuda
        cuda.check_cuda_available()
        cuda.get_device_from_id(3).use()
        with cupy.cuda.Device(1), cupy.cuda.Stream():
            x = cuda.to_gpu(old.X)
        assert not np.shares_memory(x, old.X) and x.get().tolist() == old.X.tolist()
        assert cupy.random.normal(size=2, dtype="f").dtype == "f"
        class Twice(chainer.Function):
            def forward_gpu(self, xs):
                return (cupy.asarray(xs[0]) * 2,)
            def backward_gpu(self, xs, gys):
                return (gys[0] * 2,)
        model = L.Linear(3, 1, initialW=1).to_gpu(0)
        model.cleargrads()
        y = F.sum(Twice()(model(x)))
        y.grad = -1 * model.xp.ones_like(y.data)
        y.backward()
        print(model.b.grad[0], chainer.Variable(y.data * 0 + 1).item())
        kernel = cuda.elementwise("T x", "T y", "y = x", "same")
        with pytest.raises(RuntimeError, match="--cpu cannot run a kernel that is written in CUDA"):
            kernel(x)
    """
    assert run_with("cpu=True", code) == ["-4.0", "1.0"]


def test_devices_with_an_iterator_each_take_the_step_of_one_large_batch():
    code = """
        from chainer.training import updaters
        from chainer.iterators import SerialIterator
        data = chainer.datasets.TupleDataset(old.ramp(5, 3), np.int32([0, 1, 1, 0, 1]))
        def weights(make):
            model = L.Classifier(L.Linear(3, 2, initialW=old.X))
            updater = make(chainer.optimizers.SGD(1).setup(model))
            updater.update()
            updater.update()
            return model.predictor.W.array
        parts = [SerialIterator(data[:2], 2), SerialIterator(data[2:], 3)]
        found = weights(lambda o: updaters.MultiprocessParallelUpdater(parts, o))
        expected = weights(lambda o: updaters.StandardUpdater(SerialIterator(data, 5), o))
        print(np.allclose(found, expected, atol=1e-6), np.allclose(found, old.X))
    """
    assert run_with("cpu=True", code) == ["True", "False"]


def test_a_flag_that_is_off_loads_nothing():
    loaded = run_with("", "    print(*sys.modules)")
    assert not {"cupy", "chainerlite.compat._cpu", "chainerlite.compat._chainer1"} & set(loaded)
