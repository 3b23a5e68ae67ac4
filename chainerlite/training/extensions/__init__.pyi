from . import snapshot_writers as snapshot_writers, util as util
from ._evaluator import Evaluator as Evaluator
from ._graph import (
    DumpGraph as DumpGraph,
    dump_graph as dump_graph,
    unchain_variables as unchain_variables,
)
from ._log_report import LogReport as LogReport
from ._moving_average import MovingAverage as MovingAverage
from ._observing import (
    FailOnNonNumber as FailOnNonNumber,
    MicroAverage as MicroAverage,
    ParameterStatistics as ParameterStatistics,
    observe_lr as observe_lr,
    observe_value as observe_value,
)
from ._pictures import MetricPlot as MetricPlot, ParameterHistograms as ParameterHistograms
from ._plateau import PlateauShift as PlateauShift
from ._plot_report import PlotReport as PlotReport
from ._shifts import (
    CosineShift as CosineShift,
    ExponentialShift as ExponentialShift,
    InverseShift as InverseShift,
    LinearShift as LinearShift,
    MultistepShift as MultistepShift,
    PolynomialShift as PolynomialShift,
    StepShift as StepShift,
    WarmupShift as WarmupShift,
)
from ._snapshot import snapshot as snapshot, snapshot_object as snapshot_object
from ._statistics_plot import VariableStatisticsPlot as VariableStatisticsPlot
from ._tensorboard import TensorBoardReport as TensorBoardReport
from ._terminal import PrintReport as PrintReport, ProgressBar as ProgressBar
