"""Opens nnabla's and Neural Network Console's files as links, to run, train and save."""

from chainerlite.nnp import _converters  # noqa: F401
from chainerlite.nnp._archive import Nnp, load_parameters
from chainerlite.nnp._call import Call
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._files.parameter_files import save_parameters
from chainerlite.nnp._graph.records import (
    DataVariable,
    GeneratorVariable,
    LossVariable,
    MonitorVariable,
    OutputVariable,
    ParameterVariable,
    TrainingConfig,
)
from chainerlite.nnp._options.options import Options
from chainerlite.nnp._options.values import Context, Device, DeviceType, Node, TraceLevel
from chainerlite.nnp._predicting.predictor import Predictor, TopClasses
from chainerlite.nnp._registry import converter
from chainerlite.nnp._running.executor import Executor
from chainerlite.nnp._running.network import Network
from chainerlite.nnp._running.stored_parameter import StoredParameter
from chainerlite.nnp._training.monitor import Monitor
from chainerlite.nnp._training.optimizer import Optimizer

__all__ = [
    "Call",
    "Context",
    "DataVariable",
    "Device",
    "DeviceType",
    "Executor",
    "GeneratorVariable",
    "LossVariable",
    "Monitor",
    "MonitorVariable",
    "Network",
    "Nnp",
    "NnpError",
    "Node",
    "Optimizer",
    "Options",
    "OutputVariable",
    "ParameterVariable",
    "Predictor",
    "StoredParameter",
    "TopClasses",
    "TraceLevel",
    "TrainingConfig",
    "converter",
    "load_parameters",
    "save_parameters",
]
