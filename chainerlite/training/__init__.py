"""The training loop: a `Trainer` runs an updater, and calls extensions when their triggers fire.

The updater, usually a `StandardUpdater`, takes one step in each iteration. The extensions of
`chainerlite.training.extensions` evaluate, log, schedule and save, and the triggers of
`chainerlite.training.triggers` say when. `Loop` gives the same extensions to steps that you write
yourself.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
