"""What libraries that were built on Chainer call to warn their users, and for a scratch folder."""

from __future__ import annotations

import sys
import tempfile
import warnings
from contextlib import AbstractContextManager
from typing import Any

from chainerlite.configuration import config


def experimental(api_name: str) -> None:
    """Gives a FutureWarning that the feature ``api_name`` may change.

    Setting ``chainer.disable_experimental_feature_warning`` to True silences it.
    """
    packages = map(sys.modules.get, ("chainer", "chainerlite"))
    if not any(getattr(each, "disable_experimental_feature_warning", False) for each in packages):
        warnings.warn(f"{api_name} is experimental, and may change", FutureWarning, stacklevel=2)


def nondeterministic(f_name: str) -> None:
    """Warns that the function ``f_name`` may not repeat its results.

    It does so only if ``config.warn_nondeterministic`` is set.
    """
    if config.warn_nondeterministic:
        warnings.warn(f"{f_name} may give other results in another run", stacklevel=2)


def tempdir(*, ignore_errors: bool = False, **kwargs: Any) -> AbstractContextManager[str]:
    """Returns a ``with`` block that gives the path of a new folder, and deletes it at the end.

    ``ignore_errors`` ignores a failure to delete. ``kwargs``, such as ``prefix`` and ``dir``, go to
    ``tempfile.TemporaryDirectory``.
    """
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=ignore_errors, **kwargs)
