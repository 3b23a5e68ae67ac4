"""The base classes for writing an optimizer, and the hyperparameters that its rules inherit.

`Optimizer`, `GradientMethod` and `UpdateRule` are described with the top-level module. The ready
optimizers are in `chainerlite.optimizers`. The hooks of `chainerlite.optimizer_hooks` that older
scripts import from here, such as ``WeightDecay``, are here too.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__, unlisted="Hooks")
