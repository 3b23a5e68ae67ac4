"""Loggers, which keep what a hand-written loop prints and give its files a place."""

from chainerlite.loggers._complete import CompleteLogger
from chainerlite.loggers._text import TextLogger

__all__ = ["CompleteLogger", "TextLogger"]
