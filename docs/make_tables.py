"""Writes the tables that follow from the code into their pages: ``python docs/make_tables.py``."""

import re
import sys
from pathlib import Path

from chainerlite.nnp._registry import converters

FOLDER = Path(__file__).parent


def onnx_limits() -> str:
    """The op table says what is refused, and its tests hold it to that."""
    sys.path.append(str(FOLDER.parent))
    from tests.functions.table import ROWS

    names: dict[str, dict[str, None]] = {}
    for row in sorted(ROWS, key=lambda row: row.name):
        if row.no_onnx:
            names.setdefault(row.no_onnx, {})[f"`F.{row.name}`"] = None
    rows = [f"| {', '.join(each)} | {reason} |" for reason, each in names.items()]
    return "\n".join(["| Function | Why |", "|---|---|", *rows])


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
    between = r"(?s)(?<=<!-- functions -->\n).*(?=<!-- end -->)"
    tables = {FOLDER / "reference.md": onnx_limits(), FOLDER / "nnp.md": function_table()}
    return {
        path: re.sub(between, f"\n{table}\n\n", path.read_text(encoding="utf-8"))
        for path, table in tables.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
