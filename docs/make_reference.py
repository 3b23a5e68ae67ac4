"""Writes reference.md, and the table of functions in nnp.md: ``python docs/make_reference.py``."""

import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chainerlite import nnp, onnx
from chainerlite.compat._paths import MODULES
from chainerlite.nnp._registry import converters

FOLDER = Path(__file__).parent
OUR_OWN = """compat distributed distributed.extensions distributed.global_except_hook inference
    loggers meters metrics nnp onnx transforms""".split()
# Only the library makes these, from its private types, so their arguments are not promised.
HANDED_OUT = (
    onnx.Builder,
    onnx.Tensor,
    nnp.Call,
    nnp.Executor,
    nnp.Monitor,
    nnp.Network,
    nnp.Optimizer,
    nnp.StoredParameter,
)
HEAD = """# Reference

Every public function and class, with its arguments and the first paragraph of its docstring.
`help()` gives the rest. `python docs/make_reference.py` writes this page.
"""


def shown(default: Any) -> str:
    text = (
        default.__name__
        if inspect.isroutine(default) or inspect.isclass(default)
        else repr(default)
    )
    return "..." if text.startswith("<") else text  # it would show an address or a stream


def arguments(function: Any) -> str:
    words = []
    for name, each in inspect.signature(function).parameters.items():
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        if each.kind is each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        if name not in ("self", "cls", "removed"):
            words.append(
                stars + name + ("" if each.default is each.empty else f"={shown(each.default)}")
            )
    return ", ".join(words)


def is_ours(value: Any) -> bool:
    return (getattr(value, "__module__", None) or "").startswith("chainerlite")


def entry(name: str, value: Any) -> str:
    function = value.__init__ if inspect.isclass(value) else value
    called = f"({arguments(function)})" if is_ours(function) and value not in HANDED_OUT else ""
    is_made_up = inspect.isclass(value) and (value.__doc__ or "").startswith(f"{name}(")
    text = "" if is_made_up else (value.__doc__ or "").strip()
    summary = " ".join(text.split("\n\n")[0].split())
    return f"- `{name}{called}`" + (summary and f": {summary}")


def members(kind: type) -> Iterator[str]:
    for name, value in vars(kind).items():
        value = getattr(value, "__func__", value)  # of a class method
        if not name.startswith("_") and inspect.isfunction(value) and value.__doc__:
            yield "  " + entry(name, value)


def page() -> str:
    lines, seen = [HEAD], set()
    paths = [path for path in MODULES if "._" not in path]
    # A name that several modules export is listed under the first.
    for path in "", "optimizer_hooks", *sorted({*paths, *OUR_OWN} - {"optimizer_hooks"}):
        module = importlib.import_module(f"chainerlite.{path}".rstrip("."))
        found = [(name, getattr(module, name)) for name in sorted(module.__all__)]
        found = [(name, value) for name, value in found if callable(value) and is_ours(value)]
        if found := [pair for pair in found if pair not in seen]:
            seen.update(found)
            lines += [f"## {module.__name__}", ""]
            for name, value in found:
                lines += [entry(name, value), *(members(value) if inspect.isclass(value) else ())]
            lines.append("")
    return "\n".join([*lines, *onnx_limits(), ""])


def onnx_limits() -> list[str]:
    """The op table says what is refused, and its tests hold it to that."""
    sys.path.append(str(FOLDER.parent))
    from tests.functions.table import ROWS

    names: dict[str, dict[str, None]] = {}
    for row in sorted(ROWS, key=lambda row: row.name):
        if row.no_onnx:
            names.setdefault(row.no_onnx, {})[f"`F.{row.name}`"] = None
    rows = [f"| {', '.join(each)} | {reason} |" for reason, each in names.items()]
    head = "`onnx.export` refuses these calls, and has a converter for every other function."
    return [
        "## What cannot be exported to ONNX",
        "",
        head,
        "",
        "| Function | Why |",
        "|---|---|",
        *rows,
    ]


def function_table() -> str:
    families: dict[str, list[str]] = {}
    for name, converter in sorted(converters.items()):
        if converter.is_stock:
            family = converter.function.__module__.rpartition("._")[2]
            families.setdefault(family.replace("_", " ").capitalize(), []).append(name)
    rows = [f"| {family} | {', '.join(names)} |" for family, names in sorted(families.items())]
    count = sum(map(len, families.values()))
    return "\n".join([f"| Family | The {count} types that have a converter |", "|---|---|", *rows])


def pages() -> dict[Path, str]:
    guide = (FOLDER / "nnp.md").read_text(encoding="utf-8")
    between = r"(?s)(?<=<!-- functions -->\n).*(?=<!-- end -->)"
    return {
        FOLDER / "reference.md": page(),
        FOLDER / "nnp.md": re.sub(between, f"\n{function_table()}\n\n", guide),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
