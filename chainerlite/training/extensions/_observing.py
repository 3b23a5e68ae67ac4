"""Extensions that add values to the observation, or watch the parameters."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from chainerlite._io.state import State, Stored, extras
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, get_array_module, is_array
from chainerlite.link import Link
from chainerlite.reporter import DictSummary, Summary, report
from chainerlite.reporter._basis import Evaluation, basis_of, plain
from chainerlite.serializers._foreign import is_pytorchs_optimizer, refuse_pytorchs
from chainerlite.training._trainer import Trainer
from chainerlite.training.extension import (
    PRIORITY_EDITOR,
    PRIORITY_WRITER,
    Extension,
    make_extension,
)
from chainerlite.training.triggers import get_trigger

PERCENTILES = (0.13, 2.28, 15.87, 50, 84.13, 97.72, 99.87)  # -3 to 3 deviations of a Gaussian


def observe_value(
    observation_key: str, target_func: Callable[[Trainer], Any]
) -> Callable[[Trainer], None]:
    """Returns an extension that adds a value to the observation, by default once an epoch.

    It runs before the extensions that log.

    Args:
        observation_key: The key that the value gets.
        target_func: Called with the trainer, and returns the value.
    """

    @make_extension(trigger=(1, "epoch"), priority=PRIORITY_WRITER)
    def _observe_value(trainer: Trainer) -> None:  # its name is a key in Chainer's snapshots
        trainer.observation[observation_key] = target_func(trainer)

    return _observe_value


def observe_lr(
    optimizer_name: str = "main", observation_key: str = "lr"
) -> Callable[[Trainer], None]:
    """Returns an extension that adds an optimizer's ``lr`` to the observation, once an epoch.

    It runs before the schedules, so it sees the rate of the update just made. The ``lr`` of `Adam`
    is its ``alpha`` with the correction for bias; `observe_value` can show ``alpha`` itself. Of
    PyTorch's optimizer it takes the first group's.

    Args:
        optimizer_name: The optimizer's name in the updater.
        observation_key: The key that the rate gets.
    """

    def rate(trainer: Trainer) -> float:
        optimizer = trainer.updater.get_optimizer(optimizer_name)
        return optimizer.param_groups[0]["lr"] if is_pytorchs_optimizer(optimizer) else optimizer.lr

    return observe_value(observation_key, rate)


class MicroAverage(Extension):
    """Reports the sum of one key over the sum of another, such as right answers over questions.

    It runs in every iteration in which both keys are reported, before the extensions that log. For
    an `Evaluator`'s keys the sums are over its batches. A denominator of 0 gives NaN.

    Args:
        numerator_key, denominator_key: The keys of the two counts.
        result_key: The key under which ``sum(numerator) / sum(denominator)`` is reported.
        trigger: When to report the ratio and start the sums again.
    """

    priority = PRIORITY_EDITOR

    def __init__(
        self,
        numerator_key: str,
        denominator_key: str,
        result_key: str,
        trigger: Any = (1, "epoch"),
    ) -> None:
        self._keys = {"_numerator": numerator_key, "_denominator": denominator_key}
        self._result_key = result_key
        self._trigger = get_trigger(trigger)
        self._sums = {part: Summary() for part in self._keys}

    def _is_reported(self, trainer: Trainer) -> bool:
        return all(key in trainer.observation for key in self._keys.values())

    def _take_observation(self, trainer: Trainer) -> None:
        if not self._is_reported(trainer):
            return
        values = [trainer.observation[key] for key in self._keys.values()]
        if all(isinstance(basis_of(value), Evaluation) for value in values):
            values = [basis_of(value).total for value in values]
        for summary, value in zip(self._sums.values(), values, strict=True):
            summary.add(plain(value))

    def __call__(self, trainer: Trainer) -> None:
        self._take_observation(trainer)
        if self._is_reported(trainer) and self._trigger(trainer):
            above, below = (summary.sum for summary in self._sums.values())
            self._sums = {part: Summary() for part in self._keys}
            report({self._result_key: above / below if below else math.nan})

    def _state_to_save(self) -> State:
        totals = {name: summary.sum for name, summary in self._sums.items()}
        # Chainer can load only integers.
        whole = {k: int(x) if x % 1 == 0 and abs(x) < 2**63 else x for k, x in totals.items()}
        return whole | self._parts(self._sums)

    def _parts(self, sums: dict[str, Summary]) -> State:
        exact = {f"{name}/": summary for name, summary in sums.items()}
        return {"_lite/": extras({"trigger/": self._trigger, **exact})}

    def _state_to_load(self, stored: Stored) -> State:
        sums = {name: Summary() << stored.read(name, old.sum) for name, old in self._sums.items()}
        stored.load_parts(self._parts(sums))
        return {"_sums": sums}


class ParameterStatistics(Extension):
    """Reports statistics of each parameter and of its gradient, averaged over each interval.

    It measures in every iteration, and reports when ``trigger`` fires. A key is
    ``{prefix}/{link.name}/{path}/{data or grad}/{statistic}``, such as ``predictor/l1/W/grad/std``.
    A link that is no part of another has the name None.

    Args:
        links: A link, or a list of them.
        statistics: A dictionary of functions that take a flat array, by name. One that returns
            several numbers gives ``key/0``, ``key/1`` and so on. "default" is ``mean``, ``std``,
            ``min``, ``max``, ``zeros`` (their number) and ``percentile``, which has the seven that
            lie at -3 to 3 standard deviations of a Gaussian. None starts with no function.
        report_params, report_grads: Whether to measure the values, and the gradients.
        prefix: The first part of each key, or None for no such part.
        trigger: What ends an interval.
        skip_nan_params: Give NaN for an array that holds any, and do not call the functions.
    """

    default_name = "parameter_statistics"
    priority = PRIORITY_WRITER
    report_key_template = "{prefix}{link_name}{param_name}/{attr_name}/{function_name}"
    default_statistics: dict[str, Callable[[Array], Any]] = {  # noqa: RUF012 (copied before use)
        "mean": lambda x: widened(x).mean(),
        "std": lambda x: widened(x).std(),
        "min": lambda x: x.min(),
        "max": lambda x: x.max(),
        "zeros": lambda x: (x == 0).sum(),
        "percentile": lambda x: get_array_module(x).percentile(widened(x), PERCENTILES),
    }
    _reads_gradients = True

    def __init__(
        self,
        links: Any,
        statistics: Any = "default",
        report_params: bool = True,
        report_grads: bool = True,
        prefix: str | None = None,
        trigger: Any = (1, "epoch"),
        skip_nan_params: bool = False,
    ) -> None:
        self._links = links if isinstance(links, list | tuple) else [links]
        for link in self._links:
            refuse_pytorchs("ParameterStatistics", link, "use ParameterHistograms")
        chosen = self.default_statistics if statistics == "default" else statistics
        self._statistics = dict(chosen or {})
        self._attrs = ["data"] * bool(report_params) + ["grad"] * bool(report_grads)
        self._prefix = prefix
        self._trigger = get_trigger(trigger)
        self._skip_nan_params = skip_nan_params
        self._summary = DictSummary()

    def register_statistics(self, name: str, function: Callable[[Array], Any]) -> None:
        """Adds a ``function`` of a flat array, whose result is reported under ``name``."""
        self._statistics[name] = function

    def _take_observation(self, trainer: Trainer) -> None:
        for link in self._links:
            for path, param in link.namedparams(False):
                with param._location.create_context():
                    self._summary.add(dict(self._measure(link, path, param)))

    def __call__(self, trainer: Trainer) -> None:
        self._take_observation(trainer)
        if self._trigger(trainer):
            report(self._summary.compute_mean())
            self._summary = DictSummary()

    def _measure(self, link: Link, path: str, param: Any) -> Iterator[tuple[str, Any]]:
        for attr in self._attrs:
            if (array := getattr(param, attr)) is None or not array.size:
                continue
            is_skipped = self._skip_nan_params and param.xp.isnan(array).any()
            for name, function in self._statistics.items():
                value: Any = math.nan if is_skipped else function(array.ravel())
                key = self.report_key_template.format(
                    prefix=f"{self._prefix}/" if self._prefix else "",
                    link_name=link.name,
                    param_name=path,
                    attr_name=attr,
                    function_name=name,
                )
                if is_array(value) and value.size > 1:
                    yield from ((f"{key}/{i}", each) for i, each in enumerate(value))
                else:
                    yield key, value.reshape(()) if is_array(value) and value.size else value

    def _state_to_save(self) -> State:
        return {"_lite/": extras({"trigger/": self._trigger, "summary/": self._summary})}


class FailOnNonNumber(Extension):
    """Stops training with a RuntimeError when a parameter holds NaN or infinity.

    By default it checks the models of all the optimizers, and a `Loop`'s PyTorch modules, after
    every iteration. The error names the parameter and the iteration.
    """

    _repeats_after_failure = True  # or a run that resumes from the failure would save NaN

    def __call__(self, trainer: Trainer) -> None:
        for place in _nonfinite_parameters(trainer.updater):
            raise RuntimeError(
                f"FailOnNonNumber: {place} is not finite at iteration {trainer.updater.iteration}"
            )


def _nonfinite_parameters(updater: Any) -> Iterator[str]:
    for name, optimizer in updater.get_all_optimizers().items():
        for path, param in optimizer.target.namedparams(False):
            with param._location.create_context():
                is_finite = bool(param.xp.isfinite(param.array).all())
            if not is_finite:
                yield f"{path} of the optimizer {name!r}"
    for name, module in getattr(updater, "foreign_models", dict)().items():  # a Loop's
        for path, tensor in module.named_parameters():
            if not tensor.isfinite().all():
                yield f"{path} of the model {name!r}"
