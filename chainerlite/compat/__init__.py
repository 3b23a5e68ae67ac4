"""Makes ``import chainer`` and ``import nnabla`` give chainerlite, for scripts to run unchanged."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any, ClassVar

from chainerlite.compat import _modules
from chainerlite.compat._paths import ALIASES, MODULES

__all__ = ["install"]


def install(*, old_numpy: bool = False, cpu: bool = False, chainer1: bool = False) -> None:
    """Registers ``chainer``, ``chainermn``, ``onnx_chainer`` and ``nnabla``, also in workers.

    Call it before they are imported. Calling it again does no harm, and turns nothing off.

    Args:
        old_numpy: Bring back removed names such as ``numpy.float`` and ``collections.Iterable``.
        cpu: Let the CPU play the GPU: ``import cupy``, ``to_gpu`` and the device calls work on
            NumPy's arrays.
        chainer1: Give Chainer 1's spellings, such as ``volatile=`` and ``test=``, their meanings.
    """
    root = _modules.module_at("")
    if sys.modules.setdefault("chainer", root) is not root:
        raise RuntimeError("compat.install: the real chainer is already imported; call this first")
    if _modules.Refuser not in sys.meta_path:
        from chainerlite.compat import _advice, _pickles

        sys.meta_path[:0] = _modules.LateFinder, _modules.Refuser, _modules.Metadata
        for path in *MODULES, *ALIASES:
            sys.modules[f"chainer.{path}"] = _modules.module_at(path)
        sys.modules["chainerx"] = _modules.chainerx()
        _pickles.accept()
        _advice.add_to_tracebacks()
        _ForWorkers.attach()
    for name, is_wanted in {"old_numpy": old_numpy, "cpu": cpu, "chainer1": chainer1}.items():
        if is_wanted and name not in _ForWorkers.flags:
            importlib.import_module(f"{__name__}._{name}").enable()
            _ForWorkers.flags[name] = True


class _ForWorkers:
    """Calls `install` when it is unpickled.

    A spawned worker starts from a fresh interpreter. It unpickles what its parent has prepared
    before it imports the script, which is the one moment early enough.
    """

    flags: ClassVar[dict[str, bool]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(install, **self.flags), ()

    @classmethod
    def attach(cls) -> None:
        from multiprocessing import spawn

        prepare = spawn.get_preparation_data
        vars(spawn)["get_preparation_data"] = lambda name: {**prepare(name), "chainerlite": cls()}
