"""Fixtures that several of the tests of nnabla's files use."""

import pytest

from chainerlite.training import extensions


@pytest.fixture
def no_plots(monkeypatch):
    """Runs as if matplotlib were missing, which is much quicker."""
    monkeypatch.setattr(extensions.PlotReport, "available", staticmethod(lambda: False))
