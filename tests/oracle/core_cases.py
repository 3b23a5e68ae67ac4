"""What the comparisons of the core and of its links share."""

import numpy as np
import pytest

X = np.linspace(-1, 2, 6, dtype="f").reshape(2, 3)


def each(*cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.__name__.strip("<>"))
