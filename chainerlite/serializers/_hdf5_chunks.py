"""Reads a chunked HDF5 dataset, after checking that each chunk expands to just its own size.

The library itself grows its buffer for as long as a chunk's bytes go on expanding.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite._io.blame import blaming

_DEFLATE, _SHUFFLE, _FLETCHER, _SZIP, _NBIT, _SCALE_OFFSET, _LZF = 1, 2, 3, 4, 5, 6, 32000
_LEAST_CHUNK = 1024  # bytes that a chunk counts as, for the work of finding it
_SLACK = 64  # for what the filters add: a checksum, or the header of scale-offset
_BLOCK = 1 << 20


def expanded_size(dataset: Any) -> int:
    """Returns the bytes of all the chunks, which may reach far past the dataset's edges."""
    count = math.prod(-(-n // step) for n, step in zip(dataset.shape, dataset.chunks, strict=True))
    return count * max(_chunk_size(dataset), _LEAST_CHUNK)


def _chunk_size(dataset: Any) -> int:
    return math.prod(dataset.chunks) * dataset.dtype.itemsize


def read(dataset: Any) -> np.ndarray:
    """Goes a chunk at a time, since the library holds several KiB for each chunk of one read."""
    creation, size = dataset.id.get_create_plist(), _chunk_size(dataset)
    filters = [creation.get_filter(i) for i in range(creation.get_nfilters())]
    _expect_known(filters, math.prod(dataset.chunks), dataset.dtype.itemsize)
    array, unread = np.empty(dataset.shape, dataset.dtype), dataset.id.get_num_chunks()
    for part in dataset.iter_chunks() if array.size else ():
        corner = tuple(each.start for each in part)
        try:
            stored = dataset.id.read_direct_chunk(corner) if filters else None
        except (OSError, RuntimeError):  # it was never written, or else the count will tell
            array[part] = dataset.fillvalue
            continue
        if stored and not _expands_to(size, filters, *stored):
            raise ValueError(f"its chunk at {corner} does not expand to the {size:,} bytes of one")
        array[part], unread = dataset[part], unread - 1
    if unread > 0:
        raise ValueError(f"{unread} of its chunks cannot be read")
    return array


def _expands_to(size: int, filters: list[Any], skipped: int, data: bytes) -> bool:
    codes = [each[0] for i, each in enumerate(filters) if not skipped >> i & 1]
    least = 1 if {_NBIT, _SCALE_OFFSET} & set(codes) else size
    measure = next((_MEASURES[code] for code in codes if code in _MEASURES), None)
    data = data[:-4] if codes[-1:] == [_FLETCHER] else data
    return least <= (measure(data, size) if measure else len(data)) <= size + _SLACK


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
            with blaming(kinds=(zlib.error,)):
                total += (more := len(stream.decompress(rest, _BLOCK)))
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
