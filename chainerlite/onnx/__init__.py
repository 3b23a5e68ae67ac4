"""Writes a model as an ONNX file, which other runtimes can run without chainerlite.

`export` does the work, and needs the ``onnx`` extra. To teach it a `FunctionNode` of your own,
register a `converter`, which adds nodes with a `Builder`.
"""

from chainerlite import _lazy
from chainerlite.onnx import _converters  # noqa: F401 (they register themselves)

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
