"""Extensions that evaluate a model, and log, print and plot what is reported."""

from chainerlite.training.extensions._evaluator import Evaluator
from chainerlite.training.extensions._log_report import LogReport
from chainerlite.training.extensions._plot_report import PlotReport
from chainerlite.training.extensions._terminal import PrintReport, ProgressBar

__all__ = ["Evaluator", "LogReport", "PlotReport", "PrintReport", "ProgressBar"]
