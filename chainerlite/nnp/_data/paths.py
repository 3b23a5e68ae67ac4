"""Finds the files that a dataset names, which may have been written on Windows, elsewhere."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Any

from chainerlite._errors import listed
from chainerlite.nnp._errors import NnpError


class Finder:
    """Paths start at ``folder``. An absolute one that leads nowhere is looked for by its end."""

    def __init__(self, folder: Any) -> None:
        self._folder = os.fspath(folder)
        self._listings: dict[str, dict[str, list[str]]] = {}  # by folder and lowercase name
        self._moved: dict[str, str] = {}  # for each file that was found by its end, its old path

    def find(self, written: str, may_have_moved: bool = True) -> str:
        text = written.replace("\\", "/")
        if text and os.path.exists(path := os.path.join(self._folder, text)):
            return path
        if "://" in written:
            raise NnpError(f"{written!r} is a URL, and nothing is fetched")
        parts, is_absolute = text.split("/"), re.match(r"([A-Za-z]:)?/", text) is not None
        starts = range(1, len(parts) * may_have_moved) if is_absolute else [0] * bool(text)
        found = [each for start in starts for each in self._in_any_case(parts[start:])]
        if not found:
            looked = "" if is_absolute else f" (looked for {os.path.join(self._folder, text)})"
            where = f", or one with the same end in {self._folder}" * (
                is_absolute and may_have_moved
            )
            raise NnpError(f"there is no file {written!r}{looked}{where}")
        if len(found) > 1:
            raise NnpError(f"there is no file {written!r}, and it could be any of {listed(found)}")
        if is_absolute and self._moved.setdefault(found[0], text.lower()) != text.lower():
            raise NnpError(f"there is no file {written!r}, and {found[0]} stands for another path")
        return found[0]

    def _in_any_case(self, parts: list[str]) -> list[str]:
        paths = [self._folder]
        for part in filter(None, parts):
            paths = [os.path.join(path, n) for path in paths for n in self._spellings(path, part)]
        return paths

    def _spellings(self, folder: str, name: str) -> list[str]:
        if folder not in self._listings:
            listing = self._listings[folder] = {".": ["."], "..": [".."]}
            with contextlib.suppress(OSError, ValueError):
                for each in sorted(os.listdir(folder or ".")):
                    listing.setdefault(each.lower(), []).append(each)
        alike = self._listings[folder].get(name.lower(), [])
        return [name] if name in alike else alike
