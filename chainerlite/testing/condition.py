"""Decorators that run a ``unittest`` test several times, for one that depends on chance."""

from __future__ import annotations

import functools
import unittest
from collections.abc import Callable
from typing import Any

from chainerlite import _lazy

__all__ = ["repeat", "repeat_with_success_at_least", "retry"]


def repeat_with_success_at_least(times: int, min_success: int) -> Callable[[Any], Any]:
    """Returns a decorator under which a test must pass ``min_success`` of ``times`` tries.

    Each try has a new instance of the test class, with its own ``setUp`` and ``tearDown``.
    """
    if not 1 <= min_success <= times:
        raise ValueError(f"needs a min_success from 1 to {times}, got {min_success}")

    def decorate(test: Callable[..., Any]) -> Callable[..., None]:
        @functools.wraps(test)
        def wrapper(self: unittest.TestCase, *args: Any, **kwargs: Any) -> None:
            passed = 0
            for left in reversed(range(times)):
                (fresh := type(self)(self._testMethodName)).setUp()
                try:
                    test(fresh, *args, **kwargs)
                except Exception as error:
                    if isinstance(error, unittest.SkipTest) or passed + left < min_success:
                        raise
                else:
                    if (passed := passed + 1) == min_success:
                        return
                finally:
                    fresh.tearDown()
                    fresh.doCleanups()

        return wrapper

    return decorate


def repeat(times: int) -> Callable[[Any], Any]:
    """Returns a decorator under which a test must pass ``times`` times in a row."""
    return repeat_with_success_at_least(times, times)


def retry(times: int) -> Callable[[Any], Any]:
    """Returns a decorator under which a test must pass once in ``times`` tries."""
    return repeat_with_success_at_least(times, 1)


__getattr__ = _lazy.with_fallback(__name__)
