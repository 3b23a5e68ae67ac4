"""The converters of the stock ops, by family."""

from chainerlite.onnx._converters import arrays, elementwise, losses, recurrent, reductions, windows  # noqa: F401
