"""The converters of the stock ops, by family."""

from chainerlite.onnx._converters import (  # noqa: F401
    arrays,
    elementwise,
    losses,
    recurrent,
    reductions,
    windows,
)
