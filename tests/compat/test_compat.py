"""``import chainer`` after ``compat.install()``, and what importing chainerlite leaves alone."""

import numpy as np
import pytest

import chainerlite
from tests.processes import run


def test_chainers_paths_give_our_objects():
    printed = run("""
        import chainerlite
        chainerlite.compat.install()
        chainerlite.compat.install()
        import chainer, chainer.functions as F
        from chainer import *
        from chainer.function_node import FunctionNode
        from chainer.functions.array.reshape import reshape
        from chainer.training import extensions
        assert (Variable, FunctionNode) == (chainerlite.Variable, chainerlite.FunctionNode)
        assert F is chainerlite.functions and reshape is F.reshape is F.array.reshape.reshape
        assert chainer.links.connection.linear.Linear is chainerlite.links.Linear
        assert extensions.log_report.LogReport is extensions.LogReport
        print(chainer.__version__, chainerlite.__version__)
        try:
            chainer.distributions
        except AttributeError as error:
            print(error)
    """)
    assert printed[:3] == ["7.8.1", chainerlite.__version__, "chainer.distributions"]


def test_importing_chainerlite_as_chainer_has_the_old_modules_too():
    assert chainerlite.function_node.FunctionNode is chainerlite.FunctionNode
    assert chainerlite.initializer.get_fans((2, 3)) == (3, 2)


def test_importing_registers_no_chainer_and_loads_nothing_heavy():
    loaded = run("import sys, chainerlite; print(*sys.modules)")
    assert not {"chainer", "cupy", "h5py", "multiprocessing", "matplotlib", "six", "tqdm"} & set(
        loaded
    )


def test_a_path_below_chainer_gives_our_objects_without_installing():
    F = chainerlite.functions
    assert F.loss.vae.gaussian_kl_divergence is F.gaussian_kl_divergence
    assert isinstance(F.relu(chainerlite.Variable(np.ones(1))).creator, F.activation.relu.ReLU)
    assert chainerlite.training.trigger.get_trigger is chainerlite.training.get_trigger
    with pytest.raises(AttributeError, match=r"links\.caffe does not exist in chainerlite; conv"):
        chainerlite.links.caffe  # noqa: B018


def test_every_path_of_the_table_imports():
    printed = run("""
        import chainerlite, importlib, pickle
        from chainerlite.compat._paths import ALIASES, MODULES
        chainerlite.compat.install()
        import chainer
        for path in *ALIASES, *MODULES:
            module = importlib.import_module(f"chainer.{path}")
            assert eval(f"chainer.{path}") is module, path
        assert pickle.loads(pickle.dumps(chainer)) is chainer
        print(importlib.util.find_spec("chainer").name)
    """)
    assert printed == ["chainer"]


def test_chainermn_is_our_distributed_and_starts_no_mpi():
    printed = run("""
        import chainerlite, importlib, sys
        from chainerlite.compat._paths import DISTRIBUTED
        chainerlite.compat.install()
        import chainermn
        from chainermn.extensions.checkpoint import create_multi_node_checkpointer
        assert chainermn is chainerlite.distributed
        assert create_multi_node_checkpointer is chainermn.create_multi_node_checkpointer
        for path in DISTRIBUTED:
            assert eval(path) is importlib.import_module(path), path
        print(chainermn.__version__, "mpi4py" in sys.modules)
        try:
            from chainermn.links import MultiNodeBatchNormalization
        except ImportError as error:
            print(error)
    """)
    assert printed[:3] == ["7.8.1", "False", "chainermn.links"]
    assert printed[-1] == "chainermn.extensions.AllreducePersistent"


def test_a_dtype_that_numpy_2_has_promoted_is_explained():
    x = np.ones((1, 2), np.float32) / np.sqrt(2)
    if x.dtype == np.float64:
        with pytest.raises(chainerlite.utils.type_check.InvalidType, match=r"use math\.sqrt"):
            chainerlite.links.Linear(2, 2)(x)
    else:
        assert chainerlite.links.Linear(2, 2)(x).dtype == np.float32
