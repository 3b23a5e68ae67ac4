"""The settings of predicting, which are also those for opening a file."""

from chainerlite.inference import (
    Context as Context,
    Device as Device,
    DeviceType as DeviceType,
    Node as Node,
    Options as Options,
    TopClasses as TopClasses,
    TraceLevel as TraceLevel,
)
