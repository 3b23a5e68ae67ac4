"""The stopwatch and the report that the two TimerHooks share."""

from __future__ import annotations

import sys
import time
from typing import Any, ClassVar, TextIO

from chainerlite._io.console import aligned
from chainerlite.backend._devices import Device, GpuDevice


def now(device: Device) -> float:
    """Returns a time in seconds, once the device has done its work."""
    if isinstance(device, GpuDevice):
        device.device.synchronize()
    return time.perf_counter()


class Timer:
    """Times calls that may nest. On a GPU it waits for the device before and after each.

    Attributes:
        call_history: A (name, seconds) pair for each call, in the order in which they ended.
    """

    table: ClassVar[dict[str, int]] = {"sec": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
    _heading: ClassVar[str]

    def __init__(self) -> None:
        self.call_history: list[tuple[str, float]] = []
        self._running: list[tuple[Device, float]] = []
        self._total_time = 0.0

    def _start(self, device: Device) -> None:
        self._running.append((device, now(device)))

    def _stop(self, name: str) -> None:
        device, start = self._running.pop()
        seconds = now(device) - start
        self.call_history.append((name, seconds))
        if not self._running:
            self._total_time += seconds

    def total_time(self) -> float:
        """Returns the seconds spent in all calls, with those inside another counted once."""
        return self._total_time

    def summary(self) -> dict[str, dict[str, Any]]:
        """Returns a dictionary of each name's ``elapsed_time``, in seconds, and ``occurrence``."""
        totals: dict[str, dict[str, Any]] = {}
        for name, seconds in self.call_history:
            total = totals.setdefault(name, {"elapsed_time": 0, "occurrence": 0})
            total["elapsed_time"] += seconds
            total["occurrence"] += 1
        return totals

    def _fitting_unit(self, seconds: float) -> str:
        return next((unit for unit, factor in self.table.items() if seconds * factor >= 1), "ns")

    def print_report(self, unit: str = "auto", file: TextIO | None = None) -> None:
        """Prints `summary` as a table, to ``file`` or to standard output.

        ``unit`` is "sec", "ms", "us" or "ns", "auto" for the one that fits the longest time, or
        "auto_foreach" for the one that fits each row.
        """
        if unit not in (units := [*self.table, "auto", "auto_foreach"]):
            raise KeyError(f"print_report: unit must be one of {', '.join(units)}, got {unit!r}")
        totals = self.summary()
        longest = max((total["elapsed_time"] for total in totals.values()), default=0)
        rows = [(self._heading, "ElapsedTime", "Occurrence")]
        for name, total in totals.items():
            seconds, own = total["elapsed_time"], unit
            if unit not in self.table:
                own = self._fitting_unit(longest if unit == "auto" else seconds)
            rows.append((name, f"{seconds * self.table[own]:.2f}{own}", str(total["occurrence"])))
        write(file, "\n".join(aligned(rows, right=range(3))) + "\n", flush=True)


def write(file: Any, text: str, flush: bool) -> None:
    """Writes to anything with a ``write`` method, and for None to today's standard output."""
    file = sys.stdout if file is None else file
    file.write(text)
    if flush and hasattr(file, "flush"):
        file.flush()
