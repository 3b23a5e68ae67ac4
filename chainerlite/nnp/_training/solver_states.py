"""Hands the solver state in a file to its optimizers, and theirs to a file that is saved."""

from __future__ import annotations

import logging
from collections.abc import Mapping

from chainerlite._errors import listed
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._files import checkpoints
from chainerlite.nnp._files.checkpoints import Checkpoint, Mark, SolverState
from chainerlite.nnp._running.catalog import Catalog
from chainerlite.nnp._training.optimizer import Optimizer

warn = logging.getLogger("chainerlite.nnp").warning


def stored(checkpoint: Checkpoint, catalog: Catalog) -> dict[str, SolverState]:
    """Returns the states by their optimizers, or none if no solver has taken a step."""
    states, known = checkpoint.states(catalog.options.size_limit), catalog.named["optimizer"]
    if not any(kept.t for state in states.values() for kept in state.parameters.values()):
        return {}
    # The members may lie in a folder of the archive.
    states = {k if k in known else k.rpartition("/")[2]: each for k, each in states.items()}
    if unknown := [name for name in states if name not in known]:
        raise NnpError(f"needs the state of {listed(known)}, got that of {listed(unknown)}")
    return states


def restore(optimizers: Mapping[str, Optimizer], states: Mapping[str, SolverState]) -> None:
    """Changes none of them unless the states fit them all."""
    slots = {}
    for name, optimizer in optimizers.items() if states else ():
        with blaming(f"the state of {optimizer}"):
            slots[optimizer] = optimizer._slots_from(states[name]) if name in states else {}
    for optimizer, found in slots.items():
        optimizer._slots = found
        lacking = [k for k in optimizer._trained() if k not in found and k in optimizer._store]
        if lacking:
            warn("%s has no stored state for %s, which start afresh", optimizer, listed(lacking))


def restore_or_warn(optimizers: Mapping[str, Optimizer], catalog: Catalog) -> bool:
    """For training that needs no state, and so is not refused for it. Says if any is used."""
    checkpoint = catalog.checkpoint
    try:
        if checkpoint.has_states and catalog.store.replaced:
            raise NnpError(f"{listed(sorted(catalog.store.replaced))} has a new link")
        restore(optimizers, states := stored(checkpoint, catalog))
    except NnpError as error:
        warn("The solver state in %s is not used: %s", checkpoint.label, error)
        return False
    return bool(states)


def members(optimizers: Mapping[str, Optimizer], catalog: Catalog) -> dict[str, bytes]:
    """Returns those of a file that is saved now. What came with the weights goes with them."""
    checkpoint = Checkpoint() if catalog.store.replaced else catalog.checkpoint
    if not (used := {name: each for name, each in optimizers.items() if each._has_run}):
        return checkpoint.members
    states = {name: each._solver_state() for name, each in used.items()}
    if catalog.named["optimizer"].keys() - used.keys():
        try:
            states = stored(checkpoint, catalog) | states
        except NnpError as error:
            warn("The solver state in %s is not saved again: %s", checkpoint.label, error)
    reached = max(each._reached for each in used.values())
    return checkpoints.as_members(states, Mark("", reached or None))
