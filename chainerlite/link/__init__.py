"""The containers of parameters, from which layers and models are built."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__, unlisted="Row")
