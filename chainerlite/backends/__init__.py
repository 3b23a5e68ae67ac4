"""Chainer's functions for each kind of hardware."""

from chainerlite.backends import cuda

__all__ = ["cuda"]
