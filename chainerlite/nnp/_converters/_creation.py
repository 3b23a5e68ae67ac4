"""Arrays made from settings, or from nothing but an input's shape."""

from __future__ import annotations

import numpy as np

from chainerlite.backend._arrays import Array, Shape
from chainerlite.nnp._call import Call
from chainerlite.nnp._registry import converter


@converter("Constant")
def constant(*, val: float, shape: Shape, call: Call) -> Array:
    return call.xp.full(call.shape(shape), val, np.float32)
