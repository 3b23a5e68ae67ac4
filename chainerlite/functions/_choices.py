"""The check of an argument that names one of a few ways to compute."""

from __future__ import annotations


def expect_choice(call: str, name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{call}: {name} must be {' or '.join(map(repr, choices))}, got {value!r}")
