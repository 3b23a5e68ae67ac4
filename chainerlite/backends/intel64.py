"""Chainer's questions about Intel's iDeep library, for old scripts. iDeep is never used."""

from typing import NoReturn

from chainerlite import _lazy
from chainerlite.configuration import config as config

__all__ = ["is_ideep_available", "should_use_ideep"]


def is_ideep_available() -> bool:
    """Returns False. The C kernels do the job of iDeep, and need no switch."""
    return False


def should_use_ideep(level: str) -> bool:
    """Returns False for any ``level``, since iDeep is not used."""
    return False


def _refuse(call: str) -> NoReturn:
    raise RuntimeError(
        f"{call}: iDeep is not available; leave the call out, since arrays on the host get the "
        "fast kernels as they are"
    )


__getattr__ = _lazy.with_fallback(__name__)
