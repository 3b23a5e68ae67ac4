"""Evaluator, which runs a model over a validation set and reports the means."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

from chainerlite._autograd import no_backprop_mode
from chainerlite._io.console import Bar, counted
from chainerlite._io.state import State, Stored
from chainerlite.backend._devices import optional_device
from chainerlite.configuration import using_config
from chainerlite.dataset import concat_examples
from chainerlite.dataset._convert import call_converter
from chainerlite.iterators._serial import Batching
from chainerlite.link import Link
from chainerlite.reporter import Reporter, report_scope
from chainerlite.reporter._dict_summary import evaluating
from chainerlite.serializers._foreign import refuse_pytorchs
from chainerlite.training._evaluating import (
    BatchSummary,
    count_batches,
    expect_an_end,
    from_the_start,
    report_results,
)
from chainerlite.training._statistics import warn_of_skipped
from chainerlite.training._trainer import Trainer
from chainerlite.training._transients import Carried
from chainerlite.training.extension import PRIORITY_WRITER, Extension
from chainerlite.training.updaters import (
    _by_name,
    _call_on_batch,
    _converter_for,
    _examples_in,
    _iterators_by_name,
    _observe,
)


class Evaluator(Extension):
    """Runs a model over a validation set, and reports the means of what the model reports.

    By default it runs at the end of each epoch, before the extensions that log. It calls the target
    on each batch with ``config.train`` off and with no graph. The results are those of the whole
    dataset, whatever the batch size.

    What the target reports as ``loss`` becomes ``validation/main/loss``. The first part is the
    extension's name in the trainer, and is absent if it has none. A key that was reported with no
    observer stays as it is. A metric is merged, and stands under its key beside its statistics.

    Args:
        iterator: The batches, which must end: give a `SerialIterator` ``repeat=False``. It is reset
            for each evaluation. It may be any iterable of batches, as for `StandardUpdater`, or a
            dictionary of them in which "main" is used.
        target: The link to evaluate, or a dictionary of links by the names that they report under,
            in which "main" is called.
        converter: Called as ``converter(batch, device)`` to make the target's arguments.
        device: Where the batches go. The target is not moved.
        eval_hook: Called with the evaluator before each evaluation.
        eval_func: What to call on a batch in place of the target.
        progress_bar: Count the batches on standard error.
        weighted: Weight a stock loss or accuracy by its labels, and any other float by the examples
            of its batch. An integer is taken for a count and averaged over the batches, so that
            `MicroAverage` of two gives the ratio of their totals. With False each batch counts the
            same, whatever its size.
        average_repeats: Average the values of a key that is reported several times for one batch.
            Otherwise the last one stays.

    >>> examples = chainer.datasets.TupleDataset(np.eye(2)[[0, 0, 1]], np.array([0, 0, 0]))
    >>> batches = chainer.iterators.SerialIterator(examples, 2, repeat=False, shuffle=False)
    >>> evaluator = chainer.training.extensions.Evaluator(batches, L.Classifier(F.identity))
    >>> round(evaluator()["main/accuracy"], 3)
    0.667
    """

    trigger = (1, "epoch")
    default_name = "validation"
    priority = PRIORITY_WRITER
    _repeats_after_failure = True
    _weighted = True
    _average_repeats = False
    _bar: Bar | None = None

    def __init__(
        self,
        iterator: Any,
        target: Any,
        converter: Callable[..., Any] = concat_examples,
        device: Any = None,
        eval_hook: Callable[[Evaluator], Any] | None = None,
        eval_func: Callable[..., Any] | None = None,
        *,
        progress_bar: bool = False,
        weighted: bool = True,
        average_repeats: bool = False,
    ) -> None:
        self._weighted, self._average_repeats = weighted, average_repeats
        self._iterators = _iterators_by_name("Evaluator", iterator)
        self._targets = _by_name(target)
        for each in self._targets.values():
            refuse_pytorchs("Evaluator", each, "write `for batch in loop.validation(loader):`")
        self.converter = _converter_for(self._iterators.get("main"), converter)
        self.device = optional_device("Evaluator", device)
        self.eval_hook = eval_hook
        self.eval_func = eval_func
        self._progress_bar = progress_bar

    def get_iterator(self, name: str) -> Any:
        """Returns the iterator called ``name``. A single one is called "main"."""
        return self._iterators[name]

    def get_all_iterators(self) -> dict[str, Any]:
        """Returns a dictionary of the iterators by name."""
        return dict(self._iterators)

    def get_target(self, name: str) -> Link:
        """Returns the link called ``name``. A single one is called "main"."""
        return self._targets[name]

    def get_all_targets(self) -> dict[str, Link]:
        """Returns a dictionary of the links by name."""
        return dict(self._targets)

    def __call__(self, trainer: Trainer | None = None) -> dict[str, Any]:
        """Evaluates, reports the results and returns them by key. It does not use ``trainer``."""
        reporter = Reporter(average_repeats=self._average_repeats)
        prefix = "" if self.name is None else f"{self.name}/"
        for name, target in self._targets.items():
            _observe(reporter, prefix + name, target)
        with reporter, using_config("train", False), evaluating() as skipped:
            result = self.evaluate()
        warn_of_skipped(self, {key: held for key, held in skipped.items() if key not in result})
        return report_results(result)

    def evaluate(self) -> dict[str, Any]:
        """Returns the mean of each reported value. Override it for an evaluation of your own."""
        function = self._targets["main"] if self.eval_func is None else self.eval_func
        if self.eval_hook is not None:
            self.eval_hook(self)
        iterator = self._iterators["main"]
        expect_an_end("Evaluator", iterator)
        batches = from_the_start(iterator)
        if self._progress_bar:
            self._bar, name = self._bar or Bar(), self.name or self.default_name
            total = count_batches(batches)
            batches = counted(batches, total, self._bar, prefix=name, unit=" batches")
        summary, is_empty = BatchSummary(self._weighted is not False), True
        for batch in batches:
            observation: dict[str, Any] = {}
            with report_scope(observation), no_backprop_mode():
                arrays = call_converter(self.converter, batch, self.device)
                _call_on_batch(function, arrays)
            summary.add(observation, _examples_in(batch, arrays, iterator, self.converter))
            is_empty = False
        if is_empty and isinstance(iterator, Generator):
            raise ValueError(
                "Evaluator: needs batches each time, got a generator that has run out; give it a "
                "list, or an object whose __iter__ starts again"
            )
        return summary.results()

    def _stock_iterators(self) -> dict[str, Batching]:
        iterators = getattr(self, "_iterators", {}).items()
        return {f"iterator:{name}": each for name, each in iterators if isinstance(each, Batching)}

    def _state_to_save(self) -> State:
        """What one evaluation leaves to the next."""
        iterators = self._stock_iterators().items()
        state: State = {f"{key}/": each._lasting_state_to_save() for key, each in iterators}
        return {"_lite/": {**state, "carried/": Carried(getattr(self, "_targets", {}))}}

    def _state_to_load(self, stored: Stored) -> State:
        for key, iterator in self._stock_iterators().items():
            stored.assign(iterator, iterator._lasting_state_to_load(stored["_lite"][key]))
        stored["_lite"]["carried"].load(Carried(getattr(self, "_targets", {})))
        return {}

    def finalize(self) -> None:
        for iterator in self._iterators.values():
            if hasattr(iterator, "finalize"):
                iterator.finalize()
