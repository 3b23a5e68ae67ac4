"""The release number, which setup.cfg reads."""

__version__ = "0.1.0"
