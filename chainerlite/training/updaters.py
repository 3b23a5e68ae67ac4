"""Updaters, which take one training step: they fetch a batch, compute a loss and update a model.

`StandardUpdater`, `ParallelUpdater` and `Updater` are exported by `chainerlite.training` too.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from chainerlite import _lazy
from chainerlite._autograd import force_backprop_mode
from chainerlite._errors import expect_count
from chainerlite._io.state import State, Stateful, Stored
from chainerlite.backend._devices import CPU, Device, as_device, optional_device
from chainerlite.dataset import DatasetMixin, concat_examples
from chainerlite.dataset._convert import call_converter
from chainerlite.datasets import TupleDataset
from chainerlite.iterators._serial import Batching, _next_arrays
from chainerlite.link import Link
from chainerlite.optimizer import Optimizer
from chainerlite.serializer import AbstractSerializer
from chainerlite.training._accumulation import Accumulation
from chainerlite.training._evaluating import count_examples, count_loaded
from chainerlite.training._loaders import Passes, is_loader, is_stacked, stack_if_listed
from chainerlite.training._transients import Carried

if TYPE_CHECKING:
    from chainerlite.reporter import Reporter
    from chainerlite.training._trainer import Trainer

__all__ = ["MultiprocessParallelUpdater", "ParallelUpdater", "StandardUpdater", "Updater"]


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


def _converter_for(source: Any, converter: Callable[..., Any]) -> Callable[..., Any]:
    return stack_if_listed if converter is concat_examples and is_loader(source) else converter


def _examples_in(batch: Any, arrays: Any, source: Any, converter: Callable[..., Any]) -> int:
    if converter is stack_if_listed:
        return count_loaded(arrays, None, 0) if is_stacked(batch) else len(batch)
    return count_examples(
        batch, arrays, converter is concat_examples or isinstance(source, Batching)
    )


def _observe(reporter: Reporter, name: str, model: Link) -> None:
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
            "the updater's iterator ran out before training ended; give it repeat=True, or in "
            "place of a generator give an object whose __iter__ starts again"
        ) from error


class Updater:
    """The interface that a `Trainer` needs of an updater.

    Besides these methods, triggers and extensions read the attributes ``iteration``, ``epoch`` and
    ``epoch_detail``. It is usually simpler to subclass `StandardUpdater`.
    """

    def connect_trainer(self, trainer: Trainer) -> None:
        """Called when ``trainer`` is made with this updater, which may then register observers."""

    def get_optimizer(self, name: str) -> Any:
        """Returns the optimizer called ``name``. A single one is called "main"."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_optimizer")

    def get_all_optimizers(self) -> dict[str, Any]:
        """Returns the optimizers by name. Their targets report under those names."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_all_optimizers")

    def update(self) -> None:
        """Takes one step, and adds 1 to ``iteration``."""
        raise NotImplementedError(f"{type(self).__name__} does not define update")

    def finalize(self) -> None:
        """Called when training ends, in whichever way."""

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves the state to ``serializer``, or loads it from there, as part of a snapshot."""
        raise NotImplementedError(f"{type(self).__name__} does not define serialize")


def _of_main_iterator(name: str, doc: str) -> Any:
    return property(lambda self: getattr(self._iterators["main"], name), doc=doc)


class StandardUpdater(Stateful, Updater):
    """Updates the "main" optimizer with one batch of the "main" iterator in each iteration.

    The converter turns the batch into the loss function's arguments: a tuple gives positional ones,
    a dictionary keywords, and anything else a single one. For another kind of step, such as a
    GAN's, pass dictionaries and override `update_core`. The attribute ``iteration`` counts the
    updates. A snapshot holds it, and the iterators, optimizers and models.

    Any iterable of batches, such as a list or PyTorch's DataLoader, serves as an iterator, and each
    pass over it is an epoch. The default converter takes a tuple, a dictionary, or a list of
    tensors or of arrays that could only be fields, for a batch that is already stacked, and turns
    its tensors into arrays. Any other list holds examples. A resumed run reads past the batches
    that were done. That is exact if the loader draws from the global generators of NumPy, Python or
    PyTorch, or from its attribute ``generator``, and starts any workers anew for each pass.

    Args:
        iterator: The source of batches, or a dictionary of them by name.
        optimizer: An optimizer that has been set up, or a dictionary of them by name.
        converter: Called as ``converter(batch, device)``.
        device: Where the models and the batches go. None leaves both where they are.
        loss_func: What computes the loss. With None it is the optimizer's target.
        loss_scale: A factor on the gradients during the backward pass, which keeps small ones from
            vanishing in float16. It is divided out before the update.
        auto_new_epoch: Call the optimizer's ``new_epoch`` at the end of each epoch.
        input_device: Where the batches go, if that is not ``device``.
        accumulate: How many batches to gather gradients from for each update. They count as one
            iteration, and as one batch of all their examples: a stock loss is weighted by its
            labels that are not ignored, and any other by its examples. It needs the stock
            `update_core`.

    >>> examples = chainer.datasets.TupleDataset(np.eye(4, dtype=np.float32), np.arange(4))
    >>> optimizer = chainer.optimizers.SGD().setup(L.Classifier(L.Linear(4)))
    >>> batches = chainer.iterators.SerialIterator(examples, 2)
    >>> updater = chainer.training.StandardUpdater(batches, optimizer)
    >>> updater.update()
    >>> updater.iteration, updater.epoch, updater.epoch_detail
    (1, 0, 0.5)
    """

    _batches_per_update = 1
    _update_began_at: float | None = None  # in epochs, if it took several batches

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
        accumulate: int = 1,
    ) -> None:
        given = _iterators_by_name("StandardUpdater", iterator)
        loaders = {name: Passes(each) for name, each in given.items() if is_loader(each)}
        self._iterators = given | loaders if loaders else given
        self._batches_per_update = expect_count("StandardUpdater", "accumulate", accumulate)
        if accumulate > 1 and type(self).update_core is not StandardUpdater.update_core:
            raise ValueError(
                f"{type(self).__name__}: accumulate needs the stock update_core, got its own"
            )
        self._optimizers = _by_name(optimizer)
        self.converter = _converter_for(given.get("main"), converter)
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
        """The device that the batches go to, or None if they stay where they are."""
        return self._input_device or self.device

    @input_device.setter
    def input_device(self, device: Any) -> None:
        self._input_device = optional_device("StandardUpdater", device)

    epoch = _of_main_iterator("epoch", "How many epochs the main iterator has finished.")
    epoch_detail = _of_main_iterator(
        "epoch_detail", "The epochs so far, with the part of this one."
    )

    @property
    def previous_epoch_detail(self) -> float | None:
        """The ``epoch_detail`` before the last update."""
        began_at = self._update_began_at
        return self._iterators["main"].previous_epoch_detail if began_at is None else began_at

    @property
    def is_new_epoch(self) -> bool:
        """Whether the last update ended an epoch."""
        if (began_at := self._update_began_at) is None:
            return self._iterators["main"].is_new_epoch
        return self.epoch > began_at

    def get_iterator(self, name: str) -> Any:
        """Returns the iterator called ``name``. A single one is called "main"."""
        return self._iterators[name]

    def get_optimizer(self, name: str) -> Optimizer:
        return self._optimizers[name]

    def get_all_optimizers(self) -> dict[str, Optimizer]:
        return dict(self._optimizers)

    def update(self) -> None:
        self.update_core()
        self.iteration += 1

    def update_core(self) -> None:
        """Takes the step itself: fetches a batch, converts it and calls ``optimizer.update``.

        Override this and not ``update``, which also counts the iteration.
        """
        iterator, optimizer = self._iterators["main"], self._optimizers["main"]
        loss_func = optimizer.target if self.loss_func is None else self.loss_func
        if self._batches_per_update > 1:
            self._update_with_several(iterator, optimizer, loss_func)
            return
        arrays = _expect_more(_next_arrays, iterator, self.converter, self.input_device)
        _call_on_batch(optimizer.update, arrays, loss_func)
        if self.auto_new_epoch and iterator.is_new_epoch:
            optimizer.new_epoch(auto=True)

    def _update_with_several(self, iterator: Any, optimizer: Any, loss_func: Any) -> None:
        began_at, gathered, epochs = float(iterator.epoch_detail), Accumulation(optimizer), 0
        for i in range(self._batches_per_update):
            try:
                batch = iterator.next() if i else _expect_more(iterator.next)
            except StopIteration:  # one that does not repeat may end with fewer
                break
            arrays = call_converter(self.converter, batch, self.input_device)
            examples = _examples_in(batch, arrays, iterator, self.converter)
            gathered.add(functools.partial(_call_on_batch, loss_func, arrays), examples)
            epochs += iterator.is_new_epoch
        optimizer.update()
        self._update_began_at = began_at
        for _ in range(epochs if self.auto_new_epoch else 0):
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
        state = {f"{key}/": part for key, part in parts.items()} | {"iteration": self.iteration}
        if self._update_began_at is not None:
            state["_lite_update_began_at"] = self._update_began_at
        return state

    def _state_to_load(self, stored: Stored) -> State:
        for key, part in self._stored_parts().items():
            stored[key].load(part)
        is_gathered = self._batches_per_update > 1 and "_lite_update_began_at" in stored
        return {
            "iteration": stored.read("iteration", self.iteration),
            "_update_began_at": stored.read("_lite_update_began_at", 0.0) if is_gathered else None,
        }


class ParallelUpdater(StandardUpdater):
    """Splits each batch among copies of the model on several devices, and sums their gradients.

    It is the sum and not the mean, so divide the learning rate by the number of devices. After each
    update the main model's parameters are copied to the others. Each copy reports under its own
    name, so ``main/loss`` is that of the main model's share of the batch.

    Args:
        iterator: An iterator whose batches are lists of examples. Of ``n`` models, the one at
            position ``i`` gets ``batch[i::n]``.
        optimizer: The optimizer of the main model.
        converter: Called as ``converter(examples, device)`` for each model.
        models: The copies by name, with the optimizer's target as "main". With None they are made
            from the target, one for each of ``devices``.
        devices: The device for each name, as in ``{"main": 0, "second": 1}``. With None each of
            ``models`` stays where it is.
        loss_func: What computes the loss of each share. With None it is that share's model.
        loss_scale, auto_new_epoch: As for `StandardUpdater`.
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
        if isinstance(self._iterators.get("main"), Passes):
            got = type(self._iterators["main"].loader).__name__
            raise TypeError(f"ParallelUpdater: needs an iterator of lists to split, got a {got}")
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
        iterator, optimizer, losses = self._iterators["main"], self._optimizers["main"], []
        # Every forward pass is under way before any backward pass, so that the devices overlap.
        for (name, model), (part, share) in zip(self._models.items(), self._parts(), strict=True):
            if len(part):
                arrays = call_converter(self.converter, part, self._devices[name])
                with force_backprop_mode(), self._devices[name].create_context():
                    function = model if self.loss_func is None else self.loss_func
                    loss = _call_on_batch(function, arrays)
                    losses.append(loss if share == 1 else loss * share)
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

    def _parts(self) -> list[tuple[Any, float]]:
        """Returns the examples of each model, and the weight of its loss."""
        batch, count = _expect_more(self._iterators["main"].next), len(self._models)
        return [(batch[position::count], 1) for position in range(count)]

    def _spread_parameters(self) -> None:
        for model in self._replicas.values():
            model.copyparams(self._optimizers["main"].target)

    def _stored_parts(self) -> dict[str, Any]:
        return super()._stored_parts() | {"_lite": Carried(self._replicas)}

    def _state_to_load(self, stored: Stored) -> State:
        loaded = super()._state_to_load(stored)
        stored.then(self._spread_parameters)
        return loaded


class MultiprocessParallelUpdater(ParallelUpdater):
    """Gives each device a batch from an iterator of its own, and steps with their mean gradient.

    One process drives all the devices. For a process on each, see `chainerlite.distributed`.

    Args:
        iterators: An iterator for each device. The first counts the epochs.
        optimizer: Its target goes to the first device, and a copy to each other one.
        converter: Called as ``converter(batch, device)``.
        devices: A list, or a dictionary with the key "main". By default the first GPUs.
        auto_new_epoch: Call the optimizer's ``new_epoch`` at the end of each epoch.
    """

    def __init__(
        self,
        iterators: Sequence[Any],
        optimizer: Any,
        converter: Callable[..., Any] = concat_examples,
        devices: Any = None,
        auto_new_epoch: bool = True,
    ) -> None:
        places = range(len(iterators)) if devices is None else devices
        if isinstance(places, dict):
            places = [places["main"], *(each for name, each in places.items() if name != "main")]
        if len(places) != len(iterators):
            got = f"{len(iterators)} for {len(places)}"
            raise ValueError(f"{type(self).__name__}: needs an iterator for each device, got {got}")
        names = ["main", *(f"replica{i}" for i in range(1, len(places)))]
        by_name, devices = (dict(zip(names, each, strict=True)) for each in (iterators, places))
        super().__init__(by_name, optimizer, converter, None, devices, None, None, auto_new_epoch)

    @staticmethod
    def available() -> bool:
        """Always True, as it needs no NCCL."""
        return True

    def _parts(self) -> list[tuple[Any, float]]:
        batches = [_expect_more(self._iterators[name].next) for name in self._models]
        return [(batch, len(batch) / sum(map(len, batches))) for batch in batches]


__getattr__ = _lazy.with_fallback(__name__)
