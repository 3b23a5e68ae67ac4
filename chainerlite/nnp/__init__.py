"""Opens nnabla's and Neural Network Console's files as links, to run, train and save."""

from chainerlite import _lazy
from chainerlite.nnp import _converters  # noqa: F401 (they register themselves)

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
