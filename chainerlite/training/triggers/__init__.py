"""Triggers, which say when to call an extension and when to stop training.

A trigger is any callable that takes the trainer and returns a bool, and the trainer asks it after
each update. Wherever one is expected, a pair such as ``(2, "epoch")`` stands for an
`IntervalTrigger`. The stock triggers are saved in snapshots, and decide once in each iteration, so
several extensions can share one.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
