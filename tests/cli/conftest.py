"""The fixture of the tests that draw logs."""

import pytest

from chainerlite._cli import main
from chainerlite.training._runs import charts


@pytest.fixture
def plot(monkeypatch):
    """Runs the command, and returns the figure that it would have saved."""
    figures = []
    monkeypatch.setattr(charts, "save_figure", lambda figure, path: figures.append(figure))

    def run(*arguments):
        assert main(["plot", *arguments]) == 0
        return figures.pop()

    return run
