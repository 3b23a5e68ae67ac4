from ._archive import Nnp as Nnp, load_parameters as load_parameters
from ._call import Call as Call
from ._data.class_names import class_legend as class_legend
from ._description import describe as describe
from ._errors import NnpError as NnpError
from ._evaluation import evaluate as evaluate
from ._files.parameter_files import save_parameters as save_parameters
from ._graph.records import (
    DataVariable as DataVariable,
    GeneratorVariable as GeneratorVariable,
    LossVariable as LossVariable,
    MonitorVariable as MonitorVariable,
    OutputVariable as OutputVariable,
    ParameterVariable as ParameterVariable,
    TrainingConfig as TrainingConfig,
)
from ._last_layer import with_classes as with_classes
from ._predicting.converting import write_onnx as write_onnx
from ._predicting.input_files import (
    read_chunks as read_chunks,
    split_models_and_inputs as split_models_and_inputs,
)
from ._predicting.output_images import ImageWriter as ImageWriter
from ._predicting.predictions import (
    predict_chunks as predict_chunks,
    prediction_lines as prediction_lines,
    write_predictions as write_predictions,
)
from ._predicting.predictor import Predictor as Predictor
from ._registry import converter as converter
from ._running.executor import Executor as Executor
from ._running.network import Network as Network
from ._running.stored_parameter import StoredParameter as StoredParameter
from ._settings import (
    Context as Context,
    Device as Device,
    DeviceType as DeviceType,
    Node as Node,
    Options as Options,
    TopClasses as TopClasses,
    TraceLevel as TraceLevel,
)
from ._training.monitor import Monitor as Monitor
from ._training.optimizer import Optimizer as Optimizer
from ._training.starting import RESULTS as RESULTS, SNAPSHOT as SNAPSHOT
from ._training.trainers import load_snapshot as load_snapshot
