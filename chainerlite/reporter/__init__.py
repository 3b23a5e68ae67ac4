"""Carries values from wherever they are computed to a log, and keeps statistics of them.

`report` writes values to the observation of the current `Reporter`. `Summary` and `DictSummary`
turn many observations into means and spreads. All are exported by ``chainerlite`` itself too.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
