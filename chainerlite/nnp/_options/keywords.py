"""Turns a mapping or the environment, whose values may be text, into keywords for `Options`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from chainerlite.nnp._errors import listed
from chainerlite.nnp._options.values import Device, DeviceType, Node, natural

_PREFIX = "CHAINERLITE_PREDICTOR_"
_MOST_DEVICES = 1024  # of a kind
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("0", "false", "no", "off"), False),
}


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _counts(text: str) -> dict[str, int]:
    return {name.strip(): int(n) for name, n in (word.split("=") for word in words(text))}


_Parser = tuple[Callable[[str], Any], str]  # with what it needs
_INTEGER: _Parser = int, "an integer"
_FLAG: _Parser = lambda text: _FLAGS[text.strip().lower()], "true or false"
_PARSERS: dict[str, _Parser] = {
    **dict.fromkeys(("batch_size", "feature_limit", "size_limit", "function_limit"), _INTEGER),
    **dict.fromkeys(("uses_gpu", "disable_framework_auto_tuning"), _FLAG),
    **dict.fromkeys(("initialize_missing", "resize_images", "scale_images"), _FLAG),
    "cache_limit": _INTEGER,
    **dict.fromkeys(("input_nodes", "output_nodes"), (words, "names")),
    "output_indexes": (lambda text: [*map(int, words(text))], "integers such as 0,2"),
    "device_count": (_counts, "such as cpu=1,gpu=2"),
}


def from_environment(environ: Mapping[str, str], fields: Collection[str]) -> dict[str, Any]:
    ours = {key: value for key, value in environ.items() if key.startswith(_PREFIX)}
    return _keywords("Options.from_env", ours, _PREFIX, fields)


def from_mapping(mapping: Mapping[str, Any], fields: Collection[str]) -> dict[str, Any]:
    if not isinstance(mapping, Mapping):
        raise TypeError(f"Options.from_mapping: needs a mapping, got {type(mapping).__name__}")
    return _keywords("Options.from_mapping", mapping, "predictor.", fields)


def _keywords(
    call: str, mapping: Mapping[str, Any], prefix: str, fields: Collection[str]
) -> dict[str, Any]:
    known, found = [*fields, "device_count", "default_device"], {}
    for key, value in mapping.items():
        if (name := str(key).removeprefix(prefix).lower()) not in known:
            raise ValueError(f"{call}: {key!r} is no option; they are {listed(known)}")
        if not _is_unset(value) and not _is_unset(value := _parsed(call, key, name, value)):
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


def _parsed(call: str, key: str, name: str, value: Any) -> Any:
    if isinstance(value, str) and name in _PARSERS:
        parse, needs = _PARSERS[name]
        try:
            return parse(value)
        except (KeyError, ValueError):
            raise ValueError(f"{call}: {key} must be {needs}, got {value!r}") from None
    if name.endswith("_nodes") and isinstance(value, list | tuple):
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
