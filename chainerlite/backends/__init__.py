"""Chainer's functions for each kind of hardware."""

from chainerlite.backends import cuda, intel64

__all__ = ["cuda", "intel64"]
