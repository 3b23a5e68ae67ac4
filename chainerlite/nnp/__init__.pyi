from ._archive import Nnp as Nnp, load_parameters as load_parameters
from ._call import Call as Call
from ._errors import NnpError as NnpError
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
from ._options.options import Options as Options
from ._options.values import (
    Context as Context,
    Device as Device,
    DeviceType as DeviceType,
    Node as Node,
    TraceLevel as TraceLevel,
)
from ._predicting.predictor import Predictor as Predictor, TopClasses as TopClasses
from ._registry import converter as converter
from ._running.executor import Executor as Executor
from ._running.network import Network as Network
from ._running.stored_parameter import StoredParameter as StoredParameter
from ._training.monitor import Monitor as Monitor
from ._training.optimizer import Optimizer as Optimizer
