"""A small, fast, define-by-run deep learning framework with Chainer's API.

This module has the classes that the rest is built from: `Variable` for arrays with gradients,
`Link` and `Chain` for models, `Optimizer` for updating them and `Reporter` for collecting results.
The layers are in `chainerlite.links`, and the differentiable functions in `chainerlite.functions`.
``chainer.config`` holds the settings, which `chainerlite.configuration` lists.
"""

# _autograd is not left for later: its modules import each other, which two threads could not safely
# begin at once.
from chainerlite import _autograd, _lazy, _migrations  # noqa: F401


def _missing(module: str, name: str) -> object:
    if f"{module}.{name}" in _migrations.MOVED_NAMES:
        return _migrations.moved_name(module, name)
    from chainerlite.compat._modules import missing_from

    return missing_from(module, name)


_lazy.fallback = _missing
# These are not Chainer's, and ``import *`` should start neither MPI nor protobuf.
_UNLISTED = """distributed inference loggers meters metrics nnp onnx transforms Options Predictor
    _SharedArray"""
__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__, _UNLISTED)
_lazy.publish_all()
_migrations.register_moved_modules()
