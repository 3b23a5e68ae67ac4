"""A stand-in for ``cupyx.scipy.sparse``, with CuPy's limits and only what the package uses."""

import scipy.sparse

from tests.gpu.offline import stand_in


class coo_array:
    def __init__(self, arg1, shape):
        self.data, self.coords = arg1
        self.shape, self.ndim, self.dtype = shape, len(shape), self.data.dtype
        if self.ndim not in (1, 2) or self.dtype.char not in "?fdFD":
            raise ValueError(f"CuPy has no sparse {self.dtype} of shape {shape}")
        self._on_host()  # which refuses parts that are not on the current GPU

    def _on_host(self):
        return scipy.sparse.coo_array(stand_in._unwrap((self.data, self.coords)), shape=self.shape)

    def tocoo(self, copy=False):
        return coo_array((self.data.copy(), self.coords), self.shape) if copy else self

    def sum_duplicates(self):
        (host := self._on_host()).sum_duplicates()
        self.data, self.coords = stand_in._wrap((host.data, host.coords))

    def toarray(self):
        return stand_in._wrap(self._on_host().toarray())


def issparse(x):
    return isinstance(x, coo_array)
