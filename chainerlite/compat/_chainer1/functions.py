"""Functions that took ``train`` or ``use_cudnn``, often by position."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chainerlite import functions as F, links as L
from chainerlite.compat._absent import LINKS_AMONG_FUNCTIONS
from chainerlite.compat._function_classes import ROWS, class_named
from chainerlite.configuration import using_config

_STACKED = "n_layers dropout_ratio hx ws bs xs train use_cudnn activation"
# The order of the arguments then.
_ORDERS = {
    **dict.fromkeys(["relu", "sigmoid", "tanh"], "x use_cudnn"),
    **dict.fromkeys(["softmax", "log_softmax"], "x use_cudnn axis"),
    **dict.fromkeys(["average_pooling_2d", "average_pooling_nd"], "x ksize stride pad use_cudnn"),
    **dict.fromkeys(["max_pooling_2d", "max_pooling_nd"], "x ksize stride pad cover_all use_cudnn"),
    **dict.fromkeys(
        ["convolution_2d", "convolution_nd"], "x W b stride pad use_cudnn cover_all deterministic"
    ),
    **dict.fromkeys(
        ["deconvolution_2d", "deconvolution_nd"], "x W b stride pad outsize use_cudnn deterministic"
    ),
    **dict.fromkeys(["n_step_bigru", "n_step_birnn", "n_step_gru", "n_step_rnn"], _STACKED),
    **dict.fromkeys(["n_step_bilstm", "n_step_lstm"], _STACKED.replace("hx", "hx cx")),
    "batch_normalization": "x gamma beta eps running_mean running_var decay use_cudnn",
    "dilated_convolution_2d": "x W b stride pad dilate use_cudnn cover_all",
    "dropout": "x ratio train",
    "fixed_batch_normalization": "x gamma beta mean var eps use_cudnn",
    "sigmoid_cross_entropy": "x t use_cudnn normalize reduce",
    "softmax_cross_entropy": "x t use_cudnn normalize cache_score class_weight ignore_label reduce",
    "spatial_transformer_grid": "theta output_shape use_cudnn",
    "spatial_transformer_sampler": "x grid use_cudnn",
    "zoneout": "h x ratio train",
}


def named(call: str, order: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Returns all the arguments by name, without those that only chose a back end."""
    if len(args) > len(names := order.split()) or kwargs.keys() & set(names[: len(args)]):
        raise TypeError(f"{call}: in Chainer 1 it takes ({', '.join(names)}), each once")
    given = dict(zip(names, args, strict=False)) | kwargs
    return {name: x for name, x in given.items() if name not in ("use_cudnn", "deterministic")}


def in_its_mode(function: Callable[..., Any], given: dict[str, Any], *first: Any) -> Any:
    """Calls it with ``config.train`` as ``train`` or ``test`` says. Without those, that stays."""
    train, test = given.pop("train", None), given.pop("test", None)
    if train is None and test is None:
        return function(*first, **given)
    with using_config("train", not test if train is None else bool(train)):
        return function(*first, **given)


def _reordered(name: str, order: str) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        return in_its_mode(getattr(F, name), named(name, order, args, kwargs))

    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "chainer.functions", getattr(F, name).__doc__
    return function


def matmul(a: Any, b: Any, transa: bool = False, transb: bool = False) -> Any:
    """A vector was a column."""
    a, b = (x[:, None] if x.ndim == 1 else x for x in (a, b))
    return F.matmul(a, b, transa, transb)


def split_axis(x: Any, indices_or_sections: Any, axis: int, force_tuple: bool = False) -> Any:
    return F.split_axis(x, indices_or_sections, axis, force_tuple)


def spatial_pyramid_pooling_2d(
    x: Any, pyramid_height: int, pooling_class: Any, use_cudnn: bool = True
) -> Any:
    return F.spatial_pyramid_pooling_2d(x, pyramid_height, pooling_class)


def _take_use_cudnn(kind: Any) -> None:
    """By position it came last in a pooling, and first in the others."""
    initialize, kept = kind.__init__, slice(4) if "Pooling" in kind.__name__ else slice(1, None)

    def __init__(self: Any, *args: Any, use_cudnn: bool = True, **kwargs: Any) -> None:
        initialize(self, *args[kept], **kwargs)

    kind.__init__ = __init__


def adapted(links: dict[str, Any]) -> dict[str, Any]:
    """Returns what ``chainer.functions`` has in place of ours, or beside them."""
    classes = {name: class_named(name) for name in ROWS}
    for name in "AveragePooling2D LogSoftmax MaxPooling2D ReLU Sigmoid Softmax Tanh".split():
        _take_use_cudnn(classes[name])
    return {
        **classes,
        **{name: _reordered(name, order) for name, order in _ORDERS.items()},
        **{name: links.get(name) or getattr(L, name) for name in LINKS_AMONG_FUNCTIONS},
        "caffe": L.caffe,
        "matmul": matmul,
        "spatial_pyramid_pooling_2d": spatial_pyramid_pooling_2d,
        "split_axis": split_axis,
    }
