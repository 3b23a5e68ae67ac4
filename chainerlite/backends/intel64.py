"""Intel's iDeep, as a Chainer without it reports on it."""

from typing import NoReturn

from chainerlite import _lazy
from chainerlite.configuration import config as config

__all__ = ["is_ideep_available", "should_use_ideep"]


def is_ideep_available() -> bool:
    """Always False. The C kernels do its job, and need no switch."""
    return False


def should_use_ideep(level: str) -> bool:
    """Always False, whatever the ``level``."""
    return False


def _refuse(call: str) -> NoReturn:
    raise RuntimeError(
        f"{call}: iDeep is not available; leave the call out, since arrays on the host get the "
        "fast kernels as they are"
    )


__getattr__ = _lazy.with_fallback(__name__)
