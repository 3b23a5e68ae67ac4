"""``chainerlite run`` behaves as python does, and ``chainerlite check`` finds what would fail."""

import json
import multiprocessing
from pathlib import Path

import pytest

from chainerlite._cli import main
from tests.cli.running import python, write

RUN = "-m", "chainerlite", "run"


@pytest.mark.parametrize("ending", ["sys.exit(3)", "1 / 0"])
@pytest.mark.parametrize("script", [["sub/train.py"], ["-m", "sub.train"]], ids=["file", "module"])
def test_a_script_sees_what_it_sees_under_python(script, ending):
    code = f"""
        import sys
        def f(x: int): pass
        print(sys.argv, __name__, __file__, __package__, sys.path, f.__annotations__)
        print(sys.modules["__main__"].f is f)
        {ending}
    """
    write("sub/train.py", code)
    arguments = [*script, "--epoch", "5", "--", "-h", "--old-numpy", "-m"]
    ours, theirs = python(*RUN, *arguments), python(*arguments)
    errors = [
        [line for line in each[2].splitlines() if "runpy" not in line] for each in (ours, theirs)
    ]
    assert (ours[:2], errors[0]) == (theirs[:2], errors[1])


@pytest.mark.parametrize(
    "method", sorted({"spawn", "forkserver"} & {*multiprocessing.get_all_start_methods()})
)
def test_workers_get_chainer_and_the_old_names_too(method):
    code = f"""
        import multiprocessing
        from collections import Iterable
        import chainer, chainerx, numpy as np
        from chainer.dataset.dataset_mixin import DatasetMixin
        class Examples(DatasetMixin):
            def __len__(self):
                return 1
            def get_example(self, i):
                return chainer.__version__, chainerx.is_available(), np.int(np.asscalar(np.ones(1)))
        if __name__ == "__main__":
            multiprocessing.set_start_method({method!r})
            print(next(chainer.iterators.MultiprocessIterator(Examples(), 1, n_processes=1)))
    """
    write("train.py", code)
    assert python(*RUN, "--old-numpy", "train.py") == (0, "[('7.8.1', False, 1)]\n", "")


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import numpy as np; np.float", "write float, or use `chainerlite run --old-numpy`"),
        ("raise TypeError('only 0-dimensional arrays can be converted')", "write x.item()"),
        ("from collections import Mapping", "write collections.abc.Mapping, or use"),
        ("from chainer import distributions", "does not exist in chainerlite; for a Gaussian"),
    ],
)
def test_a_failure_says_what_to_do(code, advice):
    write("train.py", code)
    status, _, errors = python(*RUN, "train.py")
    assert (status, advice in errors) == (1, True), errors


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_path_that_is_not_there_is_named(command, capsys):
    assert (main([command, "nowhere"]), "'nowhere'" in capsys.readouterr().err) == (2, True)


PROJECT = """
    import numpy, chainer.functions as F
    from chainer import links as L, Variable, FunctionSet, cuda
    from chainer.links.caffe import CaffeFunction
    import chainer
    ops = chainer.functions
    class Net(chainer.Chain):
        def __init__(self):
            super().__init__(bn=L.BatchNormalization(3), own=Own())
            self.conv = L.Convolution2D(3, 3, 3, wscale=0.1)
        def __call__(self, x, test):
            h = self.bn(self.own(x, test=test), finetune=False,
                        test=test)
            return ops.dropout(h, train=not test).array.T + F.Linear(1, 2) + ops.Tanh()
    def fine(F, numpy):
        chainer.config.mine = chainer.flag_of_mine = cuda.cupy.anything
        return F.anything, numpy.float, chainer.Chain(any=1), ops.activation.relu.relu
    Variable(numpy.zeros(1, numpy.int), volatile="on")
    raise SystemExit("it was run", net.xp.float)
    try:
        import chainermn.links
    except (OSError, ImportError):
        from chainer.functions.evaluation import accuracy
    class Measured:
        @accuracy.setter
        def accuracy(self, value): pass
"""
FOUND = [
    (2, "chainer.FunctionSet does not exist in chainerlite; use chainer.Chain"),
    (3, "chainer.links.caffe does not exist in chainerlite; convert the model"),
    (9, "Convolution2D: Chainer 2 removed wscale="),
    (12, "BatchNormalization: Chainer 2 removed test=; use `with chainer.using_config("),
    (13, "chainer.functions.Linear does not exist in chainerlite; use chainer.links.Linear"),
    (13, "chainer.functions.Tanh does not exist in chainerlite; the nearest name is tanh"),
    (13, "dropout: Chainer 2 removed train="),
    (17, "Variable: Chainer 2 removed volatile=; use `with chainer.no_backprop_mode():`"),
    (17, "numpy.int has been removed; write int"),
    (18, "numpy.float has been removed"),
]


@pytest.mark.parametrize(("start", "newline"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_check_lists_each_problem_by_line(capsys, start, newline):
    write(path := Path("project", "net.py"), PROJECT)
    path.write_bytes(start + path.read_bytes().replace(b"\n", newline))
    write("project/env/old.py", "print 1")
    write("project/env/pyvenv.cfg", "")
    assert main(["check", "project"]) == 1
    *lines, total = capsys.readouterr().out.splitlines()
    expected = [f"{path}:{line}: {text}" for line, text in FOUND]
    assert [line[: len(text)] for line, text in zip(lines, expected, strict=True)] == expected
    assert total == "10 problems in 1 file"


def test_check_reads_notebooks_and_goes_on_past_bad_files(capsys):
    sources = ["%matplotlib inline\n", "import chainer"], ["x = 1\n", "chainer.distributions"]
    cells = [{"cell_type": "code", "source": source} for source in sources]
    write("a.ipynb", json.dumps({"cells": cells}))
    write("b.ipynb", "[]")
    write("c.py", "\n\nx = 1\nprint 'two'")
    write("d.py", "x" + ".y" * 100_000)
    assert main(["check", "."]) == 1
    assert [line.partition(": ")[0] for line in capsys.readouterr().out.splitlines()] == [
        *("a.ipynb:cell 2:2", "b.ipynb:1", "c.py:2", "d.py:1", "4 problems in 4 files")
    ]


def test_check_knows_what_there_is_of_chainermn(capsys):
    write(
        "train.py",
        """
        import chainermn
        from chainermn.extensions.checkpoint import create_multi_node_checkpointer
        chainermn.datasets.scatter.scatter_dataset(None, None, force_equal_length=False)
        chainermn.create_communicator(allreduce_grad_dtype=None, speed=1)
        chainermn.links.MultiNodeBatchNormalization
        """,
    )
    assert main(["check", "train.py"]) == 1
    speed, links, _ = capsys.readouterr().out.splitlines()
    assert "create_communicator() got an unexpected keyword argument 'speed'" in speed
    assert "chainermn.links does not exist in chainerlite; every rank" in links


def test_check_passes_a_project_that_works(capsys):
    write(
        "train.py", "from chainer.functions import *\nrelu(x=1)\nfrom . import chainer\nchainer.x"
    )
    assert (main(["check", "train.py"]), capsys.readouterr().out) == (
        0,
        "Nothing unsupported in 1 file\n",
    )
