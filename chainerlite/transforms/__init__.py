"""Transforms: functions of an example that can be added up, compared, copied and pickled."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
