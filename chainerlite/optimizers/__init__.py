"""Optimizers, which turn gradients into updates of the parameters, and their rules.

Give an optimizer its model with ``setup``, and call ``update`` after each backward pass. Every
argument is also an attribute, such as ``optimizer.lr``, that you may change between updates.

Each formula is one update of one parameter, element by element. ``param`` is its array, ``grad``
its gradient and ``t`` the number of the update, from 1. Arrays that carry over to the next update
start at zero unless the text says otherwise, and are in ``param.update_rule.state`` under the same
names. A float16 parameter is updated through a float32 copy.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
