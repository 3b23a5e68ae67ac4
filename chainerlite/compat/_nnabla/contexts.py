"""The calls that choose a context. Whichever is chosen, the CPU computes in float32."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from chainerlite._errors import expect_choice


@dataclasses.dataclass
class Context:
    backend: Sequence[str] = ("cpu:float",)
    array_class: str = ""
    device_id: str = "0"


_chosen = [Context()]


def get_extension_context(ext_name: str, **kw: Any) -> Context:
    names = "cpu", "cuda", "cudnn", "cuda.cudnn"
    expect_choice("get_extension_context", "ext_name", ext_name, *names)
    return Context(device_id=str(kw.get("device_id", 0)))


def get_current_context() -> Context:
    return _chosen[-1]


def set_default_context(ctx: Context) -> None:
    _chosen[0] = ctx


@contextlib.contextmanager
def context_scope(ctx: Context) -> Iterator[None]:
    _chosen.append(ctx)
    try:
        yield
    finally:
        _chosen.pop()
