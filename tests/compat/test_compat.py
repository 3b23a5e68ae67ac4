"""``import chainer`` after ``compat.install()``, and what importing chainerlite leaves alone."""

import numpy as np
import pytest

import chainerlite
from chainerlite.compat import _function_classes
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
            chainer.exporters
        except AttributeError as error:
            print(error)
    """)
    assert printed[:3] == ["7.8.1", chainerlite.__version__, "chainer.exporters"]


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
    with pytest.raises(AttributeError, match=r"exporters does not exist in chainerlite; export"):
        chainerlite.exporters  # noqa: B018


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
            from chainermn.functions import send
        except ImportError as error:
            print(error)
    """)
    assert printed[:3] == ["7.8.1", "False", "chainermn.functions"]
    assert printed[-1] == "scatter_dataset"


def test_a_dtype_that_numpy_2_has_promoted_is_explained():
    x = np.ones((1, 2), np.float32) / np.sqrt(2)
    if x.dtype == np.float64:
        with pytest.raises(chainerlite.utils.type_check.InvalidType, match=r"use math\.sqrt"):
            chainerlite.links.Linear(2, 2)(x)
    else:
        assert chainerlite.links.Linear(2, 2)(x).dtype == np.float32


def test_the_version_in_the_metadata_is_chainers_and_private_names_are_not_our_modules():
    printed = run("""
        import chainerlite, importlib.metadata
        chainerlite.compat.install()
        from chainer.functions.rnn import n_step_lstm
        print(importlib.metadata.version("chainer"), hasattr(n_step_lstm, "_recurrent"))
    """)
    assert printed == ["7.8.1", "False"]


@pytest.mark.parametrize("name", _function_classes.ROWS)
def test_every_class_of_functions_is_a_function_node(name):
    assert issubclass(getattr(chainerlite.functions, name), chainerlite.FunctionNode)


def test_a_class_of_functions_recognises_a_creator_and_can_be_applied():
    F, x = chainerlite.functions, chainerlite.Variable(np.ones((1, 1, 4, 4), "f"))
    convolving = F.connection.convolution_2d.Convolution2DFunction
    y = F.convolution_2d(x, x[:, :, :2, :2], stride=2)
    assert isinstance(y.creator, convolving)
    assert not isinstance(y.creator, F.ConvolutionND | F.MaxPooling2D)
    assert isinstance(F.max_pooling_2d(x, 2).creator, F.MaxPooling2D)
    assert convolving(2).apply([x, x[:, :, :2, :2]])[0].array.tolist() == y.array.tolist()
    assert F.spatial_pyramid_pooling_2d(x, 2, F.MaxPooling2D).shape == (1, 5, 1, 1)
    dropout = F.noise.dropout.Dropout(0.5)
    first, second = (dropout.apply([x])[0].array.tolist() for _ in range(2))
    assert first == second == dropout.mask.tolist()


def test_the_determinant_of_a_filter_of_one_pixel():
    W = np.diag([2.0, 3.0]).reshape(2, 2, 1, 1)
    assert chainerlite.functions.det(W).item() == pytest.approx(6)
