"""The containers of parameters, from which layers and models are built."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.link._chain import Chain, ChainList
    from chainerlite.link._hook import LinkHook
    from chainerlite.link._link import Link
    from chainerlite.link._sequential import Sequential
else:
    _lazy.defer_imports()

__all__ = ["Chain", "ChainList", "Link", "LinkHook", "Sequential"]
