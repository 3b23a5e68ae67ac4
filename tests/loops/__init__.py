"""What hand-written loops use: meters, loggers and helpers for data."""
