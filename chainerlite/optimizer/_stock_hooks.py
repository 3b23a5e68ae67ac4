"""The hooks that Chainer has in ``optimizer`` too."""

from chainerlite.optimizer_hooks import *  # noqa: F403 (__init__.pyi picks from them)
