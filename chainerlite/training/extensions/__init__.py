"""Extensions that evaluate, log, print, plot, schedule and save."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.training.extensions import snapshot_writers, util
    from chainerlite.training.extensions._evaluator import Evaluator
    from chainerlite.training.extensions._graph import DumpGraph, unchain_variables
    from chainerlite.training.extensions._log_report import LogReport
    from chainerlite.training.extensions._observing import (
        FailOnNonNumber,
        MicroAverage,
        ParameterStatistics,
        observe_lr,
        observe_value,
    )
    from chainerlite.training.extensions._pictures import MetricPlot, ParameterHistograms
    from chainerlite.training.extensions._plot_report import PlotReport
    from chainerlite.training.extensions._shifts import (
        ExponentialShift,
        InverseShift,
        LinearShift,
        MultistepShift,
        PolynomialShift,
        StepShift,
        WarmupShift,
    )
    from chainerlite.training.extensions._snapshot import snapshot, snapshot_object
    from chainerlite.training.extensions._statistics_plot import VariableStatisticsPlot
    from chainerlite.training.extensions._tensorboard import TensorBoardReport
    from chainerlite.training.extensions._terminal import PrintReport, ProgressBar

    dump_graph = DumpGraph
else:
    _lazy.defer_imports()

__all__ = [
    "DumpGraph",
    "Evaluator",
    "ExponentialShift",
    "FailOnNonNumber",
    "InverseShift",
    "LinearShift",
    "LogReport",
    "MetricPlot",
    "MicroAverage",
    "MultistepShift",
    "ParameterHistograms",
    "ParameterStatistics",
    "PlotReport",
    "PolynomialShift",
    "PrintReport",
    "ProgressBar",
    "StepShift",
    "TensorBoardReport",
    "VariableStatisticsPlot",
    "WarmupShift",
    "dump_graph",
    "observe_lr",
    "observe_value",
    "snapshot",
    "snapshot_object",
    "snapshot_writers",
    "unchain_variables",
    "util",
]
