"""A stand-in for ``cupyx.scipy.special``: SciPy computes the functions that CuPy has."""

import cupyx.scipy.special as real
import scipy.special

from tests.gpu.offline import stand_in


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    getattr(real, name)
    return lambda *args: stand_in._call(name, getattr(scipy.special, name), args, {})
