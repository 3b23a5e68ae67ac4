"""Layers: functions together with their parameters.

Call a link to run its ``forward``. It takes arrays or Variables, with a batch of ``N`` examples
along the first axis, and returns Variables.

An argument that initializes a parameter, such as ``initialW``, takes an `Initializer`, a number, an
array of the parameter's shape, or a function that fills an array in place. Where the size of the
input may be None, the weights are made at the first call, or when a file is loaded.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
