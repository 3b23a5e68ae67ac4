"""Fast prediction with a frozen copy of a trained model.

`Predictor` freezes any link, and `Options` holds the settings: the batch size, the devices, what
is timed and so on. The other classes here are the types of its values and of results.
`chainerlite.nnp` has a Predictor for nnabla's files, which takes the same Options.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
