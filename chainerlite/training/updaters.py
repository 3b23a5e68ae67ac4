"""Updaters, which take one training step: a batch, a loss, an update."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chainerlite.backend._devices import CPU, Device, optional_device
from chainerlite.dataset import DatasetMixin, concat_examples
from chainerlite.datasets import TupleDataset
from chainerlite.iterators import _next_arrays

__all__ = ["StandardUpdater", "Updater"]


def _by_name(given: Any) -> dict[str, Any]:
    return given if isinstance(given, dict) else {"main": given}


def _iterators_by_name(call: str, given: Any) -> dict[str, Any]:
    for iterator in (iterators := _by_name(given)).values():
        if isinstance(iterator, DatasetMixin | TupleDataset):
            raise TypeError(
                f"{call}: needs an iterator, got the dataset {type(iterator).__name__}; "
                "wrap it in iterators.SerialIterator"
            )
    return iterators


def _call_on_batch(function: Callable[..., Any], arrays: Any, *leading: Any) -> Any:
    """Passes a converted batch on: a tuple as arguments, a dictionary as keywords."""
    if isinstance(arrays, dict):
        return function(*leading, **arrays)
    return function(*leading, *arrays) if isinstance(arrays, tuple) else function(*leading, arrays)


class Updater:
    """What a Trainer needs of an updater, besides its ``iteration`` and ``epoch_detail``."""

    def connect_trainer(self, trainer: Any) -> None:
        """Called when a Trainer is made with this updater."""

    def get_optimizer(self, name: str) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define get_optimizer")

    def get_all_optimizers(self) -> dict[str, Any]:
        """Returns the optimizers by name. Their targets report under those names."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_all_optimizers")

    def update(self) -> None:
        """Takes one step."""
        raise NotImplementedError(f"{type(self).__name__} does not define update")

    def finalize(self) -> None:
        """Called when training ends, in whichever way."""

    def serialize(self, serializer: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define serialize")


def _of_main_iterator(name: str) -> Any:
    return property(lambda self: getattr(self._iterators["main"], name))


class StandardUpdater(Updater):
    """Updates the "main" optimizer with a batch of the "main" iterator.

    For anything else, such as a GAN, pass dictionaries and override `update_core`.

    Args:
        converter: Called as ``converter(batch, device)`` to make the loss function's arguments.
        device: Where the models and the batches go. None leaves both where they are.
        loss_func: By default the optimizer's target.
        loss_scale: A factor on the gradients during the backward pass, for float16.
        auto_new_epoch: Call the optimizer's ``new_epoch`` at the end of each epoch.
        input_device: Where the batches go, if that is not ``device``.
    """

    def __init__(
        self,
        iterator: Any,
        optimizer: Any,
        converter: Callable[..., Any] = concat_examples,
        device: Any = None,
        loss_func: Callable[..., Any] | None = None,
        loss_scale: float | None = None,
        auto_new_epoch: bool = True,
        *,
        input_device: Any = None,
    ) -> None:
        self._iterators = _iterators_by_name("StandardUpdater", iterator)
        self._optimizers = _by_name(optimizer)
        self.converter = converter
        self.device = optional_device("StandardUpdater", device)
        self._input_device = optional_device("StandardUpdater", input_device)
        self.loss_func = loss_func
        self.loss_scale = loss_scale
        self.auto_new_epoch = auto_new_epoch
        self.iteration = 0
        for each in self._optimizers.values():
            if loss_scale is not None:
                each._loss_scale = loss_scale
            if auto_new_epoch:
                each.use_auto_new_epoch = True
            if self.device is None or each.target is None:
                continue
            if self.device == CPU:
                each.target.to_cpu()
            else:  # not to_device, which would gather a model that is spread over several GPUs
                each.target.to_gpu(int(self.device))

    @property
    def input_device(self) -> Device | None:
        """Where the batches go."""
        return self._input_device or self.device

    @input_device.setter
    def input_device(self, device: Any) -> None:
        self._input_device = optional_device("StandardUpdater", device)

    epoch = _of_main_iterator("epoch")
    epoch_detail = _of_main_iterator("epoch_detail")
    previous_epoch_detail = _of_main_iterator("previous_epoch_detail")
    is_new_epoch = _of_main_iterator("is_new_epoch")

    def get_iterator(self, name: str) -> Any:
        return self._iterators[name]

    def get_optimizer(self, name: str) -> Any:
        return self._optimizers[name]

    def get_all_optimizers(self) -> dict[str, Any]:
        return dict(self._optimizers)

    def update(self) -> None:
        self.update_core()
        self.iteration += 1

    def update_core(self) -> None:
        """The step itself."""
        iterator, optimizer = self._iterators["main"], self._optimizers["main"]
        try:
            arrays = _next_arrays(iterator, self.converter, self.input_device)
        except StopIteration:
            raise RuntimeError(
                "StandardUpdater: the iterator ran out before training ended; give it repeat=True"
            ) from None
        loss_func = optimizer.target if self.loss_func is None else self.loss_func
        _call_on_batch(optimizer.update, arrays, loss_func)
        if self.auto_new_epoch and iterator.is_new_epoch:
            optimizer.new_epoch(auto=True)

    def finalize(self) -> None:
        for iterator in self._iterators.values():
            iterator.finalize()

    def serialize(self, serializer: Any) -> None:
        for name, iterator in self._iterators.items():
            iterator.serialize(serializer[f"iterator:{name}"])
        for name, optimizer in self._optimizers.items():
            optimizer.serialize(serializer[f"optimizer:{name}"])
            optimizer.target.serialize(serializer[f"model:{name}"])
        self.iteration = serializer("iteration", self.iteration)
