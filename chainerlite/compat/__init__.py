"""Makes ``import chainer`` and ``import nnabla`` give chainerlite, for scripts to run unchanged."""

from __future__ import annotations

import functools
import sys
from typing import Any

from chainerlite.compat import _modules
from chainerlite.compat._paths import ALIASES, MODULES

__all__ = ["install"]


def install(*, old_numpy: bool = False) -> None:
    """Registers ``chainer``, ``chainermn``, ``onnx_chainer`` and ``nnabla``, also in workers.

    ``old_numpy`` also brings back removed names such as ``numpy.float`` and
    ``collections.Iterable``. Calling it again does no harm.
    """
    root = _modules.module_at("")
    if sys.modules.setdefault("chainer", root) is not root:
        raise RuntimeError("compat.install: the real chainer is already imported; call this first")
    if _modules.Refuser not in sys.meta_path:
        sys.meta_path[:0] = _modules.LateFinder, _modules.Refuser
        for path in *MODULES, *ALIASES:
            sys.modules[f"chainer.{path}"] = _modules.module_at(path)
        sys.modules["chainerx"] = _modules.chainerx()
        _ForWorkers.attach()
    if old_numpy:
        from chainerlite.compat import _old_numpy

        _old_numpy.restore()
        _ForWorkers.old_numpy = True


class _ForWorkers:
    """Calls `install` when it is unpickled.

    A spawned worker starts from a fresh interpreter. It unpickles what its parent has prepared
    before it imports the script, which is the one moment early enough.
    """

    old_numpy = False

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(install, old_numpy=self.old_numpy), ()

    @classmethod
    def attach(cls) -> None:
        from multiprocessing import spawn

        prepare = spawn.get_preparation_data
        vars(spawn)["get_preparation_data"] = lambda name: {**prepare(name), "chainerlite": cls()}
