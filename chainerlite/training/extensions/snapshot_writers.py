"""Writers, which put a snapshot on the disk: at once, or in a thread while training goes on."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite import _lazy
from chainerlite._io.files import replacing_by_name
from chainerlite.serializers import save_npz

__all__ = ["SimpleWriter", "StandardWriter", "ThreadWriter", "Writer"]


class Writer:
    """Called as ``writer(filename, outdir, target)``, with a dictionary of arrays as the target."""

    _after_saving: tuple[Callable[[str], None], ...] = ()  # each is given the file's name

    def __call__(self, filename: str, outdir: Any, target: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")

    def save(
        self, filename: str, outdir: Any, target: Any, savefun: Callable[..., Any], **kwds: Any
    ) -> None:
        """Has ``savefun(path, target, **kwds)`` write a file that appears whole or not at all."""
        path = os.path.join(outdir, filename)
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with replacing_by_name(path) as temporary:
            savefun(temporary, target, **kwds)
        for hook in self._after_saving:
            hook(filename)

    def finalize(self) -> None:
        """Returns when everything has been written."""


class _WithSavefun(Writer):
    def __init__(self, savefun: Callable[..., Any] = save_npz, **kwds: Any) -> None:
        self._savefun = savefun
        self._kwds = kwds


class SimpleWriter(_WithSavefun):
    """Writes before it returns, with ``savefun(path, target, **kwds)``."""

    def __call__(self, filename: str, outdir: Any, target: Any) -> None:
        self.save(filename, outdir, target, self._savefun, **self._kwds)


def _frozen(target: Any) -> Any:
    """Returns a copy of the arrays, which training is about to change."""
    if not isinstance(target, dict):
        return target
    return {key: x.copy() if isinstance(x, np.ndarray) else x for key, x in target.items()}


class StandardWriter(_WithSavefun):
    """Gives a copy of each snapshot to a worker, once the last worker has finished."""

    _worker: Any = None
    _error: Exception | None = None

    def create_worker(self, filename: str, outdir: Any, target: Any, **kwds: Any) -> Any:
        """Returns an object with ``start`` and ``join`` that writes the snapshot."""
        raise NotImplementedError(f"{type(self).__name__} does not define create_worker")

    def __call__(self, filename: str, outdir: Any, target: Any) -> None:
        self._wait()
        worker = self.create_worker(filename, outdir, _frozen(target), **self._kwds)
        worker.start()
        self._worker = worker

    def _wait(self) -> None:
        if self._worker is not None:
            self._worker.join()
        error, self._worker, self._error = self._error, None, None
        if error is not None:
            raise error

    def finalize(self) -> None:
        self._wait()


class ThreadWriter(StandardWriter):
    """Writes each snapshot in a thread. An error there is raised by the next call or `finalize`."""

    def create_worker(
        self, filename: str, outdir: Any, target: Any, **kwds: Any
    ) -> threading.Thread:
        def write() -> None:
            try:
                self.save(filename, outdir, target, self._savefun, **kwds)
            except Exception as error:
                self._error = error

        return threading.Thread(target=write)


__getattr__ = _lazy.with_fallback(__name__)
