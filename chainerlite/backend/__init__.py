"""Devices, and helpers for code that works on NumPy and CuPy arrays alike.

`get_device` turns a number or a name into a `Device`.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
