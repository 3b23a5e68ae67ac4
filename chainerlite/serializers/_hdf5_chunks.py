"""Reads a chunked HDF5 dataset, after checking that each chunk expands to just its own size.

The library itself grows its buffer for as long as a chunk's bytes go on expanding.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

_DEFLATE, _SHUFFLE, _FLETCHER, _SZIP, _NBIT, _SCALE_OFFSET, _LZF = 1, 2, 3, 4, 5, 6, 32000
_LEAST_CHUNK = 1024  # bytes that a chunk counts as, for the work of finding it
_SLACK = 64  # for what the filters add: a checksum, or the header of scale-offset
_BLOCK = 1 << 20


def expanded_size(dataset: Any) -> int:
    """Returns the bytes of all the chunks, which may reach far past the dataset's edges."""
    count = math.prod(-(-n // step) for n, step in zip(dataset.shape, dataset.chunks, strict=True))
    return count * max(_chunk_size(dataset), _LEAST_CHUNK)


def _chunk_size(dataset: Any) -> int:
    # An element of any length is 16 bytes in the file: its size and where it lies.
    return math.prod(dataset.chunks) * (16 if dataset.dtype.hasobject else dataset.dtype.itemsize)


def check(dataset: Any) -> None:
    creation, size = dataset.id.get_create_plist(), _chunk_size(dataset)
    filters = [creation.get_filter(i) for i in range(creation.get_nfilters())]
    _expect_known(filters, math.prod(dataset.chunks), dataset.dtype.itemsize)
    for part in dataset.iter_chunks() if filters and dataset.size else ():
        corner = tuple(each.start for each in part)
        try:
            skipped, data = dataset.id.read_direct_chunk(corner)
        except (OSError, RuntimeError):
            if dataset.id.get_chunk_info_by_coord(corner).byte_offset is not None:
                raise
            continue  # it was never written
        codes = [each[0] for i, each in enumerate(filters) if not skipped >> i & 1]
        least = 0 if {_NBIT, _SCALE_OFFSET} & set(codes) else size
        measure = next((_MEASURES[code] for code in codes if code in _MEASURES), None)
        if codes[-1:] == [_FLETCHER]:
            data = data[:-4]
        if not least <= (measure(data, size) if measure else len(data)) <= size + _SLACK:
            raise ValueError(f"its chunk at {corner} does not expand to the {size:,} bytes of one")


def _expect_known(filters: list[Any], count: int, itemsize: int) -> None:
    """Takes what h5py writes: one compression at most, and nothing but a checksum after it."""
    codes = [each[0] for each in filters]
    before = codes[: -1 if codes[-1:] == [_FLETCHER] else None]
    before = before[:-1] if before and before[-1] in _MEASURES else before
    if len(set(codes)) < len(codes) or set(before) - {_SHUFFLE, _FLETCHER, _NBIT, _SCALE_OFFSET}:
        raise ValueError(f"needs one of gzip, lzf and szip, or none, got the filters {codes}")
    for code, _, settings, _ in filters:
        if code in (_NBIT, _SCALE_OFFSET) and tuple(settings[2:5:2]) != (count, itemsize):
            raise ValueError(f"its filter {code} is set for chunks of another size")


# Each of these returns what some bytes expand to, and may stop counting once that is too much.


def _deflate_size(data: bytes, size: int) -> int:
    stream, total = zlib.decompressobj(), 0
    for start in range(0, len(data), _BLOCK):
        rest = data[start : start + _BLOCK]
        while total <= size + _SLACK and not stream.eof:
            try:
                total += (more := len(stream.decompress(rest, _BLOCK)))
            except zlib.error as error:
                raise ValueError(str(error)) from None
            if not (rest := stream.unconsumed_tail) and more < _BLOCK:
                break
    return total


def _lzf_size(data: bytes, size: int) -> int:
    at = total = 0
    while at < len(data) - 1 and total <= size + _SLACK:
        if (length := data[at] >> 5) == 0:  # a run of bytes as they are
            total, at = total + data[at] + 1, at + data[at] + 2
        elif length < 7:  # a copy of earlier ones
            total, at = total + length + 2, at + 2
        else:
            total, at = total + data[at + 1] + 9, at + 3
    return total


_MEASURES: dict[int, Callable[[bytes, int], int]] = {
    _DEFLATE: _deflate_size,
    _LZF: _lzf_size,
    _SZIP: lambda data, size: int.from_bytes(data[:4], "little"),
}


def read(dataset: Any) -> np.ndarray:
    """Goes a chunk at a time, since the library holds several KiB for each chunk of one read."""
    array = np.empty(dataset.shape, dataset.dtype)
    for part in dataset.iter_chunks() if dataset.size else ():
        array[part] = dataset[part]
    return array
