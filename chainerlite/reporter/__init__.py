"""Reporting values from anywhere in a computation, and summarising them."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.reporter._dict_summary import DictSummary
    from chainerlite.reporter._reporter import Reporter, get_current_reporter, report, report_scope
    from chainerlite.reporter._summary import Summary
else:
    _lazy.defer_imports()

__all__ = ["DictSummary", "Reporter", "Summary", "get_current_reporter", "report", "report_scope"]
