"""Assertions, requirements, and stand-ins for the parts of a training."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import sys
import tempfile
import unittest
from collections.abc import Callable
from typing import Any
from unittest import mock

from chainerlite import gradient_check, serializers
from chainerlite._io.optional import needing
from chainerlite.training import Trainer


def assert_allclose(
    x: Any, y: Any, atol: float = 1e-5, rtol: float = 1e-4, verbose: bool = True
) -> None:
    """Raises AssertionError unless ``x`` is within ``atol`` and ``rtol`` of ``y`` everywhere.

    It calls `chainerlite.gradient_check.assert_allclose`, which has the formula and ``verbose``.
    """
    gradient_check.assert_allclose(x, y, atol, rtol, verbose)


def assert_warns(expected: type[Warning]) -> Any:
    """Returns a ``with`` block that fails unless it gives a warning of the class ``expected``."""
    return unittest.TestCase().assertWarns(expected)


def _is_met(text: str) -> bool:
    with needing("with_requires", "packaging"):
        from packaging.requirements import Requirement
    try:
        version = importlib.metadata.version((wanted := Requirement(text)).name)
    except importlib.metadata.PackageNotFoundError:
        return False
    return wanted.specifier.contains(version, prereleases=True)


def with_requires(*requirements: str) -> Callable[[Any], Any]:
    """Returns a decorator that skips a test unless ``requirements``, such as "scipy>=1", hold."""
    return unittest.skipUnless(all(map(_is_met, requirements)), f"needs {', '.join(requirements)}")


def without_requires(*requirements: str) -> Callable[[Any], Any]:
    """Returns a decorator that skips a test if all ``requirements`` hold. See `with_requires`."""
    return unittest.skipIf(all(map(_is_met, requirements)), f"has {', '.join(requirements)}")


def _through_a_file(save: Any, load: Any, source: Any, target: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        save(path := os.path.join(folder, "state"), source)
        load(path, target)


def save_and_load_npz(src: Any, dst: Any) -> None:
    """Saves the object ``src`` to a temporary .npz file, and loads that into ``dst``."""
    _through_a_file(serializers.save_npz, serializers.load_npz, src, dst)


def save_and_load_hdf5(src: Any, dst: Any) -> None:
    """Saves the object ``src`` to a temporary HDF5 file, and loads that into ``dst``."""
    _through_a_file(serializers.save_hdf5, serializers.load_hdf5, src, dst)


def get_trainer_with_mock_updater(
    stop_trigger: Any = (10, "iteration"), iter_per_epoch: int = 10, extensions: Any = None
) -> Trainer:
    """Returns a Trainer whose updater is a ``Mock`` that only counts, to test an extension with.

    Args:
        stop_trigger: When the run ends, as `Trainer` takes it.
        iter_per_epoch: How many iterations make an epoch.
        extensions: A list of extensions to add to the trainer.
    """
    updater = mock.Mock(**{"get_all_optimizers.return_value": {}})

    def stand_at(iteration: int) -> None:
        updater.iteration, updater.epoch = iteration, iteration // iter_per_epoch
        updater.epoch_detail = iteration / iter_per_epoch
        updater.is_new_epoch = (iteration - 1) // iter_per_epoch != updater.epoch
        updater.previous_epoch_detail = (iteration - 1) / iter_per_epoch if iteration else None

    def update() -> None:
        updater.update_core()
        stand_at(updater.iteration + 1)

    stand_at(0)
    updater.update = update
    return Trainer(updater, stop_trigger, extensions=extensions)


def run_module(name: str, file: str) -> None:
    """Runs the tests of a module that is started as a script, and exits with their status.

    Pass ``__name__`` as ``name`` and ``__file__`` as ``file``. It does nothing if the module was
    imported. It uses pytest if that is installed, and otherwise unittest.
    """
    if name != "__main__":
        return
    if importlib.util.find_spec("pytest"):
        sys.exit(importlib.import_module("pytest").main([file, "-v"]))
    importlib.import_module("unittest").main(name, argv=[file])
