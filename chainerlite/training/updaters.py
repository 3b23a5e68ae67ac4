"""Updaters, which take one training step: a batch, a loss, an update."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from chainerlite import _lazy
from chainerlite._autograd import force_backprop_mode
from chainerlite._io.state import State, Stateful, Stored
from chainerlite.backend._devices import CPU, Device, as_device, optional_device
from chainerlite.dataset import DatasetMixin, concat_examples
from chainerlite.dataset._convert import call_converter
from chainerlite.datasets import TupleDataset
from chainerlite.iterators._serial import _next_arrays
from chainerlite.link import Link
from chainerlite.optimizer import Optimizer
from chainerlite.serializer import AbstractSerializer
from chainerlite.training._transients import Carried

if TYPE_CHECKING:
    from chainerlite.training._trainer import Trainer

__all__ = ["ParallelUpdater", "StandardUpdater", "Updater"]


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


def _observe(reporter: Any, name: str, model: Any) -> None:
    """Has a model report under ``name``, and each link in it under its path below that."""
    reporter.add_observer(name, model)
    reporter.add_observers(name, model.namedlinks(skipself=True))


def _call_on_batch(function: Callable[..., Any], arrays: Any, *leading: Any) -> Any:
    """Passes a converted batch on: a tuple as arguments, a dictionary as keywords."""
    if isinstance(arrays, dict):
        return function(*leading, **arrays)
    return function(*leading, *arrays) if isinstance(arrays, tuple) else function(*leading, arrays)


def _expect_more(read: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return read(*arguments)
    except StopIteration as error:  # chained, as an iterator of one's own may have let it slip
        raise RuntimeError(
            "the updater's iterator ran out before training ended; give it repeat=True"
        ) from error


class Updater:
    """What a Trainer needs of an updater, besides its ``iteration`` and ``epoch_detail``."""

    def connect_trainer(self, trainer: Trainer) -> None:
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

    def serialize(self, serializer: AbstractSerializer) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define serialize")


def _of_main_iterator(name: str) -> Any:
    return property(lambda self: getattr(self._iterators["main"], name))


class StandardUpdater(Stateful, Updater):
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
            if isinstance(each, Link):
                raise TypeError(
                    f"StandardUpdater: needs an optimizer, got the link {type(each).__name__}; "
                    "pass one such as optimizers.Adam().setup(model)"
                )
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

    def get_optimizer(self, name: str) -> Optimizer:
        return self._optimizers[name]

    def get_all_optimizers(self) -> dict[str, Optimizer]:
        return dict(self._optimizers)

    def update(self) -> None:
        self.update_core()
        self.iteration += 1

    def update_core(self) -> None:
        """The step itself."""
        iterator, optimizer = self._iterators["main"], self._optimizers["main"]
        arrays = _expect_more(_next_arrays, iterator, self.converter, self.input_device)
        loss_func = optimizer.target if self.loss_func is None else self.loss_func
        _call_on_batch(optimizer.update, arrays, loss_func)
        if self.auto_new_epoch and iterator.is_new_epoch:
            optimizer.new_epoch(auto=True)

    def finalize(self) -> None:
        for iterator in self._iterators.values():
            iterator.finalize()

    def _stored_parts(self) -> dict[str, Any]:
        parts = {f"iterator:{name}": iterator for name, iterator in self._iterators.items()}
        for name, optimizer in self._optimizers.items():
            parts |= {f"optimizer:{name}": optimizer, f"model:{name}": optimizer.target}
        return parts

    def _state_to_save(self) -> State:
        parts = self._stored_parts()
        for key, part in parts.items():
            if not hasattr(part, "serialize"):  # the run could not be resumed
                got = type(part).__name__
                raise AttributeError(f"saving {key!r} needs a serialize method, which {got} lacks")
        return {f"{key}/": part for key, part in parts.items()} | {"iteration": self.iteration}

    def _state_to_load(self, stored: Stored) -> State:
        for key, part in self._stored_parts().items():
            stored[key].load(part)
        return {"iteration": stored.read("iteration", self.iteration)}


class ParallelUpdater(StandardUpdater):
    """Splits each batch among copies of the model on several devices, and sums their gradients.

    It is the sum and not the mean, so divide the learning rate by the number of devices.

    Args:
        models: The copies by name, with the optimizer's target as "main". By default they are
            made from the target, one for each of ``devices``.
        devices: The device for each name. By default, where that model is.
    """

    def __init__(
        self,
        iterator: Any,
        optimizer: Any,
        converter: Callable[..., Any] = concat_examples,
        models: dict[str, Any] | None = None,
        devices: dict[str, Any] | None = None,
        loss_func: Callable[..., Any] | None = None,
        loss_scale: float | None = None,
        auto_new_epoch: bool = True,
    ) -> None:
        super().__init__(
            iterator, optimizer, converter, None, loss_func, loss_scale, auto_new_epoch
        )
        if models is None and devices is None:
            raise ValueError("ParallelUpdater: needs models or devices, got neither")
        if devices is None:
            devices = {name: model._location for name, model in (models or {}).items()}
        for name in models or ["main"]:
            if name not in devices:
                raise KeyError(f"ParallelUpdater: needs a device for {name!r}, got {list(devices)}")
        self._devices = {name: as_device("ParallelUpdater", each) for name, each in devices.items()}
        if models is None:
            main = self._optimizers["main"].target
            models = {"main": main} | {k: copy.deepcopy(main) for k in devices if k != "main"}
            for name, model in models.items():
                model.to_device(self._devices[name])
        self._models = models

    @property
    def _replicas(self) -> dict[str, Any]:
        main = self._optimizers["main"].target
        return {name: model for name, model in self._models.items() if model is not main}

    def connect_trainer(self, trainer: Trainer) -> None:
        for name, model in self._replicas.items():
            _observe(trainer.reporter, name, model)

    def update_core(self) -> None:
        iterator, optimizer = self._iterators["main"], self._optimizers["main"]
        batch, losses = _expect_more(iterator.next), []
        # Every forward pass is under way before any backward pass, so that the devices overlap.
        for position, (name, model) in enumerate(self._models.items()):
            if len(part := batch[position :: len(self._models)]):
                arrays = call_converter(self.converter, part, self._devices[name])
                with force_backprop_mode(), self._devices[name].create_context():
                    function = model if self.loss_func is None else self.loss_func
                    losses.append(_call_on_batch(function, arrays))
        for model in self._models.values():
            model.cleargrads()
        for loss in losses:
            loss.backward(loss_scale=optimizer._loss_scale)
        for model in self._replicas.values():
            optimizer.target.addgrads(model)
        optimizer.update()
        self._spread_parameters()
        if self.auto_new_epoch and iterator.is_new_epoch:
            optimizer.new_epoch(auto=True)

    def _spread_parameters(self) -> None:
        for model in self._replicas.values():
            model.copyparams(self._optimizers["main"].target)

    def _stored_parts(self) -> dict[str, Any]:
        return super()._stored_parts() | {"_lite": Carried(self._replicas)}

    def _state_to_load(self, stored: Stored) -> State:
        loaded = super()._state_to_load(stored)
        stored.then(self._spread_parameters)
        return loaded


__getattr__ = _lazy.with_fallback(__name__)
