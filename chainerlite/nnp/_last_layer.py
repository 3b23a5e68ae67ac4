"""Gives a classifier a new last layer, with another number of classes."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any

from chainerlite import links as L
from chainerlite._errors import listed
from chainerlite.link import Link
from chainerlite.nnp._archive import Nnp
from chainerlite.nnp._data.labels import OVER_CLASSES, class_count
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._graph.graph import Graph, Step
from chainerlite.nnp._running.store import Store

_BY_HAND = "assign the new layers in Python, and save the model"


def with_classes(archive: Nnp, count: int) -> tuple[Nnp, list[str], str]:
    """Returns the model with that many classes, and the scopes of its new layers.

    Last comes the label of the file whose solver state is lost by that, or "" if none has any.
    ``archive`` is changed on the way, and is of no more use.
    """
    catalog, scopes = archive._catalog, []
    with blaming(f"--classes {count}"):
        for graph, loss in _losses(archive):
            network = archive.get_network(graph.name, outputs=loss.inputs[0])
            for step, scope in _last_layers(graph, loss, catalog.store):
                if scope not in scopes:
                    network[scope] = _renewed(step, network[scope], count)
                    scopes.append(scope)
        # Saving brings all the declared shapes up to date, and checks that they fit together.
        archive.save(file := io.BytesIO())
        changed = Nnp(file.getvalue(), options=catalog.options)
        changed._catalog.folders.update(catalog.folders)
        for graph, loss in _losses(changed):
            if (found := class_count(graph, loss)) not in (count, None):
                raise NnpError(f"{loss} has {found} with a new {listed(scopes)}; {_BY_HAND}")
    return changed, scopes, catalog.checkpoint.label * catalog.checkpoint.has_states


def _losses(archive: Nnp) -> list[tuple[Graph, Step]]:
    """Returns the losses over classes in the networks that are trained."""
    catalog, found = archive._catalog, []
    catalog.message("optimizer", None)
    for name in dict.fromkeys(each.network_name for each in catalog.named["optimizer"].values()):
        graph = catalog.graph(name)
        losses = [s for s in graph.steps if s.type in OVER_CLASSES and len(s.inputs) == 2]
        if len(labels := dict.fromkeys(loss.inputs[1] for loss in losses)) > 1:
            raise NnpError(f"{graph} needs one label, got {listed(labels)}; {_BY_HAND}")
        found += [(graph, loss) for loss in losses]
    if not found:
        raise NnpError(
            f"needs a model that is trained with a {' or a '.join(OVER_CLASSES)}; "
            "one with a binary loss takes two classes without this option"
        )
    return found


def _last_layers(graph: Graph, loss: Step, store: Store) -> Iterator[tuple[Step, str]]:
    """Goes back from the loss to an Affine or a Convolution, and yields each link's scope."""
    step = loss
    while step.inputs and step.inputs[0] in graph.makers:
        step = graph.steps[graph.makers[step.inputs[0]]]
        if not (weights := list(filter(graph.is_parameter, step.inputs[1:]))):
            continue
        is_known = step.type in ("Affine", "Convolution", "BatchNormalization")
        if not is_known or weights[0] not in store.owners or step.fields.get("group", 1) > 1:
            raise NnpError(f"cannot make a new {step}; {_BY_HAND}")
        yield step, store.owners[weights[0]][0]
        if step.type != "BatchNormalization":
            return
    raise NnpError(f"needs an Affine or a Convolution before {loss}")


def _renewed(step: Step, old: Any, count: int) -> Link:
    if step.type == "BatchNormalization":
        uses = {"use_gamma": old.gamma is not None, "use_beta": old.beta is not None}
        return L.BatchNormalization(count, old.decay, old.eps, axis=old.axis, **uses)
    _, inputs, *ksize = old.W.shape
    if step.type == "Affine":
        return L.Linear(inputs, count, old.b is None)
    return type(old)(inputs, count, ksize, old.stride, old.pad, old.b is None, dilate=old.dilate)
