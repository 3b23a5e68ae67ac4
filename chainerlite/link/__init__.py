"""The containers of parameters, from which layers and models are built."""

from chainerlite.link._chain import Chain, ChainList
from chainerlite.link._hook import LinkHook
from chainerlite.link._link import Link
from chainerlite.link._sequential import Sequential

__all__ = ["Chain", "ChainList", "Link", "LinkHook", "Sequential"]
