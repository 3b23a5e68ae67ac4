"""Fixtures that several of the tests of nnabla's files use."""

import pytest

from chainerlite._cli import main
from chainerlite.training import extensions


@pytest.fixture
def no_plots(monkeypatch):
    """Runs as if matplotlib were missing, which is much quicker."""
    monkeypatch.setattr(extensions.PlotReport, "available", staticmethod(lambda: False))


@pytest.fixture
def command(capsys):
    def run(*words, status=0):
        """Returns what it printed, or for a mistake the one line that it said."""
        assert main(["nnp", *" ".join(map(str, words)).split()]) == status
        out, err = capsys.readouterr()
        assert err.count("\n") == bool(status)
        return err if status else out

    return run
