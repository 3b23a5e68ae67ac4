from chainerlite.functions._array import dstack, hstack, scatter_add, vstack
from chainerlite.functions._axes import (
    depth2space,
    diagonal,
    flip,
    fliplr,
    flipud,
    moveaxis,
    permutate,
    rollaxis,
    space2depth,
)
from chainerlite.functions._padding import pad
from chainerlite.functions._tiling import repeat, tile

__all__ = [
    "depth2space",
    "diagonal",
    "dstack",
    "flip",
    "fliplr",
    "flipud",
    "hstack",
    "moveaxis",
    "pad",
    "permutate",
    "repeat",
    "rollaxis",
    "scatter_add",
    "space2depth",
    "tile",
    "vstack",
]
