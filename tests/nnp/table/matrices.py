"""Linear algebra, and the short-time Fourier transforms."""

import numpy as np

from tests.nnp.table.row import Row

HANNING = {"window_type": "hanning", "window_size": 8, "fft_size": 8, "stride": 2, "center": True}
HAMMING = {"window_type": "hamming", "window_size": 5, "fft_size": 8, "stride": 2, "center": True}
PLAIN = {"window_type": "rectangular", "window_size": 6, "fft_size": 6, "stride": 3}
REFLECT, CONSTANT = {"pad_mode": "reflect"}, {"pad_mode": "constant"}


def invertible(random):
    return random.standard_normal((2, 3, 3)) + np.diag([4, -4, 4])


def positive_below(random):
    """The upper triangle differs, to show that it is not read."""
    a = invertible(random)
    return a @ a.swapaxes(1, 2) + np.triu(a, 1)


ROWS = [
    Row("BatchMatmul", (2, 1, 3, 4), (1, 3, 4, 2)),
    Row("BatchMatmul", (2, 4, 3), (2, 4, 2), transpose_a=True),
    Row("BatchMatmul", (2, 3, 4), (1, 2, 4), transpose_b=True),
    Row("Einsum", (2, 3, 4), (2, 4, 2), equation="...ij, ...jk -> ...ki"),
    Row("Einsum", (3, 3, 2), (4,), equation="iib,A"),
    Row("Einsum", (2, 3, 4), equation="...j->j"),
    Row("MatrixDiag", (2, 3)),
    Row("MatrixDiagPart", (2, 3, 3)),
    Row("Trilu", (2, 3, 4), k=1, upper=True),
    Row("Trilu", (4, 3), k=-1),
    *[Row(kind, invertible) for kind in ["BatchDet", "BatchInv", "BatchLogdet"]],
    Row("BatchCholesky", positive_below),
    Row("BatchCholesky", positive_below, upper=True),
    Row("STFT", (2, 17), outputs=2, **HANNING, **REFLECT),
    Row("STFT", (1, 3), outputs=2, **HAMMING, **REFLECT),
    Row("STFT", (2, 16), outputs=2, **HAMMING | {"fft_size": 7, "stride": 9}, **CONSTANT),
    Row("STFT", (1, 16), outputs=2, **PLAIN, **REFLECT),
    Row("STFT", (2, 10), outputs=2, as_istft_backward=True, **HANNING, **CONSTANT),
    Row("ISTFT", (2, 5, 6), (2, 5, 6), **HANNING, **CONSTANT),
    Row("ISTFT", (1, 5, 2), (1, 5, 2), **HAMMING, **CONSTANT),
    Row("ISTFT", (1, 4, 3), (1, 4, 3), **PLAIN, **CONSTANT),
    Row("ISTFT", (2, 5, 6), (2, 5, 6), as_stft_backward=True, **HAMMING, **REFLECT),
    Row("ISTFT", (1, 5, 6), (1, 5, 6), as_stft_backward=True, **HANNING, **CONSTANT),
]
