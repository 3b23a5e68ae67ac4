"""Differentiable functions, from which models and losses are built. They are imported as ``F``.

A function holds no state: any weights are among its arguments. `chainerlite.links` has the layers
that own their weights. These rules hold unless a function says otherwise:

- An input is a Variable, or a NumPy or CuPy array, which counts as a constant. The result is a
  Variable on the same device.
- Functions that compute take float16, float32 or float64, with one dtype for all their inputs, and
  the result has that dtype. Those that only move elements take integers too. Labels and indexes are
  integers.
- A function that works on each element takes any shape, and its result has the same shape.
- In a shape, N is the number of examples and C that of the channels. Images are (N, C, H, W). A
  negative axis counts from the end.
- A label out of range is a ValueError. On a GPU, where the check would make the program wait, it
  gives NaN in the result, unless ``config.debug`` is on.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
