"""Optimizer, which trains a network as its file says."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from chainerlite._autograd import Parameter, Variable, force_backprop_mode, grad
from chainerlite._errors import expect_count, listed
from chainerlite._io.state import State, Stateful, Stored
from chainerlite.backend._arrays import Array, copyto, to_host
from chainerlite.nnp._converters._gradients import listening
from chainerlite.nnp._data.feeding import Feeds
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._files.checkpoints import Kept, SolverState
from chainerlite.nnp._graph.records import LossVariable, ParameterVariable, TrainingConfig, records
from chainerlite.nnp._running import escaping
from chainerlite.nnp._running.network import Network
from chainerlite.nnp._running.store import Store
from chainerlite.nnp._schema import Message
from chainerlite.nnp._training.fed_network import FedNetwork
from chainerlite.nnp._training.schedules import schedule
from chainerlite.nnp._training.solvers import Solver, stored_type


@dataclasses.dataclass
class _Slot:
    """What one optimizer keeps for one parameter."""

    parameter: Parameter
    state: dict[str, Array]
    t: int = 0
    gathered: Array | None = None  # the gradients of this update_interval so far


class Optimizer(FedNetwork, Stateful):
    """A file's recipe for training: a network, its data, its loss, a solver and a schedule.

    `Nnp.get_optimizer` returns it, and `update` trains on one batch. It keeps its own state and
    sums its own gradients, so other optimizers, the file's or yours, may train the same parameters.

    **Parameters.** It trains those that it lists with a ``learning_rate_multiplier`` above 0. As in
    nnabla, the ``need_grad`` that came with the weights has no effect, but setting
    `StoredParameter.need_grad` to False freezes a parameter. A link that you assign to the network
    takes the old one's place, with fresh solver state.

    **Solvers.** These are Sgd, SgdW, Momentum, Nesterov, Lars, Adagrad, Adadelta, RMSprop,
    RMSpropGraves, Adam, AdamW, Adamax, AMSGRAD, AdaBound, AMSBound, AdaBelief, Lamb and Lion, each
    with all its fields. ``weight_decay`` times the weight is added to the gradient, with two kinds
    of exception. In SgdW, AdamW and AdaBelief with ``weight_decouple``, it takes the place of
    ``wd``. Lars, Lamb and Lion have it in their own formulas.

    Unlike nnabla's, AMSGRAD and AMSBound honour ``bias_correction``, AMSBound has AdaBound's upper
    bound, and Lamb and Lion can be used in a file. An optimizer's ``order`` and a dataset's cache
    have no effect.

    **Working memory.** A buffer with an initializer, which Console calls WorkingMemory, is drawn
    once and shared by all the networks that have its name. It keeps what a network computes into
    it, and an optimizer that lists it trains it. Another batch size draws it anew. A snapshot holds
    it, and a ``.nnp`` does not.

    Virtual adversarial training is built on that. VATNoise leaves its gradient in such a buffer
    during the backward pass of an optimizer, or of an executor with ``need_back_propagation``, and
    the next one reads it. A Predictor runs no backward pass, and draws the buffer anew.

    Attributes:
        name: The file's name for it.
        network_name: The name of the network that it trains.
        update_interval: How many batches' gradients are summed for one step.
    """

    _is_new = True  # it has not been offered the state in its file
    _has_run = False  # so that state is out of date
    _reached = 0  # the iteration after its last update, if that is known

    def __init__(
        self,
        message: Message,
        network: Network,
        feeds: Feeds,
        store: Store,
        config: Callable[[], TrainingConfig],
    ) -> None:
        super().__init__(message, network, feeds)
        self.update_interval: int = max(message.update_interval, 1)
        self._solver, self._schedule = Solver(message.solver), schedule(message.solver)
        self._store, self._config = store, config
        self._slots: dict[str, _Slot] = {}
        graph = self._runner.graph
        wanted = [
            name
            for template, multiplier in self.get_parameter_variables()
            for name in graph.copies(template)
            if multiplier > 0
        ]
        graph.expect(wanted)
        self._wanted = dict.fromkeys(wanted)

    @property
    def target(self) -> Network:
        """Its network, under the name by which a Trainer's extensions look for it."""
        return self._network

    def get_loss_variables(self) -> list[LossVariable]:
        """Returns a `LossVariable` for each term of the loss."""
        return records(LossVariable, self._message.loss_variable)

    def get_parameter_variables(self) -> list[ParameterVariable]:
        """Returns a `ParameterVariable` for each parameter that the file lists for it.

        A name that holds a loop's name in braces stands for all the copies that the loop makes.
        """
        return records(ParameterVariable, self._message.parameter_variable)

    def get_learning_rate(self, iteration: int) -> float:
        """Returns the learning rate that the schedule gives at ``iteration``, which counts from 0.

        At iteration ``i`` it is the solver's rate times a factor, which the file's
        ``lr_scheduler_type`` chooses::

            (none)        lr_decay ** (i // lr_decay_interval)
            Exponential   gamma ** (i // iter_interval)
            Step          gamma ** (the number of iter_steps up to i)
            Cosine        (1 + cos(pi * i / max_iter)) / 2
            Polynomial    max(1 - i / max_iter, 0) ** power

        A "Linear" warm-up multiplies that by ``min(1, (i + 1) / warmup_iter)``. An optimizer with a
        "Custom" schedule is refused.
        """
        iteration = expect_count("get_learning_rate", "iteration", iteration, least=0)
        return self._solver.rate * self._share(iteration)

    def _share(self, iteration: int) -> float:
        with blaming(f"the learning rate at iteration {iteration}", ArithmeticError):
            if not math.isfinite(share := self._schedule(iteration)):
                raise NnpError(f"its schedule gives {share}")
        return share

    def update(self, iteration: int) -> float | None:
        """Trains on the next batch, and returns its loss from before the step.

        The loss is the sum of the loss variables' means. Gradients are summed over
        ``update_interval`` calls, and the last of those takes the step. Dropout and batch
        statistics apply where the file asks for them, whatever ``config.train`` is.

        Batches are always full, since the last of a pass wraps round. A dataset with ``shuffle``
        takes a new order from ``numpy.random`` for each pass. Optimizers that share a dataset get
        the same batch for the same iteration. With several datasets, a column comes from the last
        that has it. In place of a column, a ``data_name`` may be ``%iter``, ``%max_iter``,
        ``%epoch``, ``%epochf``, ``%max_epoch`` or ``%progress``.

        Args:
            iteration: The number of this iteration, counted from 0. Unless
                ``start_iter <= iteration + 1 <= end_iter``, where 0 in the file is no limit,
                nothing is done and the result is None.
        """
        i = expect_count("update", "iteration", iteration, least=0)
        self._has_run, self._reached = True, int(i) + 1
        if i not in self._span(i + 1):
            return None
        with blaming(self), self._network._location.create_context():
            share = self._share(i)
            batches = [feed.shared_batch(i, self.name) for feed in self._feeds()]
            self._thaw()
            with force_backprop_mode(), listening() as leaves:
                loss = self._measure(batches, i)
            self._gather(loss, leaves, is_first=i % self.update_interval == 0)
            if (i + 1) % self.update_interval == 0:
                self._step(share)
            return float(loss.array)

    def _span(self, stop: int) -> range:
        """Returns the iterations before ``stop`` in which it trains."""
        first, last = self._message.start_iter, self._message.end_iter
        return range(max(first - 1, 0), min(last, stop) if last > 0 else stop)

    def _numbers(self, iteration: int) -> dict[str, float]:
        config = self._config()
        epochs, length = max(config.max_epoch, 1), max(config.iter_per_epoch, 1)
        return {
            "%iter": iteration,
            "%max_iter": epochs * length,
            "%epoch": iteration // length,
            "%epochf": iteration / length,
            "%max_epoch": epochs,
            "%progress": iteration / length / epochs,
        }

    def _thaw(self) -> None:
        """As in nnabla, its list outranks the ``need_grad`` that came with the weights."""
        store = self._store
        for name in self._wanted:
            if store.need_grad.get(name) is False and name not in store.decided:
                store.set_need_grad(name, True)

    def _trained(self) -> dict[str, Parameter]:
        """Returns the Parameters that now stand for the names, and any that a new link adds."""
        store = self._store
        held = {name: store.held(name) for name in self._wanted if name in store}
        memories = filter(store.memory.__contains__, self._runner.memories)
        held |= {name: store.memory[name] for name in memories if name in self._wanted}
        for scope in sorted(store.replaced & {store.owners.get(name, (None,))[0] for name in held}):
            named = {id(store.held(name)) for name in store.layers[scope].names.values()}
            params = store.parts[scope].namedparams()
            held |= {scope + path: each for path, each in params if id(each) not in named}
        found = {
            id(each): (name, each)  # a user may give two layers one link
            for name, each in held.items()
            if isinstance(each, Parameter) and each.requires_grad and each.array is not None
        }
        return dict(found.values())

    def _new_slot(self, parameter: Parameter) -> _Slot:
        names = self._solver.state_names
        return _Slot(parameter, {name: _zeros(parameter) for name in names})

    def _gather(self, loss: Variable, leaves: list[Variable], is_first: bool) -> None:
        self._slots = self._current_slots()
        trained = [slot.parameter for slot in self._slots.values()]
        gradients = grad([loss], trained + leaves)[: len(trained)]
        for slot, gradient in zip(self._slots.values(), gradients, strict=True):
            before = None if is_first else slot.parameter._location.send(slot.gathered)
            if gradient is None:
                slot.gathered = before
            else:
                slot.gathered = gradient.array if before is None else before + gradient.array

    def _step(self, share: float) -> None:
        for slot in self._slots.values():
            if slot.gathered is not None:
                parameter, device = slot.parameter, slot.parameter._location
                parameter.grad, slot.gathered = device.xp.asarray(slot.gathered), None
                slot.state = {name: device.send(x) for name, x in slot.state.items()}
                slot.t += 1
                arrays = parameter.array, parameter.grad
                self._solver.step(device.xp, *arrays, slot.state, slot.t, share)

    def _current_slots(self) -> dict[str, _Slot]:
        self._thaw()
        old = self._slots
        return {
            name: old[name] if name in old and old[name].parameter is each else self._new_slot(each)
            for name, each in self._trained().items()
        }

    def _solver_state(self) -> SolverState:
        """Returns it as a file has it. That has no place for gathered gradients, nor for memory."""
        store, kept = self._store, {}
        for name, slot in self._current_slots().items():
            if name in store:
                arrays = {
                    key: np.asarray(sign * to_host(store.in_file_layout(name, slot.state[ours])))
                    for key, (ours, sign) in self._solver.stored.items()
                }
                kept[name] = Kept(slot.t, arrays)
        return SolverState(self._solver.type, kept)

    def _slots_from(self, state: SolverState) -> dict[str, _Slot]:
        """Checks what a file has. It changes nothing."""
        if stored_type(state.type) != self._solver.type:
            raise NnpError(f"needs that of {self._solver.type}, got that of {state.type!r}")
        self._runner.graph.expect(state.parameters)
        self._thaw()
        slots = {}
        for name, parameter in self._trained().items():
            if name in state.parameters and name in self._store:
                with blaming(f"parameter {name!r}"):
                    slots[name] = self._filled(name, parameter, state.parameters[name])
        return slots

    def _filled(self, name: str, parameter: Parameter, kept: Kept) -> _Slot:
        slot, needed = self._new_slot(parameter), self._solver.stored
        if kept.arrays.keys() != needed.keys():
            raise NnpError(f"needs the arrays {listed(needed)}, got {listed(kept.arrays)}")
        for key, (ours, sign) in needed.items():
            array, place = kept.arrays[key], self._store.in_file_layout(name, slot.state[ours])
            if array.shape != place.shape:
                raise NnpError(f"{key!r} needs shape {place.shape}, got {array.shape}")
            if not np.isfinite(array).all():
                raise NnpError(f"{key!r} needs finite numbers, got {array[~np.isfinite(array)][0]}")
            copyto(place, np.asarray(sign * array))
        slot.t = kept.t
        return slot

    def _state_to_save(self) -> State:
        """The solver's state and the gathered gradients, but not the parameters."""
        state = {}
        for name, slot in self._current_slots().items():
            part = {"t": slot.t, **slot.state, "has_gathered": slot.gathered is not None}
            gathered = {} if slot.gathered is None else {"gathered": slot.gathered}
            state[f"{escaping.escape(name)}/"] = part | gathered
        return state

    def _state_to_load(self, stored: Stored) -> State:
        self._thaw()
        slots = {}
        for name, parameter in self._trained().items():
            slot, part = self._new_slot(parameter), stored[escaping.escape(name)]
            slot.t = part.read("t", slot.t)
            if slot.t < 0:
                raise ValueError(f"{name!r} needs a count of steps, got {slot.t}")
            slot.state = {key: part.in_place(key, x) for key, x in slot.state.items()}
            if part.read("has_gathered", False):
                slot.gathered = part.in_place("gathered", _zeros(parameter))
            slots[name] = slot
        return {"_slots": slots, "_has_run": True, "_reached": 0}


def restart(optimizer: Optimizer, config: TrainingConfig) -> None:
    """Takes its solver back to the start, for a run of that length."""
    optimizer._slots, optimizer._config = {}, lambda: config
    optimizer._is_new, optimizer._reached = False, 0
    network, runner = optimizer._network, optimizer._runner
    size = next((feed.batch_size for feed in optimizer._feeds()), network.batch_size)
    for name in runner.memories:  # now, so that a snapshot has something to load into
        with blaming(optimizer):
            runner.recalled(name, size, network._location)


def _zeros(parameter: Parameter) -> Array:
    return parameter._location._full(parameter.shape, 0, parameter.dtype)
