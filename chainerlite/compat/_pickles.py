"""Turns the attributes of links and optimizers that Chainer pickled into ours."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from chainerlite import optimizer
from chainerlite._autograd import Parameter
from chainerlite.initializers import Constant
from chainerlite.link import Chain, Link, Sequential
from chainerlite.link_hooks import SpectralNormalization, WeightStandardization
from chainerlite.optimizer._hooks import Hooks

State = dict[str, Any]

_ONLY_CHAINERS = {"_cpu", "_device", "_device_id", "_overridden_to_methods", "_Link__init_done"}
# What older versions of a stock link did not store, by the name of the class or of a base.
_LATER: dict[str, State] = {
    "BatchNormalization": {"axis": None},
    "Classifier": {"label_key": -1},
    "ConvolutionND": {"cover_all": False},
    "EmbedID": {"ignore_label": None},
    "Filtering": {
        "dilate": 1,
        "groups": 1,
        "in_channels": None,
        "out_channels": None,
        "ksize": None,
    },
    "Linear": {"in_size": None, "out_size": None},
}


class BinaryHierarchicalSoftmaxFunction:
    """Only holds what was pickled, until its owner has read that."""


_Hookable = type("_Hookable", (), {})


def _upgrade_link(link: Link, state: State) -> None:
    kinds = {
        kind.__name__ for kind in type(link).__mro__ if kind.__module__.startswith("chainerlite")
    }
    for name in _ONLY_CHAINERS:
        state.pop(name, None)
    for kind in kinds & _LATER.keys():
        state |= _LATER[kind] | state
    state["_params"], state["_persistent"] = set(state["_params"]), set(state["_persistent"])
    for name in state["_params"]:
        if not isinstance(old := state[name], Parameter):  # Chainer 1 had no such class
            old.__dict__ = vars(Parameter(old.array, name=name)) | {"_grad": old.grad}
            old.__class__ = Parameter
            old._shared.join(old)
    if isinstance(link, Chain | Sequential):
        state["_children"] = (set if isinstance(link, Chain) else collections.deque)(
            state["_children"]
        )
    for hook in (state.get("_local_link_hooks") or {}).values():
        if isinstance(hook, SpectralNormalization | WeightStandardization):
            vars(hook).setdefault("_swaps", {})
    if "BatchNormalization" in kinds:
        dtype = state["_dtype"] = state.pop("_highprec_dtype", None) or state["avg_mean"].dtype
        for name, usual in ("_initial_avg_mean", 0), ("_initial_avg_var", 1):
            if not callable(given := state.get(name)):
                state[name] = Constant(usual if given is None else given, dtype)
    if "BinaryHierarchicalSoftmax" in kinds and "_func" in state:
        old = state.pop("_func")
        edges, lengths = 2 * old.paths.astype(np.int64) + (old.codes < 0), np.diff(old.begins)
        above, parents = np.roll(edges, 1), np.full(old.parser_size + 1, -1)
        parents[old.paths] = np.where(old.paths == 0, -1, above)
        leaves = np.where(lengths > 0, edges[old.begins[1:] - 1], -1)
        state.update(_leaves=leaves, _parents=parents, _depth=int(lengths.max()))


def _set_link(link: Link, state: State) -> None:
    if not _ONLY_CHAINERS.isdisjoint(state):
        _upgrade_link(link, state := dict(state))
    vars(link).update(state)
    if "ws" not in state and hasattr(type(link), "_list_parameters"):  # an NStep of Chainer 1
        link._list_parameters()  # type: ignore[attr-defined]


def _set_hyperparameter(hyperparam: Any, state: Any) -> None:
    values = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state
    for name, value in values.items():
        setattr(hyperparam, name, value)


def _set_hooked(owner: Any, state: State) -> None:
    """For an optimizer or a rule. Their hooks have moved twice in Chainer's history."""
    vars(owner).update(state)
    if isinstance(state.get("_hooks"), Hooks) or not (state.keys() & {"t", "enabled"}):
        return
    old, owner._hooks = vars(state["_hookable"]) if "_hookable" in state else state, Hooks()
    for timing, name in (
        ("pre", "_hooks"),
        ("pre", "_pre_update_hooks"),
        ("post", "_post_update_hooks"),
    ):
        for key, hook in (old.get(name) or {}).items():
            owner._hooks.add(hook, key, timing)
    vars(owner).pop("_hookable", None)
    if "_states" in state:
        _give_rules(owner, vars(owner).pop("_states"))
    elif isinstance(owner, optimizer.GradientMethod) and _is_stock(owner):
        vars(owner.hyperparam).update(type(owner)().hyperparam.get_dict() | vars(owner.hyperparam))


def _is_stock(owner: Any) -> bool:
    return type(owner).__module__.startswith("chainerlite")


def _give_rules(owner: Any, states: State) -> None:
    """An optimizer of Chainer 1 kept its values and every parameter's state itself."""
    if _is_stock(owner):
        values = vars(hyperparam := type(owner)().hyperparam)
        values.update({name: vars(owner).pop(name) for name in values.keys() & vars(owner)})
        owner.hyperparam = hyperparam
    for path, param in owner.target.namedparams():
        owner._give_rule(param)
        param.update_rule.t, param.update_rule._state = owner.t, states.get(path)


def accept() -> None:
    """Lets ``pickle.load`` fill our objects with what Chainer's had."""
    for kind, method in [
        (Link, _set_link),
        (optimizer.Hyperparameter, _set_hyperparameter),
        (optimizer.Optimizer, _set_hooked),
        (optimizer.UpdateRule, _set_hooked),
    ]:
        kind.__setstate__ = method  # type: ignore[attr-defined]
    vars(optimizer).update(_Hookable=_Hookable, _OptimizerHookable=_Hookable)
