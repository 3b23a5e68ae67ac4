"""The flags that the ``nnp`` commands share, and how they stand for the fields of `Options`."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chainerlite.nnp import Options

_SWITCH: dict[str, Any] = {"action": "store_true", "default": None}
_COUNT: dict[str, Any] = {"metavar": "N", "type": int}
# For each field, its flags, its help and how it is parsed.
_FLAGS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "batch_size": ("-b --batch-size", "by default 32, and in training each dataset's", _COUNT),
    "devices": ("-d --device", "such as cpu or cuda:0", {"action": "append", "metavar": "DEVICE"}),
    "feature_limit": ("-k --top", "how many classes to print; a .csv gets them too", _COUNT),
    "output_nodes": ("--output", "a variable to return", {"action": "append", "metavar": "NAME"}),
    "disable_framework_auto_tuning": ("--no-tuning", "do not rewrite the graph", _SWITCH),
    "initialize_missing": (
        "--initialize-missing",
        "draw the parameters that no file gives",
        _SWITCH,
    ),
    "resize_images": ("--resize", "stretch images to the size of the network's input", _SWITCH),
    "scale_images": (
        "--scale-images",
        "divide pixels by 255, or do not; by default as nnp info says",
        {"action": argparse.BooleanOptionalAction},
    ),
    "encoding": ("--encoding", "that of CSV files, such as cp932; by default UTF-8", {}),
    "model_encoding": ("--model-encoding", "that of the model's text, if it is another", {}),
    "cache_limit": (
        "--cache-limit",
        "the bytes of decoded examples to keep; by default 1 GiB",
        _COUNT,
    ),
    "size_limit": ("--size-limit", "the bytes that a file may expand to; by default 2 GiB", _COUNT),
    "function_limit": ("--function-limit", "the functions that a file may have", _COUNT),
}
_OF_ALL = "scale_images encoding model_encoding size_limit function_limit"


def add_options(parser: argparse.ArgumentParser, fields: str = "") -> None:
    """Adds the flags for some fields, and those that every command has."""
    for field in f"{fields} {_OF_ALL}".split():
        flags, text, how = _FLAGS[field]
        parser.add_argument(*flags.split(), dest=field, help=text, **how)


def options_of(args: argparse.Namespace, reads_environment: bool = False) -> Options:
    from chainerlite.nnp import Options

    try:
        defaults = Options.from_env() if reads_environment else Options()
        return defaults | Options(**{field: getattr(args, field, None) for field in _FLAGS})
    except RuntimeError as error:  # for a GPU that is not there
        raise ValueError(str(error)) from error


def in_flags(message: str, args: argparse.Namespace) -> str:
    """Rewrites what an error says of Python's options and calls, for the command line."""

    def flag(field: str) -> str:
        return _FLAGS[field][0].split()[-1] if field in _FLAGS else field

    def option(match: re.Match[str]) -> str:
        field, value = match.groups()
        shown = "" if value in ("True", "...") else " " + value.strip("'")
        return ("" if hasattr(args, field) else "nnp train ") + flag(field) + shown

    message = re.sub(r"Options\((\w+)=([^()]*)\)", option, message)
    message = re.sub(r"Options: (\w+)", lambda match: flag(match[1]), message)
    message = re.sub(r"set_dataset\('(.*?)', path\)", r"--dataset \1=PATH", message)
    return re.sub(r"get_trainer\(\w+=\.\.\.\) or |^Predictor: ", "", message)
