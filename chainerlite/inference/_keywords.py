"""Turns a mapping or the environment, whose values may be text, into keywords for `Options`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from chainerlite._errors import listed
from chainerlite.inference._values import Device, DeviceType, Node, natural

_MOST_DEVICES = 1024  # of a kind
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("0", "false", "no", "off"), False),
}


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _counts(text: str) -> dict[str, int]:
    return {name.strip(): int(n) for name, n in (word.split("=") for word in words(text))}


Parser = tuple[Callable[[str], Any], str]  # with what it needs
TEXT: Parser = lambda text: text, "text"
INTEGER: Parser = int, "an integer"
FLAG: Parser = lambda text: _FLAGS[text.strip().lower()], "true or false"
NAMES: Parser = words, "names"
INTEGERS: Parser = lambda text: [*map(int, words(text))], "integers such as 0,2"
_BESIDE_THE_FIELDS = {"device_count": (_counts, "such as cpu=1,gpu=2"), "default_device": TEXT}


def read(
    call: str, mapping: Mapping[str, Any], prefix: str, parsers: Mapping[str, Parser]
) -> dict[str, Any]:
    """``parsers`` has one for each field. A key may have ``prefix`` before the field's name."""
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{call}: needs a mapping, got {type(mapping).__name__}")
    known, found = {**parsers, **_BESIDE_THE_FIELDS}, {}
    for key, value in mapping.items():
        if (name := str(key).removeprefix(prefix).lower()) not in known:
            raise ValueError(f"{call}: {key!r} is no option; they are {listed(known)}")
        if not _is_unset(value) and not _is_unset(value := _parsed(call, key, known[name], value)):
            found[name] = value
    if counted := _counted(call, found.pop("device_count", {})):
        if "devices" in found:
            raise ValueError(f"{call}: needs devices or device_count, got both")
        found["devices"] = counted
    if (default := found.pop("default_device", None)) and "devices" not in found:
        found.setdefault("uses_gpu", str(default).strip().lower() == "cuda")
    return found


def _is_unset(value: Any) -> bool:
    """A request holds 0 or nothing in the fields that its sender left alone."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (type(value) in (int, bytes, list, tuple, dict) and not value)


def _parsed(call: str, key: str, parser: Parser, value: Any) -> Any:
    if isinstance(value, str):
        parse, needs = parser
        try:
            return parse(value)
        except (KeyError, ValueError):
            raise ValueError(f"{call}: {key} must be {needs}, got {value!r}") from None
    if parser is NAMES and isinstance(value, list | tuple):
        return [Node(**each) if isinstance(each, Mapping) else each for each in value]
    return value


def _counted(call: str, counts: Any) -> list[Device]:
    """Returns that many devices of each kind, numbered from 0. Any name but "cpu" is a GPU's."""
    if not isinstance(counts, Mapping):
        raise TypeError(f"{call}: device_count must be such as {{'gpu': 2}}, got {counts!r}")
    totals = dict.fromkeys(DeviceType, 0)
    for name, count in counts.items():
        kind = DeviceType.CPU if str(name).lower() == "cpu" else DeviceType.CUDA
        totals[kind] += natural(call, f"the device_count of {name!r}", count)
    if (most := max(totals.values())) > _MOST_DEVICES:
        raise ValueError(f"{call}: a device_count may be up to {_MOST_DEVICES}, got {most}")
    return [Device(kind, number) for kind, total in totals.items() for number in range(total)]
