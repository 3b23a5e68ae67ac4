"""Extensions that evaluate, log, print, plot, schedule and save."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
