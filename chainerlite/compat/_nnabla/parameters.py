"""``nnabla.parameter`` and ``nnabla.initializer``: the scopes of parameters, and their files."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from chainerlite import nnp
from chainerlite.backend._arrays import Shape
from chainerlite.compat._nnabla.graph import Variable, expect_given
from chainerlite.nnp._errors import blaming
from chainerlite.nnp._files.parameter_files import Stored

Scope = dict[str, Any]  # of parameters and inner scopes

_open: list[tuple[Scope, str]] = [({}, "")]  # the scopes that have been entered, and their paths


def get_current_parameter_scope() -> Scope:
    return _open[-1][0]


@contextlib.contextmanager
def parameter_scope(name: str, scope: Scope | None = None) -> Iterator[Scope]:
    inner, path = _open[-1] if scope is None else (scope, "")
    for part in filter(None, name.split("/")):
        inner, path = inner.setdefault(part, {}), f"{path}{part}/"
        if not isinstance(inner, dict):
            raise ValueError(f"parameter_scope: needs a scope, but {path[:-1]!r} is a parameter")
    _open.append((inner, path))
    try:
        yield inner
    finally:
        _open.pop()


def get_parameter(key: str) -> Variable | None:
    path, _, name = key.rpartition("/")
    with parameter_scope(path) as scope:
        return scope.get(name)


def set_parameter(key: str, param: Variable) -> None:
    path, _, name = key.rpartition("/")
    with parameter_scope(path) as scope:
        scope[name] = param


def get_parameter_or_create(
    name: str,
    shape: Shape | None = None,
    initializer: Any = None,
    need_grad: bool = True,
    as_need_grad: bool | None = None,
) -> Variable:
    """A new one awaits a file, unless it is given an array, or is a constant that never trains."""
    whole = _open[-1][1] + name
    if (found := get_parameter(name)) is None:
        is_trained = need_grad and as_need_grad is not False
        if isinstance(initializer, np.ndarray):
            found = Variable.from_numpy_array(initializer)
        elif shape is None:
            raise ValueError(f"parameter {whole!r} is new, and needs a shape or an array, got none")
        elif isinstance(initializer, ConstantInitializer) and not is_trained:
            found = Variable.from_numpy_array(initializer(shape))
        else:
            found = Variable(shape).apply(d=np.nan)
            found.data.awaits = whole
    if shape is not None and found.shape != tuple(shape):
        raise ValueError(f"parameter {whole!r} needs shape {tuple(shape)}, but has {found.shape}")
    set_parameter(name, found.apply(need_grad=need_grad))
    return found


def get_parameters(
    params: dict[str, Variable] | None = None, path: str = "", grad_only: bool = True
) -> dict[str, Variable]:
    params = {} if params is None else params
    for name, value in get_current_parameter_scope().items():
        whole = f"{path}/{name}" if path else name
        if isinstance(value, dict):
            with parameter_scope(name):
                get_parameters(params, whole, grad_only)
        elif value.need_grad or not grad_only:
            params[whole] = value
    return params


def clear_parameters() -> None:
    get_current_parameter_scope().clear()


def take(stored: Mapping[str, Any]) -> None:
    """Copies a file's parameters into the current scope: all of them, or none."""
    for name, new in stored.items():
        if (old := get_parameter(name)) is not None and getattr(old, "shape", None) != new.shape:
            has = f"has shape {old.shape}" if isinstance(old, Variable) else "is a scope"
            raise nnp.NnpError(f"it gives {name!r} shape {new.shape}, but the script's {has}")
    for name, new in stored.items():
        parameter = get_parameter_or_create(name, new.shape, need_grad=new.need_grad)
        parameter.d, parameter.data.awaits = new.array, None


def load_parameters(path: Any, *, extension: str = ".nntxt") -> None:
    """The contents of a file object tell what it is, so ``extension`` is not needed."""
    archive = nnp.Nnp(path)
    with blaming(archive):
        take(archive.get_parameters())


def as_stored(parameters: Mapping[str, Variable]) -> dict[str, Stored]:
    expect_given(parameters.values())
    return {name: Stored(x.d.astype(np.float32), x.need_grad) for name, x in parameters.items()}


def save_parameters(path: Any, params: Any = None, extension: str | None = None) -> None:
    params = get_parameters(grad_only=False) if params is None else params
    nnp.save_parameters(path, as_stored(params), extension)


@dataclasses.dataclass
class ConstantInitializer:
    value: float = 0

    def __call__(self, shape: Shape) -> np.ndarray:
        return np.full(shape, self.value, np.float32)


@dataclasses.dataclass
class NormalInitializer:
    sigma: float = 1.0
    rng: Any = None

    def __call__(self, shape: Shape) -> np.ndarray:
        return np.asarray((self.rng or np.random).normal(0, self.sigma, shape), np.float32)


@dataclasses.dataclass
class UniformInitializer:
    lim: tuple[float, float] = (-1, 1)
    rng: Any = None

    def __call__(self, shape: Shape) -> np.ndarray:
        return np.asarray((self.rng or np.random).uniform(*self.lim, shape), np.float32)


def calc_normal_std_glorot(inmaps: int, outmaps: int, kernel: Shape = (1, 1)) -> float:
    return math.sqrt(2 / (inmaps + outmaps) / math.prod(kernel))


def calc_normal_std_he_forward(inmaps: int, outmaps: int, kernel: Shape = (1, 1)) -> float:
    return calc_normal_std_glorot(inmaps, 0, kernel)


def calc_normal_std_he_backward(inmaps: int, outmaps: int, kernel: Shape = (1, 1)) -> float:
    return calc_normal_std_glorot(0, outmaps, kernel)


def calc_uniform_lim_glorot(inmaps: int, outmaps: int, kernel: Shape = (1, 1)) -> tuple[float, ...]:
    limit = math.sqrt(3) * calc_normal_std_glorot(inmaps, outmaps, kernel)
    return -limit, limit
