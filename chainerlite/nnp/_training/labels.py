"""How many classes a network's losses tell apart, and whether a folder's classes fit them."""

from __future__ import annotations

from chainerlite.nnp._data.folders import FolderDataset
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._graph.graph import Graph, Step

OVER_CLASSES = "SoftmaxCrossEntropy", "CategoricalCrossEntropy"
_OVER_TWO = "BinaryCrossEntropy", "SigmoidCrossEntropy"


def class_count(graph: Graph, loss: Step) -> int | None:
    """Returns None for any other function, and where the file declares no shape that tells."""
    if loss.type not in OVER_CLASSES:
        return 2 if loss.type in _OVER_TWO else None
    shape, axis = graph.variables[loss.inputs[0]].shape, loss.fields["axis"]
    return shape[axis] if -len(shape) <= axis < len(shape) and shape[axis] > 0 else None


def expect_labels_to_fit(folder: FolderDataset, graph: Graph, variable: str) -> None:
    """A loss over two classes would take any label, and train on nonsense."""
    needed = max(folder.classes.values()) + 1
    for loss in graph.users.get(variable, ()):
        if loss.inputs[1:] == (variable,) and needed > (class_count(graph, loss) or needed):
            cure = "use a model with a loss over several classes"
            if loss.type in OVER_CLASSES:
                cure = f"give it a new last layer, as --classes {needed} does"
            if folder.is_numbered and needed > len(folder.classes):
                cure = f"folders named by numbers are those labels, so count from 0, or {cure}"
            raise NnpError(
                f"{folder.path} needs {needed} classes, but {loss} has "
                f"{class_count(graph, loss)}; {cure}"
            )
