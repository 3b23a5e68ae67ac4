"""What Chainer or nnabla has or had and chainerlite lacks, and what to use in its place."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

NO_TRAINING = (
    "nnabla's Python API is here for predicting, not for training; save the network with "
    "nnabla.utils.save.save, and train it as links through chainerlite.nnp"
)
_ADVICE = {
    "chainer.exporters": "export it with chainerlite.onnx.export",
    "chainer.iterators.DaliIterator": "use iterators.MultiprocessIterator",
    **dict.fromkeys(
        [f"chainermn.{name}" for name in ("MultiNodeChainList", "functions")],
        "every rank holds the whole model here; split the data with scatter_dataset",
    ),
    "onnx_chainer.export_testcase": "use onnx_chainer.export, and save the arrays with NumPy",
    "onnx_chainer.replace_func": "register a converter with chainerlite.onnx.converter",
    "chainermn.nccl": "gradients go through MPI and host memory",
    "chainerx": "chainerx.is_available() is False; use NumPy or CuPy",
    **dict.fromkeys(
        [
            f"nnabla.{name}"
            for name in """communicators monitor solvers utils.data_iterator utils.data_source
                utils.learning_rate_scheduler""".split()
        ],
        NO_TRAINING,
    ),
    **dict.fromkeys(
        ["nnabla.graph_def", "nnabla.models", "nnabla.utils.load"],
        "open the file with nnabla.utils.nnp_graph.NnpLoader",
    ),
}
_OF_CHAINER_1 = """AUTO Flag FunctionSet OFF ON flag function_set init_weight functions.caffe
    initializers.init_weight cuda.init cuda.empty cuda.empty_like cuda.full cuda.full_like cuda.ones
    cuda.ones_like cuda.zeros cuda.zeros_like""".split()
LINKS_AMONG_FUNCTIONS = """BatchNormalization Bilinear BinaryHierarchicalSoftmax Convolution2D
    DilatedConvolution2D EmbedID Inception InceptionBN Linear NegativeSampling PReLU
    Parameter""".split()


class ForTraining:
    """Stands for a name of nnabla's that only training needs."""

    def __init__(self, path: str) -> None:
        self.refusal = f"{path}: {NO_TRAINING}"

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(self.refusal)


def explain(path: str, siblings: Iterable[str] = ()) -> str:
    """Returns the message for a dotted name that does not exist, given those beside it."""
    parent, _, name = path.rpartition(".")
    advice = _ADVICE.get(path) or _ADVICE.get(parent)
    if advice is None and _is_chainer_1s(path):
        advice = "it is Chainer 1's, so use `chainerlite run --chainer1`"
    elif advice is None and not name.startswith("_"):
        import difflib

        spellings = {each.replace("_", "").lower(): each for each in siblings if each[0] != "_"}
        if close := difflib.get_close_matches(name.replace("_", "").lower(), spellings, 1, 0.9):
            advice = f"the nearest name is {spellings[close[0]]}"
    return f"{path} does not exist in chainerlite" + (f"; {advice}" if advice else "")


def refuse(path: str, siblings: Iterable[str], name: str) -> NoReturn:
    """Raises for an attribute that the module at ``path`` lacks."""
    raise AttributeError(explain(f"{path}.{name}", siblings), name=name)


def _is_chainer_1s(path: str) -> bool:
    """It had some links directly among the functions."""
    if path.removeprefix("chainer.functions.") in LINKS_AMONG_FUNCTIONS:
        return True
    return path.replace("backends.", "").removeprefix("chainer.") in _OF_CHAINER_1
