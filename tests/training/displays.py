"""Stands in for a terminal, and reads a plot."""

import io

import numpy as np


class Terminal(io.StringIO):
    def isatty(self):
        return True


def band(axes):
    """Returns the lower and upper edge at each x."""
    (area,) = axes.collections
    x, y = area.get_paths()[0].vertices.T
    return np.array([(each, y[x == each].min(), y[x == each].max()) for each in np.unique(x)])
