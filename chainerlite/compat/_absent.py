"""What Chainer or nnabla has or had and chainerlite lacks, and what to use in its place."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

NO_TRAINING = (
    "nnabla's Python API is here for predicting, not for training; save the network with "
    "nnabla.utils.save.save, and train it as links through chainerlite.nnp"
)
_CONVERT = "convert the model to .npz once with the real Chainer, and load that"
_ADVICE = {
    "chainer.FunctionSet": "use chainer.Chain",
    "chainer.Flag": "use `with chainer.no_backprop_mode():`",
    "chainer.DebugMode": "use `with chainer.using_config('debug', True):`",
    "chainer.mixed16": "use numpy.float16, with optimizer.use_fp32_update()",
    "chainer.distributions": "for a Gaussian, use F.gaussian and F.gaussian_kl_divergence",
    "chainer.exporters": "save the weights with serializers.save_npz",
    "chainer.dataset.ConcatWithAsyncTransfer": "use chainer.dataset.concat_examples",
    "chainer.dataset.convert.ConcatWithAsyncTransfer": "use chainer.dataset.concat_examples",
    "chainer.dataset.tabular": "use datasets.DictDataset or datasets.TransformDataset",
    "chainer.functions.caffe": _CONVERT,
    "chainer.links.caffe": _CONVERT,
    "chainer.functions.MaxPooling2D": "import it from chainer.functions.pooling.max_pooling_2d",
    "chainer.functions.MaxPoolingND": "use F.max_pooling_nd(..., return_indices=True)",
    "chainer.functions.linear_interpolate": "write p * x + (1 - p) * y",
    "chainer.functions.erfc": "write 1 - F.erf(x)",
    "chainer.iterators.DaliIterator": "use iterators.MultiprocessIterator",
    "chainer.training.updaters.MultiprocessParallelUpdater": ("use ParallelUpdater, or chainermn"),
    **{
        f"chainer.training.extensions.snapshot_writers.{kind}Writer": "use ThreadWriter"
        for kind in ("Process", "ProcessQueue", "Queue", "ThreadQueue")
    },
    **dict.fromkeys(
        [f"chainermn.{name}" for name in ("MultiNodeChainList", "functions", "iterators")],
        "every rank holds the whole model here; split the data with scatter_dataset",
    ),
    "chainermn.links": (
        "every rank holds the whole model here; for batch normalization, use "
        "L.BatchNormalization with chainermn.extensions.AllreducePersistent"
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
_ADVICE["chainer.flag"] = _ADVICE["chainer.ON"] = _ADVICE["chainer.OFF"] = _ADVICE["chainer.Flag"]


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
    if advice is None:  # Chainer 1 had a class for each function, and links among the functions
        import difflib

        spellings = {each.replace("_", "").lower(): each for each in siblings if each[0] != "_"}
        wanted = name.replace("_", "").lower().removesuffix("function")
        close = difflib.get_close_matches(wanted, spellings, 1, 0.9)
        if parent == "chainer.functions" and name[0].isupper() and _is_link(name):
            advice = f"use chainer.links.{name}"
        elif close:
            advice = f"the nearest name is {spellings[close[0]]}"
    return f"{path} does not exist in chainerlite" + (f"; {advice}" if advice else "")


def refuse(path: str, siblings: Iterable[str], name: str) -> NoReturn:
    """Raises for an attribute that the module at ``path`` lacks."""
    raise AttributeError(explain(f"{path}.{name}", () if name[:1] == "_" else siblings), name=name)


def _is_link(name: str) -> bool:
    from chainerlite import links

    return name in vars(links)["__all__"]
