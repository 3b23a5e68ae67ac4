"""The example, the benchmark and a script for ChainerMN run under ``mpiexec``."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.distributed.launching import ROOT, mpiexec
from tests.programs.running import run

OLD_SCRIPT = """
import chainer, chainermn, numpy
from chainer.training import extensions

comm = chainermn.create_communicator("hierarchical")
x = numpy.random.RandomState(0).randn(101, 2).astype("f")
data = chainer.datasets.TupleDataset(x, x.argmax(1).astype("i")) if comm.rank == 0 else None
data = chainermn.scatter_dataset(data, comm, shuffle=True)
model = chainer.links.Classifier(chainer.links.Linear(2))
optimizer = chainermn.create_multi_node_optimizer(chainer.optimizers.Adam(0.3), comm)
optimizer.setup(model)
updater = chainer.training.StandardUpdater(chainer.iterators.SerialIterator(data, 10), optimizer)
trainer = chainer.training.Trainer(updater, (5, "epoch"))
evaluator = extensions.Evaluator(chainer.iterators.SerialIterator(data, 10, False, False), model)
trainer.extend(chainermn.create_multi_node_evaluator(evaluator, comm))
if comm.rank == 0:
    trainer.extend(extensions.dump_graph("main/loss"))
    trainer.extend(extensions.LogReport())
    trainer.extend(extensions.snapshot())
trainer.run()
"""


def accuracies():
    return [each["validation/main/accuracy"] for each in json.loads(Path("result/log").read_text())]


def test_a_script_for_chainermn_runs_unchanged():
    Path("old.py").write_text(OLD_SCRIPT)
    done = mpiexec(2, "-m", "chainerlite", "run", "old.py")
    assert done.returncode == 0, done.stderr
    assert len(accuracies()) == 5
    assert accuracies()[-1] > 0.8


@pytest.mark.slow
def test_the_example_learns_the_digits():
    done = mpiexec(2, ROOT / "examples/train_digits_mpi.py", "--epoch", "3")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Validation accuracy") == 1
    assert accuracies()[-1] > 0.95


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the mpich package has no build for Windows")
def test_the_benchmark_runs():
    printed = run("benchmarks/ranks.py", "--batch", "16", "--steps", "1", "--rounds", "1")
    assert re.findall(r"^\| (\d) \| (\d+) \|", printed, re.M) == [("1", "16"), ("2", "8")]
