"""``chainerlite run`` behaves as python does, and ``chainerlite check`` finds what would fail."""

import json
import multiprocessing
import shlex
from pathlib import Path

import pytest

from chainerlite._cli import main
from chainerlite.backend import _cupy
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
        ("from chainer import exporters", "does not exist in chainerlite; export it with"),
        ("from chainer import FunctionSet", "use `chainerlite run --chainer1`"),
        ("import chainer; chainer.optimizers.SGD().zero_grads()", "run --chainer1`"),
        ("import numpy as np; np.array([[1], [1, 2]])", "add dtype=object, or use"),
        ("import shutil; shutil.copy(__file__, __file__)", "__file__ was relative"),
        ("print 'two'", "this is Python 2; convert it with"),
        ("len(map(int, '12'))", "this is Python 2"),
        ("import cPickle", "this is Python 2"),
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
    from chainer.exporters import caffe
    import chainer
    ops = chainer.functions
    class Net(chainer.Chain):
        def __init__(self):
            super().__init__(bn=L.BatchNormalization(3), own=Own())
            self.conv = L.Convolution2D(3, 3, 3, wscale=0.1)
        def __call__(self, x, test):
            h = self.bn(self.own(x, test=test), finetune=False,
                        test=test)
            return ops.dropout(h, train=not test).array.T + F.Linear(1, 2) + ops.Leaky_relu()
    def fine(F, numpy):
        chainer.config.mine = chainer.flag_of_mine = cuda.cupy.anything
        return F.anything, numpy.float, chainer.Chain(any=1), ops.activation.relu.relu
    Variable(numpy.zeros(1, numpy.int), volatile="on")
    raise SystemExit("it was run", net.xp.float)
    try:
        import chainermn.functions
    except (OSError, ImportError):
        from chainer.functions.evaluation import accuracy
    class Measured:
        @accuracy.setter
        def accuracy(self, value): pass
"""
FOUND = [
    (2, "chainer.FunctionSet does not exist in chainerlite; it is Chainer 1's"),
    (3, "chainer.exporters does not exist in chainerlite; export it"),
    (9, "Convolution2D: Chainer 2 removed wscale="),
    (12, "BatchNormalization: Chainer 2 removed test=; use `with chainer.using_config("),
    (13, "chainer.functions.Leaky_relu does not exist in chainerlite; the nearest name is leaky_"),
    (13, "chainer.functions.Linear does not exist in chainerlite; it is Chainer 1's"),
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
    *lines, total, command = capsys.readouterr().out.splitlines()
    expected = [f"{path}:{line}: {text}" for line, text in FOUND]
    assert [line[: len(text)] for line, text in zip(lines, expected, strict=True)] == expected
    assert total == "10 problems in 1 file"
    assert (
        command == f"Run it with: chainerlite run --old-numpy --chainer1 {shlex.quote(str(path))}"
    )


def test_check_reads_notebooks_and_goes_on_past_bad_files(capsys):
    sources = ["%matplotlib inline\n", "import chainer"], ["x = 1\n", "chainer.exporters"]
    cells = [{"cell_type": "code", "source": source} for source in sources]
    write("a.ipynb", json.dumps({"cells": cells}))
    write("b.ipynb", "[]")
    write("c.py", "\n\nx = 1\nprint 'two'")
    write("d.py", "-" * 100_000 + "x")
    assert main(["check", "."]) == 1
    assert [line.partition(": ")[0] for line in capsys.readouterr().out.splitlines()] == [
        *("a.ipynb:cell 2:2", "b.ipynb:1", "c.py:2", "d.py:1", "4 problems in 4 files"),
        *("Convert it from Python 2, and check again", "Run it with"),
    ]


def test_check_knows_what_there_is_of_chainermn(capsys):
    write(
        "train.py",
        """
        import chainermn
        from chainermn.extensions.checkpoint import create_multi_node_checkpointer
        chainermn.datasets.scatter.scatter_dataset(None, None, force_equal_length=False)
        chainermn.create_communicator(allreduce_grad_dtype=None, speed=1)
        chainermn.links.MultiNodeBatchNormalization, chainermn.MultiNodeChainList
        """,
    )
    assert main(["check", "train.py"]) == 1
    speed, links, *_ = capsys.readouterr().out.splitlines()
    assert "create_communicator() got an unexpected keyword argument 'speed'" in speed
    assert "chainermn.MultiNodeChainList does not exist in chainerlite; every rank" in links


def test_check_passes_a_project_that_works(capsys):
    write(
        "train.py", "from chainer.functions import *\nrelu(x=1)\nfrom . import chainer\nchainer.x"
    )
    assert (main(["check", "train.py"]), capsys.readouterr().out) == (
        0,
        "Nothing unsupported in 1 file\nRun it with: chainerlite run train.py\n",
    )


@pytest.mark.parametrize(
    ("code", "flags"),
    [
        ("import cupy", "--cpu "),
        ("model.to_gpu()", "--cpu "),
        ("cuda.get_device_from_id(0).use()", "--cpu "),
        ("parser.add_argument('--gpu', default=0)", "--cpu "),
        ("parser.add_argument('--gpu', default=-1)", ""),
        ("if args.gpu >= 0:\n    model.to_gpu()", ""),
        ("try:\n    import cupy\nexcept ImportError:\n    pass", ""),
        ("optimizer.zero_grads()", "--chainer1 "),
        ("def zero_grads(): pass\nmine.zero_grads()", ""),
    ],
)
def test_check_names_the_flags_that_a_script_needs(code, flags, capsys, monkeypatch):
    monkeypatch.setattr(_cupy, "missing", lambda *args: "there is no GPU")
    write("train.py", code)
    assert main(["check", "train.py"]) == bool(flags)
    assert capsys.readouterr().out.endswith(f"chainerlite run {flags}train.py\n")


@pytest.mark.parametrize("code", ["import cPickle", "xrange(3)", "d.iteritems()", "print 1"])
def test_check_gives_a_converter_for_python_2(code, capsys):
    write("train.py", code)
    assert main(["check", "train.py"]) == 1
    assert "-m fissix --write train.py\n" in capsys.readouterr().out


def test_old_numpy_allows_ragged_arrays_and_keeps_the_scripts_name_as_typed():
    code = """
        import numpy as np
        print(__file__, np.array([[1], [1, 2]]).dtype, np.array([[1], [2]]).shape)
        np.array([[1], [1, 2]], float)
    """
    write("train.py", code)
    status, printed, errors = python(*RUN, "--old-numpy", "train.py")
    assert (status, printed, "inhomogeneous" in errors) == (1, "train.py object (2, 1)\n", True)
