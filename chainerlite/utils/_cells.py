"""Values on their way into a CSV file."""

from __future__ import annotations

from typing import Any


def as_cell(value: Any) -> Any:
    """Puts a quote before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
