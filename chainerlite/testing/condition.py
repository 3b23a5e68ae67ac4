"""Decorators that run a ``unittest`` test several times, for one that depends on chance."""

from __future__ import annotations

import functools
import unittest
from collections.abc import Callable
from typing import Any

from chainerlite import _lazy

__all__ = ["repeat", "repeat_with_success_at_least", "retry"]


def repeat_with_success_at_least(times: int, min_success: int) -> Callable[[Any], Any]:
    """A test has to pass ``min_success`` times in ``times`` tries, each with its own setUp."""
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
    """A test has to pass ``times`` times."""
    return repeat_with_success_at_least(times, times)


def retry(times: int) -> Callable[[Any], Any]:
    """A test has to pass once in ``times`` tries."""
    return repeat_with_success_at_least(times, 1)


__getattr__ = _lazy.with_fallback(__name__)
