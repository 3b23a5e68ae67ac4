"""Reads a file that holds one value of an example, as a dataset or a command names it."""

from __future__ import annotations

import io
import math
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from chainerlite._io.images import IMAGE_SUFFIXES
from chainerlite._io.optional import needing
from chainerlite.backend._arrays import Shape
from chainerlite.inference._options import Options
from chainerlite.nnp._data.csv_files import read_matrix
from chainerlite.nnp._data.forms import Form
from chainerlite.nnp._data.images import is_image_shape, read_pixels
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._limits import expect_room

SUFFIXES = ".csv", ".npy", ".wav", *IMAGE_SUFFIXES
KINDS = "an image, a .csv, a .npy or a .wav"
_OVERHEAD = 500  # about the bytes that keeping an array takes besides its own


class Files:
    """Reads such files, and keeps the first that fit into ``room`` bytes as they were decoded.

    None is ever dropped for another, since each epoch reads them all. One that has changed on the
    disk is read again.
    """

    def __init__(self, options: Options, room: int = 0) -> None:
        self.encoding, self._size_limit, self._room = options.encoding, options.size_limit, room
        self._kept: dict[tuple[Any, Form], tuple[Any, np.ndarray, int]] = {}

    def read(self, path: Any, form: Form) -> np.ndarray:
        """Returns a new float32 array."""
        try:
            status = os.stat(path)
        except OSError as error:
            raise NnpError(f"{path}: {error.strerror}") from None
        version = status.st_mtime_ns, status.st_size
        if (found := self._kept.get((path, form))) is None or found[0] != version:
            if found is not None:
                self._room += self._kept.pop((path, form))[1].nbytes + _OVERHEAD
            found = version, *self._decoded(Path(path), form)
            if (size := found[1].nbytes + _OVERHEAD) <= self._room:
                self._kept[path, form], self._room = found, self._room - size
        _, values, divisor = found
        return np.divide(values, divisor, dtype=np.float32)

    def _decoded(self, path: Path, form: Form) -> tuple[np.ndarray, int]:
        if (suffix := path.suffix.lower()) == ".csv":
            return np.array(read_matrix(path, self.encoding), np.float32), 1
        if suffix == ".wav":
            return _read_wav(path), 1
        if suffix == ".npy":
            values = map_npy(path)
            with blaming(path, Exception):
                return values.astype(np.float32, order="C", casting="same_kind"), 1
        if form.resizes:
            expect_room(tuple(map(abs, form.shape)), self._size_limit)
        return read_pixels(path, form)


def map_npy(path: Any) -> np.ndarray:
    """Maps the file, so that its header cannot claim more than there is."""
    with blaming(path, Exception):  # NumPy's parser of headers raises many kinds
        return np.asarray(np.lib.format.open_memmap(path, "r"))


def _read_wav(path: Path) -> np.ndarray:
    """Returns (samples, channels), with the numbers that the file has."""
    with needing("reading .wav files", "SciPy"):
        from scipy.io import wavfile
    with blaming(path, Exception), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Chunk .* not understood")  # such as a recorder's tags
        samples = wavfile.read(io.BytesIO(path.read_bytes()))[1]
    return samples[:, None] if samples.ndim == 1 else samples


def fits(given: Shape, needed: Shape) -> bool:
    """Says whether reshaping cannot put the axes in the wrong order."""
    ours, theirs = ([n for n in shape if n != 1] for shape in (given, needed))
    is_flat = min(len(ours), len(theirs)) < 2
    return ours == theirs or (is_flat and math.prod(ours) == math.prod(theirs) and min(needed) > 0)


def fitted(x: np.ndarray, needed: Shape) -> np.ndarray:
    """Returns an example in the shape that the file declares, with no axes mixed up."""
    if x.shape == needed or fits(x.shape, needed):
        return x.reshape(needed)
    if x.ndim == 3 and (*x.shape[1:], len(x)) == needed:
        return x.transpose(1, 2, 0)  # for a channels-last network
    may_resize = x.ndim == 3 and len(x) in (1, 3) and is_image_shape(needed)
    cure = "; Options(resize_images=True) fits images to it" * may_resize
    raise NnpError(f"needs shape {needed}, got {x.shape}{cure}")
