"""Decides how files become the values of an input, for training, monitors and predicting alike."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from chainerlite.backend._arrays import Shape
from chainerlite.inference._options import Options
from chainerlite.nnp._data import labels
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._graph.graph import Graph, Step
from chainerlite.nnp._running.catalog import Catalog
from chainerlite.nnp._schema import Message

_KEEPING_THE_RANGE = {
    *labels.MOVING,
    *"AddScalar AveragePooling ImageAugmentation Interpolate MaxPooling MulScalar".split(),
    *"MeanSubtraction Sub2".split(),
}
# Of what networks do to raw pixels: from 1 / 256 to 1 / 57, which is ImageNet's deviation.
_LEAST_FACTOR, _MOST_FACTOR, _LEAST_MEAN = 1 / 300, 1 / 50, 50


class Form(NamedTuple):
    """What an input takes.

    Attributes:
        shape: That of one example, or () if the file does not say.
        scales: Divide an image's pixels by 255.
        is_mask: Its pixels name classes, or are yes and no.
        reason: Why it ``scales`` or does not.
    """

    shape: Shape = ()
    scales: bool = True
    resizes: bool = False
    is_mask: bool = False
    reason: str = ""


def form_of(
    options: Options, catalog: Catalog | None, graph: Graph, name: str, role: Message, shape: Shape
) -> Form:
    """``role`` is the executor, optimizer or monitor that feeds the variable ``name``."""
    column = next((v.data_name for v in role.data_variable if v.variable_name == name), name)
    if labels.takes_class_numbers(graph, name):
        scales, reason = False, "they are class numbers"
    elif options.scale_images is not None:
        scales, reason = options.scale_images, "the options say so"
    elif getattr(role, "no_image_normalization", False):
        scales, reason = False, "the executor says so"
    else:
        scales, reason = _as_in_training(catalog, graph, name, role, column)
    return Form(shape, scales, options.resize_images, labels.is_mask(graph, name), reason)


def _as_in_training(
    catalog: Catalog | None, graph: Graph, name: str, role: Message, column: str
) -> tuple[bool, str]:
    step = scaling_step(graph, name)
    for dataset, was_scaled_inside in _sources(catalog, role, column) if catalog else ():
        times = (not dataset.no_image_normalization) + was_scaled_inside
        if bool(step) == was_scaled_inside:
            return times > was_scaled_inside, f"the dataset {dataset.name!r} says so"
        if not step:
            return True, "the network that was trained scales them"
        if times > 1:
            return True, f"the dataset {dataset.name!r} says so"
        break
    return (False, f"{step} scales them") if step else (True, "that is nnabla's default")


def _sources(catalog: Catalog, role: Message, column: str) -> Iterator[tuple[Message, bool]]:
    """Yields the datasets of a column, each with whether the network that it feeds scales it."""
    optimizers, monitors = catalog.roles("optimizer"), catalog.roles("monitor")
    optimizers.sort(key=lambda each: each is not role)
    monitors.sort(key=lambda each: each is not role)
    for each in optimizers + monitors:
        names = [v.variable_name for v in each.data_variable if v.data_name == column]
        datasets = filter(None, map(catalog.named["dataset"].get, reversed(each.dataset_name)))
        if names and (dataset := next(datasets, None)) is not None:
            with contextlib.suppress(NnpError):  # until that network is asked for
                yield dataset, bool(scaling_step(catalog.graph(each.network_name), names[0]))


def scaling_step(graph: Graph, name: str) -> Step | None:
    """Returns the function that shows a network to take pixels from 0 to 255, if one does."""
    factor = 1.0
    while len(users := graph.users.get(name, [])) == 1 and users[0].type in _KEEPING_THE_RANGE:
        (step,) = users
        if step.inputs[0] != name or not step.outputs:
            break
        factor *= abs(step.fields["val"]) if step.type == "MulScalar" else 1
        is_centring = (
            step.type == "AddScalar" and factor == 1 and -step.fields["val"] >= _LEAST_MEAN
        )
        if is_centring or _LEAST_FACTOR <= factor <= _MOST_FACTOR:
            return step
        name = step.outputs[0]
    return None
