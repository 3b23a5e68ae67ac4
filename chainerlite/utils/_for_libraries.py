"""What libraries that were built on Chainer call to warn their users, and for a scratch folder."""

from __future__ import annotations

import sys
import tempfile
import warnings
from contextlib import AbstractContextManager
from typing import Any

from chainerlite.configuration import config


def experimental(api_name: str) -> None:
    """Warns that ``api_name`` may change. ``disable_experimental_feature_warning`` stops it."""
    packages = map(sys.modules.get, ("chainer", "chainerlite"))
    if not any(getattr(each, "disable_experimental_feature_warning", False) for each in packages):
        warnings.warn(f"{api_name} is experimental, and may change", FutureWarning, stacklevel=2)


def nondeterministic(f_name: str) -> None:
    """Warns that ``f_name`` may not repeat its results, if ``config.warn_nondeterministic``."""
    if config.warn_nondeterministic:
        warnings.warn(f"{f_name} may give other results in another run", stacklevel=2)


def tempdir(*, ignore_errors: bool = False, **kwargs: Any) -> AbstractContextManager[str]:
    """Returns ``tempfile.TemporaryDirectory(**kwargs)``, which may ``ignore_errors`` at its end."""
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=ignore_errors, **kwargs)
