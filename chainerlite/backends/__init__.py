"""Chainer's functions for each kind of hardware."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.backends import cuda, intel64
else:
    _lazy.defer_imports()

__all__ = ["cuda", "intel64"]
