"""Helpers that work on arrays, sizes and arguments."""

from collections import abc as collections_abc
from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.utils import argument, conv, conv_nd, rnn, type_check
    from chainerlite.utils._arrays import force_array, size_of_shape
    from chainerlite.utils._walker_alias import WalkerAlias
    from chainerlite.utils.conv import get_conv_outsize, get_deconv_outsize
else:
    _lazy.defer_imports()

__all__ = [
    "WalkerAlias",
    "argument",
    "collections_abc",
    "conv",
    "conv_nd",
    "force_array",
    "get_conv_outsize",
    "get_deconv_outsize",
    "rnn",
    "size_of_shape",
    "type_check",
]
