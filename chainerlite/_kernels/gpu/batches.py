"""One launch for all the arrays of a model. Each thread finds its own in a table of addresses."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from chainerlite._kernels import cuda
from chainerlite._kernels.gpu.columns import THREADS
from chainerlite.backend._arrays import Array, get_array_module, is_device_array

# The table has where each group starts among all the elements, then each group's addresses.
INPUTS = "raw int64 table, int32 groups"
FIND = """
    int group = 0;
    for (int beyond = groups; beyond - group > 1;) {
        const int middle = (group + beyond) / 2;
        if (table[middle] <= element) group = middle; else beyond = middle;
    }
    const long long at = element - table[group];
"""


def own(kind: str, position: int) -> str:
    """Returns the expression for the thread's element of one array of its group."""
    return f"(({kind}*)table[{position + 1} * groups + group])[at]"


def table_of(groups: Sequence[Sequence[Array]]) -> tuple[int, Array, int]:
    """Takes groups of C-contiguous arrays of one size. Returns all the elements, and `INPUTS`."""
    *starts, size = itertools.accumulate([each[0].size for each in groups], initial=0)
    addresses = [x.data.ptr for arrays in zip(*groups, strict=True) for x in arrays]
    table = get_array_module(groups[0][0]).asarray(np.array(starts + addresses, np.int64))
    return size, table, len(groups)


_SQUARES = cuda.Kernel(
    "squares",
    f"int64 total, {INPUTS}, raw T like",
    "raw float64 sums",
    f"""
    double sum = 0;
    for (long long element = i; element < total; element += _ind.size()) {{
        {FIND}
        const double x = Real({own("T", 0)});
        sum += x * x;
    }}
    sums[i] = sum;
    """,
)

_SCALE = cuda.Kernel(
    "scale",
    f"{INPUTS}, raw float64 factor",
    "raw T like",
    f"""
    const long long element = i;
    {FIND}
    {own("T", 0)} = T(Real({own("T", 0)}) * Real(factor[0]));
    """,
)


def takes(arrays: Sequence[Array]) -> bool:
    """Says whether they lie on one GPU with no gaps, and their squares are in range in float64."""
    first = arrays[0]
    if not is_device_array(first) or first.dtype.itemsize == 8:
        return False
    return all(
        is_device_array(x) and (x.dtype, x.device) == (first.dtype, first.device) for x in arrays
    ) and all(x.flags.c_contiguous for x in arrays)


def norm(arrays: Sequence[Array]) -> Array:
    """Returns the L2 norm of all their elements, in float64."""
    xp, (size, *table) = get_array_module(arrays[0]), table_of([[x] for x in arrays])
    sums = xp.empty(max(1, min(size // 4, THREADS)), np.float64)
    _SQUARES.over(sums.size, size, *table, arrays[0], sums)
    return xp.sqrt(sums.sum())


def scale(arrays: Sequence[Array], factor: Array) -> None:
    """Multiplies each in place by a float64 on the device."""
    size, *table = table_of([[x] for x in arrays])
    _SCALE.over(size, *table, factor, arrays[0])
