"""Which of a network's inputs are labels, and what its losses can take for one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

import numpy as np

from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._graph.graph import Graph, Step

if TYPE_CHECKING:
    from chainerlite.nnp._data.folders import FolderDataset

OVER_CLASSES = "SoftmaxCrossEntropy", "CategoricalCrossEntropy"
OVER_TWO = "BinaryCrossEntropy", "SigmoidCrossEntropy"
OVER_NUMBERS = "SquaredError", "AbsoluteError", "HuberLoss", "EpsilonInsensitiveLoss"
_WITH_CLASS_NUMBERS = *OVER_CLASSES, "TopNError"
# They move values about, and change none.
MOVING = frozenset(
    "Flip Identity Pad RandomCrop RandomFlip RandomShift Reshape Slice Transpose".split()
)


def class_count(graph: Graph, loss: Step) -> int | None:
    """Returns None for any other function, and where the file declares no shape that tells."""
    if loss.type not in _WITH_CLASS_NUMBERS:
        return 2 if loss.type in OVER_TWO else None
    shape, axis = graph.variables[loss.inputs[0]].shape, loss.fields["axis"]
    return shape[axis] if -len(shape) <= axis < len(shape) and shape[axis] > 0 else None


def uses(graph: Graph, name: str, through: Collection[str] = MOVING) -> Iterator[tuple[Step, int]]:
    """Yields the functions that a variable's values reach, each with the place among its inputs."""
    waiting = [name]
    for variable in waiting:
        for step in graph.users.get(variable, ()):
            if step.type in through and step.inputs == (variable,):
                waiting += step.outputs
            else:
                yield step, step.inputs.index(variable)


def losses_of(graph: Graph, name: str) -> list[Step]:
    """Returns those that have the variable, as it is, for their label."""
    kinds = *_WITH_CLASS_NUMBERS, *OVER_TWO, *OVER_NUMBERS
    return [step for step, place in uses(graph, name) if place == 1 and step.type in kinds]


def _is_class_number(step: Step, place: int) -> bool:
    return step.type in (_WITH_CLASS_NUMBERS if place else ("Embed", "OneHot"))


def takes_class_numbers(graph: Graph, name: str) -> bool:
    found = list(uses(graph, name))
    return bool(found) and all(_is_class_number(*use) for use in found)


def is_mask(graph: Graph, name: str) -> bool:
    found = list(uses(graph, name, {*MOVING, "MulScalar", "AddScalar", "Round"}))
    if any(_is_class_number(*use) for use in found):
        return True
    return bool(found) and all(i == 1 and s.type in (*OVER_TWO, "BinaryError") for s, i in found)


def expect_labels_to_fit(
    values: np.ndarray, graph: Graph, name: str, blame: Callable[[int], str]
) -> None:
    """``values`` has a row for each example, and ``blame`` says where one came from.

    A loss would take any number, and train on nonsense.
    """
    for loss in losses_of(graph, name):
        count = class_count(graph, loss)
        if loss.type in OVER_TWO:
            is_good, needs = (values >= 0) & (values <= 1), "from 0 to 1"
        elif loss.type in _WITH_CLASS_NUMBERS:  # a negative one is left out
            is_good = (
                (values == np.floor(values)) & (abs(values) < np.inf) & (values < (count or np.inf))
            )
            needs = "that is a whole number" + (f" from 0 to {count - 1}" if count else "")
        else:
            continue
        if not is_good.all():
            place = tuple(np.argwhere(~is_good)[0])
            raise NnpError(
                f"{blame(int(place[0]))} needs a label {needs} for {loss}, got {values[place]:g}"
            )


def expect_classes_to_fit(folder: FolderDataset, graph: Graph, name: str) -> None:
    needed = max(folder.classes.values()) + 1
    for loss in losses_of(graph, name):
        if needed > (class_count(graph, loss) or needed):
            cure = "use a model with a loss over several classes"
            if loss.type in OVER_CLASSES:
                cure = f"give it a new last layer, as --classes {needed} does"
            if folder.is_numbered and needed > len(folder.classes):
                cure = f"folders named by numbers are those labels, so count from 0, or {cure}"
            raise NnpError(
                f"{folder.path} needs {needed} classes, but {loss} has "
                f"{class_count(graph, loss)}; {cure}"
            )
