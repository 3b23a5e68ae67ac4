"""Finds a project's scripts and notebooks, and parses them for the static check."""

from __future__ import annotations

import ast
import json
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from chainerlite.compat._advice import PYTHON_2, is_python_2
from chainerlite.compat._needs import find_needs
from chainerlite.compat._static_check import find_problems, find_uninstalled

_MOST_BYTES = {".py": 10 << 20, ".ipynb": 200 << 20}  # a notebook holds its pictures too
_NOT_THE_PROJECT = ("__pycache__", "node_modules", "site-packages")


def source_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for folder, inside, names in os.walk(path):
        inside[:] = sorted(name for name in inside if _is_the_projects(Path(folder, name)))
        for file in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            if file.suffix.lower() in _MOST_BYTES and file.is_file():
                yield file


def _is_the_projects(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))
    return not (is_environment or folder.name.startswith(".") or folder.name in _NOT_THE_PROJECT)


def problems_in(file: Path, own: set[str]) -> Iterator[tuple[str, str]]:
    """Yields places, such as "12" or "cell 3:12", with what is wrong there.

    ``own`` has the names of the project's modules and packages.
    """
    most = _MOST_BYTES.get(suffix := file.suffix.lower(), _MOST_BYTES[".py"])
    try:
        if file.stat().st_size > most:
            raise ValueError(f"it is larger than {most >> 20} MiB")
        data = file.read_bytes()
        sources = dict(_cells(data)) if suffix == ".ipynb" else {"": data}
    except (LookupError, OSError, RecursionError, TypeError, ValueError) as error:
        yield "1", f"cannot be read: {error}"
        return
    trees = {}
    for prefix, source in sources.items():
        try:
            with warnings.catch_warnings(action="ignore"):  # such as for old escapes in strings
                trees[prefix] = ast.parse(source)
        except (MemoryError, RecursionError, SyntaxError, ValueError) as error:
            why = getattr(error, "msg", str(error) or "it is nested too deeply")
            if isinstance(error, SyntaxError) and is_python_2(error):
                why += f"; {PYTHON_2}"
            yield f"{prefix}{getattr(error, 'lineno', 1) or 1}", f"is not valid Python 3: {why}"
    for prefix, line, message in *find_problems(trees), *find_needs(trees):
        yield f"{prefix}{line}", message
    for prefix, line, module in find_uninstalled(trees):
        beside = (folder / module for folder in file.absolute().parents[:2])
        if module not in own and not any(
            p.exists() or p.with_suffix(".py").exists() for p in beside
        ):
            yield f"{prefix}{line}", f"{module} is not installed, so the script cannot start"


def _cells(notebook: bytes) -> Iterator[tuple[str, str]]:
    for number, cell in enumerate(json.loads(notebook)["cells"], 1):
        if cell["cell_type"] == "code" and not (source := "".join(cell["source"])).startswith("%%"):
            yield f"cell {number}:", re.sub(r"(?m)^([ \t]*)[%!](?!=)[a-zA-Z].*", r"\1pass", source)
