from ._options import Options as Options
from ._predictor import Predictor as Predictor, TopClasses as TopClasses
from ._values import (
    Context as Context,
    Device as Device,
    DeviceType as DeviceType,
    Node as Node,
    TraceLevel as TraceLevel,
)
