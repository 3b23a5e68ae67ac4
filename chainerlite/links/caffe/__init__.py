"""Runs and trains networks that Caffe saved as ``.caffemodel`` files, with no need for Caffe."""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
