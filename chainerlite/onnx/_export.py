"""export, and the checks of its arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from chainerlite._autograd import as_array
from chainerlite._trace.nesting import NotPlainError, flattened, leaf_names, nested
from chainerlite.backend._arrays import Array
from chainerlite.inference._frozen import predicting
from chainerlite.link._link import Link
from chainerlite.link._tracing import argument_names
from chainerlite.onnx._conversion import Conversion
from chainerlite.onnx._recording import BATCH, Axes, recordings
from chainerlite.onnx._sizes import NotFreeError
from chainerlite.utils import _random

OPSETS = range(18, 22)

Names = str | Sequence[str] | Mapping[str, str] | None


def export(
    model: Link,
    args: Any,
    filename: Any = None,
    *,
    input_names: Names = None,
    output_names: Names = None,
    free_batch: bool = True,
    free_axes: Mapping[str, Mapping[int, str]] | None = None,
    opset_version: int = 21,
) -> Any:
    """Converts what a link computes in test mode to ONNX, and saves it.

    A copy of the model is called on the example, and on the example cut or repeated to a few other
    sizes of each free axis. If a file could not compute the same at all of them, as when a Python
    loop runs over that axis, a ValueError names the link and the line. Behaviour that begins only
    beyond those sizes cannot be seen. They reach a batch of 7 to 257, depending on the size of the
    model, and three times the example on other axes.

    An argument such as ``train`` or ``test`` that ``args`` leaves out is set as a `Predictor` sets
    it. Where the model still normalizes by the statistics of its batch, so does the file.

    Nodes and weights are named after the links' paths. Float64 operators that ONNX Runtime lacks,
    such as convolution, run in float32, and random functions draw from the runtime's generator.

    Args:
        model: Any link whose parameters have values.
        args: An example: an array, a tuple or a list of positional arguments, or a dict of keyword
            arguments. Each array in it becomes an input, and anything else is fixed in the file.
        filename: A path or a binary file, or None to write nothing. Weights of over 2 GiB go into a
            second file beside it, ``<filename>.<hash>.data``.
        input_names: A name for each input, or a dict from the usual names to others. The usual ones
            are those of the parameters of ``forward``.
        output_names: The same for the outputs. Their usual names are the keys of a result that is a
            dict, or else ``y``, or ``y0``, ``y1`` and so on.
        free_batch: Let the file take any size for the first axis of the first input, and of each
            other input that has the same size there. That axis is named ``batch``.
        free_axes: More such axes by the inputs' names, as in ``{"x": {2: "height", 3: "width"}}``.
            Axes with the same name must have the same size.
        opset_version: The version of ONNX's operator set, from 18 to 21.

    Returns:
        The ``onnx.ModelProto``.

    >>> model = chainer.Sequential(L.Linear(3, 2), F.relu)
    >>> exported = chainer.onnx.export(model, np.ones((1, 3), np.float32))
    >>> [weight.name for weight in exported.graph.initializer]
    ['0/W', '0/b']
    """
    from chainerlite.onnx._writing import written

    if not isinstance(model, Link):
        raise TypeError(f"onnx.export: model must be a link, got {type(model).__name__}")
    state = _random.get_global_state()
    try:
        if opset_version not in OPSETS:
            raise ValueError(f"opset_version must be from 18 to 21, got {opset_version!r}")
        if empty := [path for path, x in model.namedparams() if x.array is None]:
            raise ValueError(f"{empty[0]} has no values yet; load the weights, or call the model")
        arrays, usual, call = _arguments(model, args)
        inputs = _names("input_names", input_names, usual)
        axes = _free_axes(dict(zip(inputs, arrays, strict=True)), free_batch, free_axes or {})
        with predicting():
            structure, graphs = recordings(model, call, arrays, axes)
        if not (usual := leaf_names(structure, "y")):
            raise ValueError("the model returns no Variable")
        usual = tuple(f"{name}_out" if name in inputs else name for name in usual)
        outputs = _names("output_names", output_names, usual)
        if shared := {*inputs} & {*outputs}:
            raise ValueError(f"{min(shared)!r} is the name of both an input and an output")
        found = Conversion(graphs, inputs, outputs)
        pairs = zip(found.inputs, axes, strict=True)
        named = {x.shape[axis]: name for x, free in pairs for axis, name in free.items()}
        return written(found, named, type(model).__name__, opset_version, filename)
    except ValueError as error:
        cure = "; to export at the example's sizes, pass free_batch=False and no free_axes"
        message = f"onnx.export: {error}{cure * isinstance(error, NotFreeError)}"
        raise ValueError(message) from error.__cause__
    finally:
        _random.set_global_state(state)


def _arguments(model: Link, args: Any) -> tuple[list[Array], tuple[str, ...], Any]:
    """Returns the arrays, their names, and a function that calls a link with others instead."""
    if is_keyed := isinstance(args, Mapping):
        named = dict(args)
    else:
        given = args if type(args) in (tuple, list) else (args,)
        names = argument_names(model)[: len(given)]
        rest = ["x"] if len(given) == 1 else [f"x{i}" for i in range(len(given))]
        named = dict(zip(names if len(names) == len(given) else rest, given, strict=True))
    try:
        structure = flattened(named, leaves := list[Any]())
    except NotPlainError as error:
        raise TypeError(f"onnx.export: args must hold arrays and numbers, got a {error}") from None
    if not leaves:
        raise ValueError(f"args must hold an array, got {args!r}")

    def call(link: Link, xs: Any) -> Any:
        values = nested(structure, iter(xs))
        return link(**values) if is_keyed else link(*values.values())

    return list(map(as_array, leaves)), leaf_names(structure, "x"), call


def _names(argument: str, given: Names, usual: tuple[str, ...]) -> list[str]:
    if given is None or isinstance(given, Mapping):
        if unknown := sorted({*(given or ())} - {*usual}):
            raise ValueError(f"{argument} can rename {list(usual)}, got {unknown[0]!r}")
        given = [(given or {}).get(name, name) for name in usual]
    names = [given] if isinstance(given, str) else list(given)
    if not len(usual) == len(names) == len({n for n in names if n and isinstance(n, str)}):
        raise ValueError(f"{argument} must be {len(usual)} different names, got {given!r}")
    return names


def _free_axes(inputs: dict[str, Array], free_batch: bool, more: Mapping[str, Any]) -> Axes:
    first = next(iter(inputs.values())).shape[:1] if free_batch else ()
    axes = {
        name: {0: BATCH} if first and x.shape[:1] == first else {} for name, x in inputs.items()
    }
    for name, free in more.items():
        if name not in inputs or not isinstance(free, Mapping):
            needs = f"map some of {list(inputs)} to dicts such as {{1: 'time'}}"
            raise ValueError(f"free_axes must {needs}, got {name!r}: {free!r}")
        for axis, label in free.items():
            if axis not in range(-(ndim := inputs[name].ndim), ndim) or not isinstance(label, str):
                needs = f"give names to some of the {ndim} axes of {name!r}"
                raise ValueError(f"free_axes must {needs}, got {axis!r}: {label!r}")
            axes[name][axis % ndim] = label
    sizes: dict[str, int] = {}
    for name, free in axes.items():
        for axis, label in free.items():
            if not 0 < (size := inputs[name].shape[axis]) == sizes.setdefault(label, size):
                got = f"{size} in {name!r}"
                raise NotFreeError(f"the free axis {label!r} needs one size above 0, got {got}")
    return list(axes.values())
