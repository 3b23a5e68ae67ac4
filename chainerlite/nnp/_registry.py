"""The table from nnabla's function types to the Python functions that compute them."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from chainerlite._errors import listed
from chainerlite.nnp._call import Call
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._graph.graph import Step

Function = TypeVar("Function", bound=Callable[..., Any])
Positions = Sequence[int] | Callable[[Step], Iterable[int]]

_HINTS = {"inplace"}  # it tells nnabla where to put a result, and changes no value


class Converter:
    def __init__(self, function: Callable[..., Any], state: Positions) -> None:
        self.function = function
        self.is_stock = getattr(function, "__module__", "").startswith(f"{__package__}.")
        self._state = state
        given = inspect.signature(function).parameters.values()
        kinds = {each.kind for each in given}
        inputs = [each for each in given if each.kind <= each.POSITIONAL_OR_KEYWORD]
        keywords = [each for each in given if each.kind is each.KEYWORD_ONLY]
        self.fields = [each.name for each in keywords if each.name != "call"]
        self.takes_call = len(self.fields) < len(keywords)
        self._takes_any_field = inspect.Parameter.VAR_KEYWORD in kinds
        self._fewest = sum(each.default is each.empty for each in inputs)
        self._most = math.inf if inspect.Parameter.VAR_POSITIONAL in kinds else len(inputs)

    def state(self, step: Step) -> list[str]:
        """Returns the inputs that the function keeps its state in, which are never trained."""
        positions = self._state(step) if callable(self._state) else self._state
        return [step.inputs[i] for i in positions if -len(step.inputs) <= i < len(step.inputs)]

    def objection(self, step: Step) -> str | None:
        """Says why this converter cannot compute the step, if it cannot."""
        if not self._fewest <= len(step.inputs) <= self._most:
            most = "" if self._most == self._fewest else f" to {self._most}".replace("inf", "any")
            return f"{step} needs {self._fewest}{most} inputs, got {len(step.inputs)}"
        used = self.arguments(step).keys() | _HINTS
        if unused := [name for name, value in step.fields.items() if value and name not in used]:
            return f"{step} sets {listed(unused)}, which is not supported"
        return None

    def arguments(self, step: Step) -> dict[str, Any]:
        if self._takes_any_field:
            return dict(step.fields)
        return {name: step.fields[name] for name in self.fields if name in step.fields}

    def run(self, step: Step, inputs: Sequence[Any], call: Call) -> Any:
        context = {"call": call} if self.takes_call else {}
        return self.function(*inputs, **self.arguments(step), **context)


converters: dict[str, Converter] = {}


def converter(
    *types: str, state: Positions = (), replace: bool = False
) -> Callable[[Function], Function]:
    """Returns a decorator that makes a Python function compute one of nnabla's function types.

    The function gets the inputs by position, as Variables, and returns a Variable or an array, or a
    tuple of them. Its keyword-only parameters get the settings of the same names, and one named
    ``call`` gets a `Call`. If a file sets anything else, the network is refused by that name.

    A setting that the file leaves out is 0, false or empty. A type that nnabla does not have gets
    only the settings that its text block gives.

    Args:
        *types: The names of the function types, such as "Tanh".
        state: The positions of inputs, such as running means, that are never to be trained.
        replace: Take the place of an existing converter, which is otherwise an error.
    """
    if not types or not all(isinstance(each, str) for each in types):
        raise TypeError(f'converter: needs names of types, as in @converter("Tanh"), got {types}')

    def register(function: Function) -> Function:
        if (taken := [each for each in types if each in converters]) and not replace:
            raise ValueError(f"converter: {listed(taken)} has one; pass replace=True to replace it")
        converters.update(dict.fromkeys(types, Converter(function, state)))
        return function

    return register


class Traits(NamedTuple):
    """What is so of a function type, whichever converter computes it."""

    takes_integers: bool = False  # which may have more bits than a float32 keeps
    writes_to_input: bool = False
    counts_runs: bool = False  # even with no seed
    draws_only_in_training: bool = False  # though it has a seed
    batch_statistics: tuple[str, ...] = ()  # the settings that together make it measure its batch


_traits: dict[str, Traits] = {}


def declare(kind: str, **given: Any) -> None:
    """Gives a function type some `Traits`."""
    _traits[kind] = Traits(**given)


def traits(step: Step) -> Traits:
    return _traits.get(step.type, Traits())


def measures_its_batch(step: Step) -> bool:
    """Says whether the step uses its batch's statistics in training, and stored ones otherwise."""
    names = traits(step).batch_statistics
    keeps_statistics = bool(names) and bool(converters[step.type].state(step))
    return keeps_statistics and all(map(step.fields.get, names))


def counts_its_runs(step: Step) -> bool:
    """Says whether the step may ask `Call.count`, as any converter of a user's may."""
    found = converters.get(step.type)
    is_foreign = found is not None and found.takes_call and not found.is_stock
    return is_foreign or traits(step).counts_runs or step.fields.get("seed", -1) != -1


def objections(steps: Sequence[Step]) -> list[str]:
    """Returns a line for the unsupported types, and one for each other step that cannot run."""
    absent = dict.fromkeys(step.type for step in steps if step.type not in converters)
    lines = [f"unsupported function types: {', '.join(map(repr, absent))}"] if absent else []
    sample = {step.source: step for step in steps if step.type in converters}  # one of each loop
    found = (converters[step.type].objection(step) for step in sample.values())
    return [*lines, *filter(None, found)]


def expect_supported(steps: Sequence[Step]) -> None:
    if lines := objections(steps):
        raise NnpError("; ".join(lines[:10]) + "; ..." * (len(lines) > 10))
