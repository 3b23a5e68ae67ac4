"""Meters, which keep and print the numbers of a hand-written loop.

A meter takes any real scalar: a number, or an array, a Variable or a PyTorch tensor with no axes.
It keeps only the number, so no graph stays alive. A CuPy scalar stays on its GPU until the meter is
read or printed, and a PyTorch one is read at once. An update that is refused changes nothing.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from chainerlite._errors import expect_integer
from chainerlite.backend._arrays import is_device_array
from chainerlite.reporter._reporter import _as_it_is_now
from chainerlite.reporter._scalars import as_scalar, describe
from chainerlite.reporter._summary import Summary

__all__ = ["AverageMeter", "AverageMeterDict", "Meter", "ProgressMeter"]


class Meter:
    """Keeps the latest value of a scalar, such as a learning rate, and prints it after a name.

    Args:
        name: The text in front of the value.
        fmt: A colon and a format, as in a field of `str.format`.

    >>> from chainerlite.meters import Meter
    >>> rate = Meter("lr", ":.1e")
    >>> rate.update(0.01)
    >>> print(rate)
    lr 1.0e-02
    """

    _shown_types: tuple[type, ...] = (int, float)

    def __init__(self, name: str, fmt: str = ":f") -> None:
        if not any(_is_format(fmt, kind()) for kind in self._shown_types):
            raise ValueError(
                f"{type(self).__name__} {name!r}: fmt must be a colon and a format that suits its "
                f"numbers, such as ':.2f', got {fmt!r}"
            )
        self.name = name
        self.fmt = fmt
        self.reset()

    def reset(self) -> None:
        """Sets the value back to 0, which is where it starts."""
        self._val: Any = 0

    def update(self, val: Any) -> None:
        """Replaces the value with the real scalar ``val``."""
        self.val = val

    @property
    def val(self) -> float:
        """The latest value, as a Python number."""
        return self._val.item() if is_device_array(self._val) else self._val

    @val.setter
    def val(self, val: Any) -> None:
        self._val = self._number_in(val)

    def _number_in(self, val: Any) -> Any:
        if (scalar := as_scalar(val)) is None:
            raise TypeError(
                f"{type(self).__name__} {self.name!r}: needs a real scalar, got {describe(val)}"
            )
        if is_device_array(scalar):  # reading it would wait for the GPU
            return _as_it_is_now(scalar)
        exact = val.item() if scalar.is_integer() and hasattr(val, "item") else val
        return int(exact) if isinstance(exact, int) else scalar  # an integer suits ':d'

    def _text(self, number: float) -> str:
        # A format such as ':.3' refuses integers.
        return format(number if _is_format(self.fmt, number) else float(number), self.fmt[1:])

    def __str__(self) -> str:
        return f"{self.name} {self._text(self.val)}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"


def _is_format(fmt: Any, number: float) -> bool:
    try:
        format(number, fmt[1:])
    except (TypeError, ValueError):
        return False
    return fmt[:1] in ("", ":")


class AverageMeter(Meter):
    """Keeps the latest value of a scalar and its weighted mean, and prints ``name val (avg)``.

    The mean is ``sum(val * n) / sum(n)`` over the updates, which a `Summary` computes in float64.
    ``name`` and ``fmt`` are the label and the format, as for `Meter`.

    >>> from chainerlite.meters import AverageMeter
    >>> loss = AverageMeter("Loss", ":.2f")
    >>> loss.update(1, n=3)
    >>> loss.update(3)
    >>> print(loss)
    Loss 3.00 (1.50)
    """

    _shown_types = (float,)

    def reset(self) -> None:
        """Forgets every value, so that `val`, `avg`, `sum` and `count` are 0."""
        super().reset()
        self._summary = Summary()

    def update(self, val: Any, n: Any = 1) -> None:
        """Adds the real scalar ``val``, which is a mean over ``n`` examples.

        ``n`` is its weight, and must be finite and at least 0.
        """
        number = self._number_in(val)
        try:
            self._summary.add(number, n)
        except ValueError as error:
            raise ValueError(f"{type(self).__name__} {self.name!r}: bad n; {error}") from None
        self._val = number

    @property
    def avg(self) -> float:
        """The weighted mean, or 0 while `count` is."""
        try:
            return self._summary.compute_mean()
        except ZeroDivisionError:
            return 0.0

    @property
    def sum(self) -> float:
        """The total of each value times its ``n``."""
        return self._summary.sum

    @property
    def count(self) -> float:
        """The total of ``n``, as an integer if it is whole."""
        weight = self._summary.weight
        return int(weight) if weight.is_integer() else weight

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # a copy that shared the summary would follow the original

    def __str__(self) -> str:
        return f"{super().__str__()} ({self._text(self.avg)})"


class AverageMeterDict(Mapping[str, AverageMeter]):
    """A read-only mapping with an `AverageMeter` for each of ``names``, in the format ``fmt``.

    It prints as its meters, with tabs between them.

    >>> from chainerlite.meters import AverageMeterDict
    >>> scores = AverageMeterDict(["top1", "top5"])
    >>> scores.update({"top1": 0.5, "top5": 1.0}, n=3)
    >>> scores.update({"top1": 1.0})
    >>> scores.average(), scores["top1"].count
    ({'top1': 0.625, 'top5': 1.0}, 4)
    """

    def __init__(self, names: Iterable[str], fmt: str = ":f") -> None:
        if isinstance(names, str):
            raise TypeError(f"AverageMeterDict: names must be a list of names, got {names!r}")
        self._meters = {name: AverageMeter(name, fmt) for name in names}

    def reset(self) -> None:
        """Resets every meter."""
        for meter in self.values():
            meter.reset()

    def update(self, mapping: Mapping[str, Any], n: Any = 1) -> None:
        """Adds each value of ``mapping`` to the meter of its name, with the weight ``n``.

        An unknown name is a KeyError. After an error, no meter has changed.
        """
        numbers = {name: self[name]._number_in(val) for name, val in mapping.items()}
        for name, number in numbers.items():
            self[name].update(number, n)

    def average(self) -> dict[str, float]:
        """Returns each meter's mean by its name."""
        return {name: meter.avg for name, meter in self.items()}

    def __getitem__(self, name: str) -> AverageMeter:
        if name not in self._meters:
            raise KeyError(f"AverageMeterDict: needs one of the names {list(self)}, got {name!r}")
        return self._meters[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._meters)

    def __len__(self) -> int:
        return len(self._meters)

    def __str__(self) -> str:
        return "\t".join(map(str, self.values()))

    def __repr__(self) -> str:
        return f"<AverageMeterDict {', '.join(map(str, self.values()))}>"


class ProgressMeter:
    """Prints the position in an epoch and the text of each meter, on one line.

    Args:
        num_batches: How many batches an epoch has.
        meters: The meters to show, or an `AverageMeterDict`. Each is printed with `str`.
        prefix: The text at the start of the line.

    >>> from chainerlite.meters import Meter, ProgressMeter
    >>> ProgressMeter(100, [Meter("lr", ":.1f")], prefix="Epoch 3 ").display(7)
    Epoch 3 [  7/100]   lr 0.0
    """

    def __init__(self, num_batches: int, meters: Iterable[Any], prefix: str = "") -> None:
        expect_integer("ProgressMeter", "num_batches", num_batches)
        self.num_batches = num_batches
        self.meters = list(meters.values() if isinstance(meters, Mapping) else meters)
        self.prefix = prefix

    def display(self, batch: int) -> None:
        """Prints the prefix, the number ``batch`` out of all, and each meter after a tab."""
        total = str(self.num_batches)
        position = f"{self.prefix}[{batch:>{len(total)}}/{total}]"
        print("\t".join([position, *map(str, self.meters)]))
