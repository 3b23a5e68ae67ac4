"""Reporting values from anywhere in a computation, and summarising them."""

from chainerlite.reporter._reporter import Reporter, get_current_reporter, report, report_scope
from chainerlite.reporter._summary import DictSummary, Summary

__all__ = ["DictSummary", "Reporter", "Summary", "get_current_reporter", "report", "report_scope"]
